hone_library(hone_runtime hone_ir)

# library/ is linked into every library that Hone builds, so it is compiled for each architecture,
# with baseline instructions only: hone_runtime_x86_64 and hone_runtime_aarch64.
file(GLOB sources CONFIGURE_DEPENDS library/*.cc)
foreach(architecture x86_64 aarch64)
  add_library(hone_runtime_${architecture} OBJECT ${sources})
  target_include_directories(hone_runtime_${architecture} PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(hone_runtime_${architecture} PRIVATE
    --target=${architecture}-linux-gnu -O2 -g0 -Wall -Wextra -fPIC -fvisibility=hidden
    -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti -fno-stack-protector -fno-sanitize=all)
endforeach()
target_compile_options(hone_runtime_aarch64 PRIVATE -mno-outline-atomics)
