# What every target of the project is compiled with. The reference interpreter rounds each
# operation on its own, hence no contraction.
add_library(hone_options INTERFACE)
target_include_directories(hone_options INTERFACE ${PROJECT_SOURCE_DIR})
target_compile_options(hone_options INTERFACE -Wall -Wextra -Wno-sign-compare
                       -Wno-missing-field-initializers -ffp-contract=off)
target_link_libraries(hone_options INTERFACE absl::flat_hash_map absl::flat_hash_set absl::span
                      absl::status absl::statusor absl::str_format absl::strings)

# Most of a file's time to compile goes on other libraries' headers, so those are compiled once for
# each set of flags.
function(hone_precompiled name)
  file(CONFIGURE OUTPUT ${name}.cc CONTENT "")
  add_library(${name} OBJECT EXCLUDE_FROM_ALL ${PROJECT_BINARY_DIR}/${name}.cc)
  target_link_libraries(${name} PRIVATE hone_options)
  target_precompile_headers(${name} PRIVATE <algorithm> <chrono> <filesystem> <functional> <map>
    <memory> <optional> <random> <ranges> <set> <variant> <absl/container/flat_hash_map.h>
    <absl/container/flat_hash_set.h> <absl/status/statusor.h> <absl/strings/str_cat.h>
    <absl/strings/str_format.h> <absl/strings/str_join.h> ${ARGN})
endfunction()
hone_precompiled(hone_headers)
hone_precompiled(hone_test_headers <gmock/gmock.h>)
target_compile_options(hone_test_headers PRIVATE -O0 -pthread)
target_link_libraries(hone_test_headers PRIVATE $<TARGET_NAME_IF_EXISTS:GTest::gmock>)
hone_precompiled(hone_rpc_headers <google/protobuf/map_field_inl.h> <google/protobuf/message.h>)
target_compile_options(hone_rpc_headers PRIVATE -pthread)

# hone_library(NAME DEPENDENCY...): this folder's sources and those of its gpu/, but for main.cc, as
# one library.
function(hone_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc gpu/*.cc)
  list(FILTER sources EXCLUDE REGEX "/main\\.cc$")
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC hone_options ${ARGN})
  if(hone_grpc IN_LIST ARGN)
    target_precompile_headers(${name} REUSE_FROM hone_rpc_headers)
  else()
    target_precompile_headers(${name} REUSE_FROM hone_headers)
  endif()
endfunction()

# hone_test(NAME DEPENDENCY...): this folder's sources as one GoogleTest program. Tests are not
# optimised, which halves the time that they take to compile.
function(hone_test name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name} ${sources})
  set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests/bin)
  target_compile_options(${name} PRIVATE -O0 -pthread)
  target_compile_definitions(${name} PRIVATE HONE_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
                             HONE_BIN_DIR="${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
  target_link_libraries(${name} PRIVATE hone_options ${ARGN} GTest::gmock GTest::gtest_main)
  target_precompile_headers(${name} REUSE_FROM hone_test_headers)
  gtest_discover_tests(${name} DISCOVERY_MODE PRE_TEST PROPERTIES TIMEOUT 600)
endfunction()
