cmake_minimum_required(VERSION 3.25)
project(hone VERSION 0.1.0 LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)

find_package(absl REQUIRED)
find_package(LLVM 19.1 REQUIRED CONFIG HINTS /usr/lib/llvm-19)
find_package(OpenSSL REQUIRED)
find_package(Threads REQUIRED)

include(cmake/targets.cmake)

foreach(folder IN ITEMS proto core/ir core/language core/reference core/target core/schedule core/rules
                        core/search core/lower core/emit core/runtime database server worker client)
  add_subdirectory(${folder})
endforeach()

option(HONE_TESTS "Build the tests" ON)
if(HONE_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
  add_subdirectory(tests)
endif()
