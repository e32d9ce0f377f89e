cmake_minimum_required(VERSION 3.18)
project(nnferry VERSION 1.0.0 LANGUAGES C)

option(NNFERRY_WERROR "Treat warnings as errors" OFF)
option(NNFERRY_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(NNFERRY_FUZZ "Build sanitized and for libFuzzer, which needs clang" OFF)

include(cmake/flags.cmake)

find_package(Threads REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(LINKED REQUIRED IMPORTED_TARGET json-c>=0.15 zlib)
# Of these only the headers are used: libhdf5 is loaded on first use, and stb is compiled in.
pkg_check_modules(HDF5 REQUIRED hdf5)
find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb REQUIRED)

file(GLOB_RECURSE library_sources CONFIGURE_DEPENDS src/*.c)
add_library(nnferry_library STATIC ${library_sources})
set_target_properties(nnferry_library PROPERTIES OUTPUT_NAME nnferry)
target_include_directories(nnferry_library PUBLIC include PRIVATE src)
target_include_directories(nnferry_library SYSTEM PRIVATE ${HDF5_INCLUDE_DIRS} ${STB_INCLUDE_DIR})
target_compile_definitions(nnferry_library PUBLIC _GNU_SOURCE NNFERRY_VERSION="${PROJECT_VERSION}")
target_link_libraries(nnferry_library PRIVATE PkgConfig::LINKED ${CMAKE_DL_LIBS}
                                      PUBLIC Threads::Threads m)

file(GLOB program_sources CONFIGURE_DEPENDS cli/*.c)
add_executable(nnferry ${program_sources})
target_link_libraries(nnferry PRIVATE nnferry_library)

# A folder that needs more than its sources compiled says so in a build.cmake of its own.
file(GLOB_RECURSE folder_rules CONFIGURE_DEPENDS src/build.cmake)
foreach(rules IN LISTS folder_rules)
  include(${rules})
endforeach()

include(cmake/tests.cmake)
