# Makes the files that the builder links every library with, for link.cc to include: for each
# architecture the two runtimes, as one object each, and stubs of libc and libm. A stub only tells
# the linker which functions there are and their versions, so that no sysroot is needed.

# Each entry is a function that is as old as the architecture's port, or FUNCTION@VERSION.
set(c_functions
    aligned_alloc@2.16 clock_gettime@2.17 dlerror@2.34 dlopen@2.34 dlsym@2.34 free getauxval@2.16
    getpid madvise memcpy@2.14 memmove memset mmap mprotect munmap pthread_attr_destroy
    pthread_attr_init pthread_attr_setstacksize@2.34 pthread_create@2.34 pthread_getaffinity_np@2.32
    pthread_join@2.34 pthread_self pthread_setaffinity_np@2.34 pthread_sigmask@2.32
    sched_getcpu@2.6 syscall __tls_get_addr@2.3)
set(m_functions exp@2.29 expf@2.27 exp2@2.29 exp2f@2.27 log@2.29 logf@2.27 pow@2.29 powf@2.27
    roundeven@2.25 roundevenf@2.25)
foreach(function ceil cos erf floor fma fmod ldexp nearbyint rint sin sincos sqrt tanh trunc)
  list(APPEND m_functions ${function} ${function}f)
endforeach()
set(cpu_sources arguments calls message instance pool)
set(gpu_sources arguments message gpu/instance gpu/cuda gpu/opencl)
set(aarch64_flags -mno-outline-atomics)
set(x86_64_port 2.2.5)
set(aarch64_port 2.17)

set(embedded_files)
foreach(architecture x86_64 aarch64)
  set(clang ${HONE_CLANG} --target=${architecture}-linux-gnu)
  set(link ${clang} -fuse-ld=lld -nostdlib -w)
  foreach(runtime cpu gpu)
    set(objects)
    foreach(name IN LISTS ${runtime}_sources)
      set(source ${PROJECT_SOURCE_DIR}/core/runtime/library/${name}.cc)
      string(REPLACE / - object ${architecture}-${runtime}-${name}.o)
      add_custom_command(
        OUTPUT ${object}
        COMMAND ${clang} ${${architecture}_flags} -std=c++${CMAKE_CXX_STANDARD} -O2 -Wall -Wextra
                -Wno-missing-field-initializers -fPIC -fvisibility=hidden -ffreestanding
                -nostdlibinc -fno-exceptions -fno-rtti -fno-stack-protector -I${PROJECT_SOURCE_DIR}
                -MD -MF ${object}.d -c ${source} -o ${object}
        DEPENDS ${source} DEPFILE ${object}.d VERBATIM)
      list(APPEND objects ${object})
    endforeach()
    set(whole ${CMAKE_CURRENT_BINARY_DIR}/${architecture}-${runtime}-runtime.o)
    add_custom_command(OUTPUT ${whole} COMMAND ${link} -r ${objects} -o ${whole}
                       DEPENDS ${objects} VERBATIM)
    list(APPEND embedded_files ${whole})
  endforeach()

  foreach(library c m)
    set(source "")
    set(versions "")
    foreach(entry IN LISTS ${library}_functions)
      string(REGEX MATCH "^([^@]+)@?(.*)$" _ ${entry})
      set(version ${${architecture}_port})
      if("${CMAKE_MATCH_2}" VERSION_GREATER version)
        set(version ${CMAKE_MATCH_2})
      endif()
      string(APPEND source "void ${CMAKE_MATCH_1}_(void) {}\n"
             "__asm__(\".symver ${CMAKE_MATCH_1}_, ${CMAKE_MATCH_1}@@GLIBC_${version}\");\n")
      list(APPEND versions "GLIBC_${version} {}")
    endforeach()
    list(REMOVE_DUPLICATES versions)
    set(stub ${CMAKE_CURRENT_BINARY_DIR}/${architecture}-lib${library})
    file(GENERATE OUTPUT ${stub}.c CONTENT "${source}")
    file(GENERATE OUTPUT ${stub}.map CONTENT "${versions};")
    add_custom_command(OUTPUT ${stub}.so
                       COMMAND ${link} -shared -s ${stub}.c -o ${stub}.so
                               -Wl,-soname,lib${library}.so.6 -Wl,--version-script,${stub}.map
                       DEPENDS ${stub}.c ${stub}.map VERBATIM)
    list(APPEND embedded_files ${stub}.so)
  endforeach()
endforeach()
