hone_library(hone_runtime hone_ir hone_target)

# library/ is linked into the libraries that Hone builds, so it is compiled for each architecture,
# with baseline instructions only. The parts are hone_runtime_PART_ARCHITECTURE.
set(arguments_sources library/arguments.cc library/message.cc)
set(cpu_sources library/instance.cc library/pool.cc)
set(gpu_sources library/gpu/instance.cc)
set(drivers_sources library/gpu/cuda.cc library/gpu/opencl.cc)
foreach(part arguments cpu gpu drivers)
  foreach(architecture x86_64 aarch64)
    set(name hone_runtime_${part}_${architecture})
    add_library(${name} OBJECT ${${part}_sources})
    target_include_directories(${name} PRIVATE ${PROJECT_SOURCE_DIR})
    target_compile_options(${name} PRIVATE
      --target=${architecture}-linux-gnu -O2 -g0 -Wall -Wextra -Wno-missing-field-initializers
      -fPIC -fvisibility=hidden -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti
      -fno-stack-protector -fno-sanitize=all)
  endforeach()
  target_compile_options(hone_runtime_${part}_aarch64 PRIVATE -mno-outline-atomics)
endforeach()

# The same drivers, for programs of this machine.
add_library(hone_drivers STATIC $<TARGET_OBJECTS:hone_runtime_arguments_${CMAKE_SYSTEM_PROCESSOR}>
                                $<TARGET_OBJECTS:hone_runtime_drivers_${CMAKE_SYSTEM_PROCESSOR}>)
set_target_properties(hone_drivers PROPERTIES LINKER_LANGUAGE CXX)
