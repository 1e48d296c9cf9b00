hone_library(hone_runtime hone_ir hone_target)

# The rest of library/ is compiled by worker/builder/embed.cmake, and goes only into the libraries
# that Hone builds. Its programs use the same GPU drivers.
add_library(hone_drivers STATIC library/arguments.cc library/message.cc library/gpu/cuda.cc
                                library/gpu/opencl.cc)
target_link_libraries(hone_drivers PRIVATE hone_options)
