include(${PROJECT_SOURCE_DIR}/tests/worker/bitcode.cmake)

hone_test(runtime_test hone_builder hone_runtime)
target_compile_definitions(runtime_test PRIVATE HONE_C_COMPILER="${CMAKE_C_COMPILER}")
hone_test_bitcode(runtime_test native fixtures/lookup.cc)
hone_test_bitcode(runtime_test aarch64 fixtures/lookup.cc --target=aarch64-linux-gnu)
hone_test_bitcode(runtime_test x86_64 fixtures/lookup.cc --target=x86_64-linux-gnu)
