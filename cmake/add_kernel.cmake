# hone_add_kernel(NAME FILE file [KERNEL name] [DIMS M=1..512 N=64...] [RECORDS file...]
#                 [DEVICE name | TARGET target] [THREADS n] [CACHE state] [DIRECT] [REQUIRE_TUNED])
#
# Makes NAME a library to link to, whose header is NAME.h. Each keyword is a flag of `hone export`.
# It reads no database and asks no farm, so that the files alone decide what is built.
function(hone_add_kernel name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "DIRECT;REQUIRE_TUNED" "FILE;KERNEL;DEVICE;TARGET;THREADS;CACHE"
                        "DIMS;RECORDS")
  if(NOT DEFINED arg_FILE OR DEFINED arg_UNPARSED_ARGUMENTS OR DEFINED arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "hone_add_kernel(${name}) needs FILE, and a value for each keyword; it got: ${ARGN}")
  endif()

  set(flags)
  foreach(flag kernel device target threads cache)
    string(TOUPPER ${flag} keyword)
    if(DEFINED arg_${keyword})
      list(APPEND flags --${flag} ${arg_${keyword}})
    endif()
  endforeach()
  list(TRANSFORM arg_DIMS PREPEND --dim=)
  list(TRANSFORM arg_RECORDS PREPEND --records= OUTPUT_VARIABLE records)

  set(out ${CMAKE_CURRENT_BINARY_DIR}/hone/${name})
  set(library ${out}/lib${name}.so)
  set(hone ${HONE_PROGRAM} --data ${out}/data)
  file(MAKE_DIRECTORY ${out})
  add_custom_command(
    OUTPUT ${library} ${out}/${name}.h
    COMMAND ${hone} export ${arg_FILE} ${flags} ${arg_DIMS} ${records} --name ${name} -o ${out}
            $<$<BOOL:${arg_DIRECT}>:--direct> $<$<BOOL:${arg_REQUIRE_TUNED}>:--require-tuned>
    COMMAND ${hone} stop
    DEPENDS ${HONE_PROGRAM} ${arg_FILE} ${arg_RECORDS}
    WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR}
    COMMENT "Exporting the kernel ${name}" COMMAND_EXPAND_LISTS VERBATIM)
  add_custom_target(${name}_export ALL DEPENDS ${library})

  add_library(${name} SHARED IMPORTED GLOBAL)
  set_target_properties(${name} PROPERTIES IMPORTED_LOCATION ${library} IMPORTED_SONAME lib${name}.so)
  target_include_directories(${name} INTERFACE ${out})
  add_dependencies(${name} ${name}_export)
endfunction()
