cmake_minimum_required(VERSION 4.4)
project(example LANGUAGES C CXX)
find_package(hone REQUIRED COMPONENTS client)

# Add RECORDS best.jsonl and REQUIRE_TUNED once you have tuned it.
hone_add_kernel(matmul FILE ../matmul.hone DIMS M=2 N=2 K=2)
add_executable(square square.c)
target_link_libraries(square PRIVATE matmul)

add_executable(list_devices list_devices.cc)
target_link_libraries(list_devices PRIVATE hone::client)
