hone_library(hone_server absl::cleanup absl::time hone_database hone_emit hone_grpc hone_language hone_lower hone_reference
             hone_runtime hone_search hone_target Threads::Threads)

add_executable(hone-server main.cc)
target_compile_definitions(hone-server PRIVATE HONE_VERSION="${PROJECT_VERSION}")
target_link_libraries(hone-server PRIVATE hone_server)
