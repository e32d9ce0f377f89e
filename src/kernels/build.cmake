# The library chooses between the kernels' instruction sets when it runs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/avx2.c PROPERTIES COMPILE_OPTIONS
                                                                          "-mavx2;-mfma;-mf16c")
  set_source_files_properties(
    ${CMAKE_CURRENT_LIST_DIR}/avx512.c
    PROPERTIES COMPILE_OPTIONS "-mfma;-mavx512bw;-mavx512vl;-mavx512dq;-mavx512vnni;-mavx512vbmi")
endif()

# The C writer copies kernels from their own source, which the library therefore holds as text.
file(GLOB_RECURSE kernel_headers CONFIGURE_DEPENDS ${CMAKE_CURRENT_LIST_DIR}/*.h)
set(kernel_source ${CMAKE_CURRENT_BINARY_DIR}/kernel_source.c)
add_custom_command(
  OUTPUT ${kernel_source}
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${kernel_source} -P ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  DEPENDS ${kernel_headers} ${CMAKE_CURRENT_LIST_DIR}/embed.cmake
  VERBATIM)
target_sources(nnferry_library PRIVATE ${kernel_source})

# With coverage and UBSan, clang needs over ten minutes for each instruction set. ASan stays.
if(NNFERRY_FUZZ)
  foreach(set baseline avx2 avx512)
    set_property(SOURCE ${CMAKE_CURRENT_LIST_DIR}/${set}.c APPEND
                 PROPERTY COMPILE_OPTIONS -fno-sanitize=fuzzer-no-link,undefined,float-cast-overflow)
  endforeach()
endif()
