# The library holds the page and its script as text.
foreach(ending html js)
  set(page ${CMAKE_CURRENT_LIST_DIR}/page.${ending})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${page})
  file(READ ${page} digits HEX)
  string(REGEX REPLACE "(..)" "0x\\1," bytes "${digits}")
  file(CONFIGURE OUTPUT page_${ending}.c
       CONTENT "const unsigned char page_${ending}[] = {${bytes}0};\n")
  target_sources(nnferry_library PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/page_${ending}.c)
endforeach()
