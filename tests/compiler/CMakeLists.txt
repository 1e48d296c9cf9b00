# LLVM comes first, so that the emitter and the builder share its one shared library.
find_package(OpenCL REQUIRED)
hone_test(compiler_test LLVM hone_builder hone_emit hone_language hone_reference hone_rules
          OpenCL::OpenCL)
target_include_directories(compiler_test SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})

# The program that calls each library: for this processor, and for Arm under qemu.
add_executable(guarded_call guarded_call.c)
set_target_properties(guarded_call PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
add_custom_command(
  OUTPUT guarded_call_aarch64
  COMMAND aarch64-linux-gnu-gcc -O1 ${CMAKE_CURRENT_SOURCE_DIR}/guarded_call.c -o guarded_call_aarch64
  DEPENDS guarded_call.c VERBATIM)
add_custom_target(guarded_call_emulated DEPENDS guarded_call_aarch64)
add_dependencies(compiler_test guarded_call guarded_call_emulated)
target_compile_definitions(compiler_test PRIVATE HONE_CALLER="$<TARGET_FILE:guarded_call>")

# Its sweeps check billions of values.
set_source_files_properties(maths_test.cc PROPERTIES COMPILE_OPTIONS -O2
                            SKIP_PRECOMPILE_HEADERS ON)
