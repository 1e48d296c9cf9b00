hone_test(reference_test hone_language hone_reference)
target_sources(reference_test PRIVATE ${PROJECT_SOURCE_DIR}/tests/compiler/picker.cc
  ${PROJECT_SOURCE_DIR}/tests/compiler/random_kernel.cc)
