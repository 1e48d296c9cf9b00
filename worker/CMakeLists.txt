add_subdirectory(process)
add_subdirectory(builder)
add_subdirectory(runner)

find_library(HWLOC_LIBRARY hwloc REQUIRED)

hone_library(hone_worker hone_grpc hone_process hone_runtime hone_target ${HWLOC_LIBRARY}
             OpenSSL::Crypto)

add_executable(hone-worker main.cc)
target_link_libraries(hone-worker PRIVATE hone_worker)
add_dependencies(hone-worker hone-builder hone-runner)
