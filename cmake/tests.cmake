# The C tests and the fuzz targets. None is part of the default target.
#
#     tests/unit/test_NAME.c   target test_NAME; `unit_tests` builds all, and ctest runs them
#     tests/fuzz/NAME.c        target fuzz_NAME; `fuzzers` builds all
#     tests/tools/NAME.c       target tool_NAME, which a Python test builds and runs
#
# Without NNFERRY_FUZZ a fuzz target is a program that runs once on each file that it is given.

function(add_test_program name group)
  add_executable(${name} EXCLUDE_FROM_ALL ${ARGN})
  target_include_directories(${name} PRIVATE src tests)
  target_link_libraries(${name} PRIVATE nnferry_library)
  add_dependencies(${group} ${name})
endfunction()

enable_testing()
add_custom_target(unit_tests)
pkg_check_modules(CMOCKA QUIET IMPORTED_TARGET cmocka)
if(CMOCKA_FOUND)
  file(GLOB unit_sources CONFIGURE_DEPENDS tests/unit/test_*.c)
  foreach(source IN LISTS unit_sources)
    get_filename_component(name ${source} NAME_WE)
    add_test_program(${name} unit_tests ${source})
    target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
endif()

add_custom_target(fuzzers)
file(GLOB fuzz_sources CONFIGURE_DEPENDS tests/fuzz/*.c)
foreach(source IN LISTS fuzz_sources)
  get_filename_component(name ${source} NAME_WE)
  add_test_program(fuzz_${name} fuzzers ${source})
  if(NNFERRY_FUZZ)
    target_link_options(fuzz_${name} PRIVATE -fsanitize=fuzzer)
  else()
    target_sources(fuzz_${name} PRIVATE tests/support/replay.c)
  endif()
endforeach()

add_custom_target(tools)
file(GLOB tool_sources CONFIGURE_DEPENDS tests/tools/*.c)
foreach(source IN LISTS tool_sources)
  get_filename_component(name ${source} NAME_WE)
  add_test_program(tool_${name} tools ${source})
endforeach()
