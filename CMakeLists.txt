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

option(HONE_TESTS "Build the tests" ON)
if(HONE_TESTS)
  enable_testing()
  find_package(GTest REQUIRED)
  include(GoogleTest)
endif()

file(GLOB lists CONFIGURE_DEPENDS proto/CMakeLists.txt core/*/CMakeLists.txt database/CMakeLists.txt
     server/CMakeLists.txt worker/CMakeLists.txt client/CMakeLists.txt)
if(HONE_TESTS)
  file(GLOB tests CONFIGURE_DEPENDS tests/*/CMakeLists.txt tests/core/*/CMakeLists.txt)
endif()
foreach(list IN LISTS lists tests)
  get_filename_component(folder ${list} DIRECTORY)
  add_subdirectory(${folder})
endforeach()
