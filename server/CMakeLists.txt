pkg_check_modules(metrics REQUIRED IMPORTED_TARGET libmicrohttpd prometheus-cpp-core)

hone_library(hone_server absl::cleanup absl::synchronization absl::time CLI11::CLI11
             gRPC::grpc++_reflection hone_access hone_database hone_emit hone_graph hone_grpc
             hone_language hone_log hone_lower hone_onnx hone_process hone_reference hone_runtime
             hone_search hone_target PkgConfig::metrics Threads::Threads)
# These are slow to optimise, and do little but call others.
set_source_files_properties(flags.cc services.cc PROPERTIES COMPILE_OPTIONS -O0
                            SKIP_PRECOMPILE_HEADERS ON)

add_executable(hone-server main.cc)
target_compile_definitions(hone-server PRIVATE HONE_VERSION="${PROJECT_VERSION}")
target_link_libraries(hone-server PRIVATE hone_server)
add_dependencies(hone-server hone-builder)
