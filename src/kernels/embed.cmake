# Writes OUTPUT, which defines kernel_headers: the headers that kernels.h includes, in an order in
# which each follows those that it needs.
cmake_minimum_required(VERSION 3.18)

function(list_includes header)
  file(STRINGS ${CMAKE_CURRENT_LIST_DIR}/${header} lines REGEX "^#include \"kernels/.*\\.h\"")
  list(TRANSFORM lines REPLACE ".*\"kernels/(.*)\"" "\\1")
  foreach(included IN LISTS lines)
    if(NOT included IN_LIST headers)
      list_includes(${included})
      list(APPEND headers ${included})
    endif()
  endforeach()
  set(headers ${headers} PARENT_SCOPE)
endfunction()

list_includes(kernels.h)
foreach(header IN LISTS headers)
  file(READ ${CMAKE_CURRENT_LIST_DIR}/${header} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  string(APPEND text "{\"${header}\", (const unsigned char[]){${bytes}0}},\n")
endforeach()
file(WRITE ${OUTPUT}
     "#include \"kernels/kernels.h\"\nconst KernelHeader kernel_headers[] = {\n${text}{0}};\n")
