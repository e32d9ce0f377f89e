# Finds json-c, zlib and stb's headers, and sets `linked_libraries`. libhdf5 is not needed to build:
# it is loaded when a Keras file is read.

# Sets `missing` to the names of those that are not found.
macro(find_dependencies)
  set(json_c_names json-c)
  set(zlib_names z)
  if(NNFERRY_STANDALONE)
    list(PREPEND json_c_names libjson-c.a)
    list(PREPEND zlib_names libz.a)
  endif()
  find_path(JSON_C_INCLUDE_DIR json_c_version.h PATH_SUFFIXES json-c)
  find_library(JSON_C_LIBRARY NAMES ${json_c_names})
  find_path(ZLIB_INCLUDE_DIR zlib.h)
  find_library(ZLIB_LIBRARY NAMES ${zlib_names})
  find_path(STB_INCLUDE_DIR stb_image.h PATH_SUFFIXES stb)
  set(missing "")
  if(NOT JSON_C_INCLUDE_DIR OR NOT JSON_C_LIBRARY)
    list(APPEND missing libjson-c-dev)
  endif()
  if(NOT ZLIB_INCLUDE_DIR OR NOT ZLIB_LIBRARY)
    list(APPEND missing zlib1g-dev)
  endif()
  if(NOT STB_INCLUDE_DIR)
    list(APPEND missing libstb-dev)
  endif()
endmacro()

# Takes packages from the system's own signed sources. It needs no root and changes nothing outside
# `folder`, where apt-get keeps a list of packages of its own, since the system's may be stale.
function(unpack_packages folder)
  find_program(APT_GET apt-get)
  if(NOT APT_GET)
    return()
  endif()
  list(JOIN ARGN " " names)
  message(STATUS "Unpacking ${names} into ${folder}")
  file(MAKE_DIRECTORY ${folder}/lists/partial)
  set(apt ${APT_GET} -qq -o Dir::State::Lists=${folder}/lists -o Dir::Cache=${folder}
          -o APT::Sandbox::User=root)
  execute_process(COMMAND ${apt} update OUTPUT_QUIET ERROR_QUIET)
  execute_process(COMMAND ${apt} download ${ARGN} WORKING_DIRECTORY ${folder})
  file(GLOB packages ${folder}/*.deb)
  foreach(package IN LISTS packages)
    execute_process(COMMAND dpkg-deb --extract ${package} ${folder})
  endforeach()
  file(REMOVE_RECURSE ${folder}/lists)
endfunction()

set(unpacked ${PROJECT_BINARY_DIR}/dependencies)
find_dependencies()
if(missing AND NNFERRY_DOWNLOAD)
  set(NNFERRY_STANDALONE ON) # the shared libraries are in other packages
  unpack_packages(${unpacked} ${missing})
  list(APPEND CMAKE_PREFIX_PATH ${unpacked}/usr)
  find_dependencies()
endif()
if(missing)
  list(JOIN missing " " missing)
  message(FATAL_ERROR "nnferry needs the headers of json-c, zlib and stb. Install them, and try again:
  Debian, Ubuntu:  sudo apt-get install ${missing}
  Fedora:          sudo dnf install json-c-devel zlib-devel stb_image-devel
  Arch:            sudo pacman -S json-c zlib stb
  Alpine:          sudo apk add json-c-dev zlib-dev stb
If they are installed elsewhere, name that place in CMAKE_PREFIX_PATH.")
endif()

file(STRINGS ${JSON_C_INCLUDE_DIR}/json_c_version.h json_c_version REGEX "define JSON_C_VERSION \"")
string(REGEX MATCH "[0-9.]+" json_c_version "${json_c_version}")
if(json_c_version VERSION_LESS 0.15)
  message(FATAL_ERROR "nnferry needs json-c 0.15 or later, but ${JSON_C_INCLUDE_DIR} has ${json_c_version}")
endif()

find_package(Threads REQUIRED)
set(system_libraries ${CMAKE_THREAD_LIBS_INIT} ${CMAKE_DL_LIBS} m)
set(linked_libraries ${JSON_C_LIBRARY} ${ZLIB_LIBRARY} ${system_libraries})
