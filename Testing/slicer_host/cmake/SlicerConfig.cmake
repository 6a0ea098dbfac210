# Stands in for a Slicer build tree, with the behaviour of its macro that matters for packaging: each file is
# copied to its relative path under one folder, and that folder alone is installed.
set(Slicer_QTSCRIPTEDMODULES_LIB_DIR "lib/qt-scripted-modules")
set(Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR "${Slicer_QTSCRIPTEDMODULES_LIB_DIR}")
file(WRITE "${CMAKE_BINARY_DIR}/nothing.cmake" "")
set(Slicer_USE_FILE "${CMAKE_BINARY_DIR}/nothing.cmake")
set(Slicer_EXTENSION_GENERATE_CONFIG "${CMAKE_BINARY_DIR}/nothing.cmake")
set(Slicer_EXTENSION_CPACK "${CMAKE_BINARY_DIR}/nothing.cmake")

set(BUILD_TESTING ON)
enable_testing()

function(slicer_add_python_test)
  cmake_parse_arguments(given "" "SCRIPT" "" ${ARGN})
  get_filename_component(name "${given_SCRIPT}" NAME_WE)
  add_test(NAME "py_${name}" COMMAND Slicer --python-script "${CMAKE_CURRENT_SOURCE_DIR}/${given_SCRIPT}")
endfunction()

function(slicerMacroBuildScriptedModule)
  cmake_parse_arguments(given "WITH_GENERIC_TESTS" "NAME" "SCRIPTS;RESOURCES" ${ARGN})
  if(given_UNPARSED_ARGUMENTS OR NOT given_NAME)
    message(FATAL_ERROR "Wrong arguments: ${given_UNPARSED_ARGUMENTS}")
  endif()
  set(built "${CMAKE_BINARY_DIR}/${Slicer_QTSCRIPTEDMODULES_LIB_DIR}")
  foreach(file IN LISTS given_SCRIPTS given_RESOURCES)
    configure_file("${file}" "${built}/${file}" COPYONLY)
  endforeach()
  install(DIRECTORY "${built}/" DESTINATION "${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}")
endfunction()
