find_library(SECCOMP_LIBRARY seccomp REQUIRED)

hone_library(hone_runner absl::cleanup hone_drivers hone_process hone_reference
             ${SECCOMP_LIBRARY} ${CMAKE_DL_LIBS})

add_executable(hone-runner main.cc)
target_link_libraries(hone-runner PRIVATE hone_runner)
# Every trial on a CPU is a fork, which unused libraries and lazy binding would slow down.
target_link_options(hone-runner PRIVATE LINKER:--as-needed LINKER:-z,now
                    LINKER:--export-dynamic-symbol=mprotect LINKER:--export-dynamic-symbol=clock_gettime)
