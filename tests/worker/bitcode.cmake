# hone_test_bitcode(TEST NAME SOURCE FLAG...): compiles a hand-written stand-in for generated code.
# The test finds it at HONE_BITCODE_DIR/NAME.bc.
function(hone_test_bitcode test name source)
  add_custom_command(
    OUTPUT ${name}.bc
    COMMAND ${HONE_CLANG} -std=c++23 -O2 -fPIC -ffreestanding -nostdlibinc -fno-exceptions
            -mno-outline-atomics -w -fvisibility=hidden -I${PROJECT_SOURCE_DIR} ${ARGN}
            -emit-llvm -c ${CMAKE_CURRENT_SOURCE_DIR}/${source} -o ${name}.bc
    DEPENDS ${source} ${PROJECT_SOURCE_DIR}/core/runtime/abi.h VERBATIM)
  target_sources(${test} PRIVATE ${name}.bc)
  target_compile_definitions(${test} PRIVATE HONE_BITCODE_DIR="${CMAKE_CURRENT_BINARY_DIR}")
endfunction()
