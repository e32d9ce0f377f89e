# The C tests and the fuzz targets. None is part of the default target.
#
#     tests/*/test_NAME.c      target test_NAME; `unit_tests` builds all, and ctest runs them
#     tests/fuzz/NAME.c        target fuzz_NAME; `fuzzers` builds all
#     tests/tools/NAME.c       target tool_NAME, which a Python test builds and runs
#
# Without NNFERRY_FUZZ a fuzz target is a program that runs once on each file that it is given.

# Makes a target PREFIXname of each file that matches `pattern`, and lists them in `programs`.
function(add_test_programs group prefix pattern)
  add_custom_target(${group})
  file(GLOB sources CONFIGURE_DEPENDS ${pattern})
  set(names "")
  foreach(source IN LISTS sources)
    get_filename_component(stem ${source} NAME_WE)
    set(name ${prefix}${stem})
    add_executable(${name} EXCLUDE_FROM_ALL ${source})
    target_include_directories(${name} PRIVATE src tests)
    target_link_libraries(${name} PRIVATE nnferry_library ${ARGN})
    add_dependencies(${group} ${name})
    list(APPEND names ${name})
  endforeach()
  set(programs ${names} PARENT_SCOPE)
endfunction()

enable_testing()
find_package(PkgConfig QUIET)
if(PKG_CONFIG_FOUND)
  pkg_check_modules(CMOCKA QUIET IMPORTED_TARGET cmocka)
endif()
if(CMOCKA_FOUND)
  add_test_programs(unit_tests "" tests/*/test_*.c PkgConfig::CMOCKA)
  foreach(name IN LISTS programs)
    add_test(NAME ${name} COMMAND ${name} WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
  endforeach()
endif()

add_test_programs(tools tool_ tests/tools/*.c)
target_sources(tool_write_listing PRIVATE examples/writer/listing.c)
# It loads plugins, which call the public functions.
target_sources(tool_convert_at_once PRIVATE $<TARGET_OBJECTS:nnferry_library>)
set_target_properties(tool_convert_at_once PROPERTIES ENABLE_EXPORTS ON)

if(NNFERRY_FUZZ)
  # Counting the branches of the kernels would only make them slow.
  file(GLOB kernel_sources src/kernels/*.c)
  set_property(SOURCE ${kernel_sources} APPEND PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link)
  add_test_programs(fuzzers fuzz_ tests/fuzz/*.c -fsanitize=fuzzer)
else()
  add_library(replay OBJECT EXCLUDE_FROM_ALL tests/support/replay.c)
  target_include_directories(replay PRIVATE src tests)
  add_test_programs(fuzzers fuzz_ tests/fuzz/*.c replay)
endif()
