# The library, for any C++ program.
hone_library(hone_client hone_access hone_grpc Threads::Threads)

add_subdirectory(command_line)
