find_package(ONNX REQUIRED CONFIG GLOBAL)
hone_library(hone_onnx hone_reference)
target_link_libraries(hone_onnx PRIVATE onnx_proto)
# Inlining would double its time to compile, and an import spends little of its own here.
target_compile_options(hone_onnx PRIVATE $<$<CXX_COMPILER_ID:GNU>:-finline-limit=0>)
