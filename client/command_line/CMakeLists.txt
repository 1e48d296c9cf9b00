hone_library(hone_command_line hone_client hone_grpc hone_runtime absl::time)

add_executable(hone main.cc)
target_compile_definitions(hone PRIVATE HONE_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise, and runs for microseconds.
target_compile_options(hone PRIVATE -O0)
target_link_libraries(hone PRIVATE hone_command_line CLI11::CLI11)
