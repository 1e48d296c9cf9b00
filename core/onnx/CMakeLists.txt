find_package(ONNX REQUIRED CONFIG GLOBAL)
hone_library(hone_onnx hone_reference)
target_link_libraries(hone_onnx PRIVATE onnx_proto)
# An import spends little of its time in this code, and light optimisation halves its time to
# compile. The precompiled headers are for other flags.
target_compile_options(hone_onnx PRIVATE -Og)
set_target_properties(hone_onnx PROPERTIES DISABLE_PRECOMPILE_HEADERS ON UNITY_BUILD_BATCH_SIZE 32)
