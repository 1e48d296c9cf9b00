hone_test(gpu_test hone_builder hone_emit hone_language hone_worker)
add_dependencies(gpu_test hone-runner)
target_compile_definitions(gpu_test PRIVATE HONE_C_COMPILER="${CMAKE_C_COMPILER}"
                           HONE_TEST_DIR="${CMAKE_CURRENT_BINARY_DIR}")
# FindGpus looks for the runner beside its own program.
add_custom_command(TARGET gpu_test POST_BUILD VERBATIM
                   COMMAND ${CMAKE_COMMAND} -E create_symlink $<TARGET_FILE:hone-runner>
                           $<TARGET_FILE_DIR:gpu_test>/hone-runner)

# With a toolkit, the stand-in for the driver is built against its cuda.h.
find_path(HONE_CUDA_INCLUDE_DIR cuda.h PATHS /usr/local/cuda/include)
if(HONE_CUDA_INCLUDE_DIR)
  add_library(fake_cuda SHARED fixtures/fake_cuda.cc)
  set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1 UNITY_BUILD OFF)
  target_compile_options(fake_cuda PRIVATE -O0)
  add_dependencies(gpu_test fake_cuda)
  target_compile_definitions(gpu_test PRIVATE HONE_CUDA_INCLUDE_DIR="${HONE_CUDA_INCLUDE_DIR}")
  foreach(target fake_cuda gpu_test)
    target_include_directories(${target} SYSTEM PRIVATE ${HONE_CUDA_INCLUDE_DIR})
  endforeach()
endif()
