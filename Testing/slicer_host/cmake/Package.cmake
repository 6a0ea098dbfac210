foreach(name HOMEPAGE CONTRIBUTORS DESCRIPTION ICONURL SCREENSHOTURLS)
  file(APPEND "${CMAKE_BINARY_DIR}/metadata.txt" "${name} ${EXTENSION_${name}}\n")
endforeach()
