cmake_minimum_required(VERSION 4.4)
project(hone VERSION 0.1.0 LANGUAGES C CXX)

if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 16)
  message(FATAL_ERROR "Hone needs GCC 16, and ${CMAKE_CXX_COMPILER} is ${CMAKE_CXX_COMPILER_VERSION}.")
endif()

set(CMAKE_C_STANDARD 23)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

add_compile_options(-Wno-cpp)  # Abseil includes <ciso646>, which warns.

find_package(absl REQUIRED)
find_package(CLI11 REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(Threads REQUIRED)

include(cmake/targets.cmake)

foreach(folder IN ITEMS proto core/ir core/reference core/target core/runtime log access)
  add_subdirectory(${folder})
endforeach()

option(HONE_RUN_ONLY "Build only hone-worker and hone-runner, which need no LLVM" OFF)
if(HONE_RUN_ONLY)
  add_subdirectory(worker)
  return()
endif()

find_package(LLVM 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22)
# What goes into users' libraries is compiled for every architecture, which takes LLVM's own Clang.
find_program(HONE_CLANG clang PATHS ${LLVM_TOOLS_BINARY_DIR} NO_DEFAULT_PATH REQUIRED)

foreach(folder IN ITEMS core/language core/onnx core/graph core/schedule core/rules core/search core/lower core/emit
                        database server worker client)
  add_subdirectory(${folder})
endforeach()

include(cmake/install.cmake)

option(HONE_TESTS "Build the tests" ON)
option(HONE_FUZZ "Build the fuzzers in place of the tests; tests/fuzz/run.sh sets the flags" OFF)
if(HONE_FUZZ)
  add_subdirectory(tests/fuzz)
elseif(HONE_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  add_subdirectory(tests)
endif()
