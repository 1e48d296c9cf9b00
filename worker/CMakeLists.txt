add_subdirectory(process)
add_subdirectory(runner)

find_library(HWLOC_LIBRARY hwloc REQUIRED)

hone_library(hone_worker CLI11::CLI11 hone_access hone_grpc hone_log hone_process hone_runtime
             hone_target ${HWLOC_LIBRARY} OpenSSL::Crypto)
set_source_files_properties(crew.cc flags.cc PROPERTIES
                            COMPILE_DEFINITIONS HONE_VERSION="${PROJECT_VERSION}")
# CLI11 is slow to optimise, and runs for microseconds.
set_source_files_properties(flags.cc PROPERTIES COMPILE_OPTIONS -O0 SKIP_PRECOMPILE_HEADERS ON)

add_executable(hone-worker main.cc)
target_link_libraries(hone-worker PRIVATE hone_worker)
add_dependencies(hone-worker hone-runner)
if(NOT HONE_RUN_ONLY)
  add_subdirectory(builder)
  add_dependencies(hone-worker hone-builder)
endif()
