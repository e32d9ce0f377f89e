# The library chooses between the kernels' instruction sets when it runs.
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64|amd64")
  set_source_files_properties(${CMAKE_CURRENT_LIST_DIR}/avx2.c PROPERTIES COMPILE_OPTIONS
                                                                          "-mavx2;-mfma")
endif()
