# One CTest test for each module. The distribution's interpreter is the one with NumPy and pytest.
set(HONE_PYTHON /usr/bin/python3 CACHE FILEPATH "A Python that has NumPy and pytest")

file(GLOB modules CONFIGURE_DEPENDS test_*.py)
foreach(module IN LISTS modules)
  get_filename_component(name ${module} NAME_WE)
  string(REGEX REPLACE "^test_" "end_to_end." name ${name})
  add_test(NAME ${name} COMMAND ${HONE_PYTHON} -B -m pytest -q ${module}
           "--hone=$<TARGET_FILE:hone>" "--cc=${CMAKE_C_COMPILER}"
           WORKING_DIRECTORY ${CMAKE_CURRENT_SOURCE_DIR})
  set_tests_properties(${name} PROPERTIES TIMEOUT 900)
endforeach()

# Its tests compare times, which other tests would disturb.
set_tests_properties(end_to_end.search PROPERTIES RUN_SERIAL ON)
