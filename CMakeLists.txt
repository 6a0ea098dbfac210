cmake_minimum_required(VERSION 3.20.6...3.28.0 FATAL_ERROR)

project(CBCTJawSeg)

# The Extensions Index reads these lines as text, so the addresses are written out. They follow CBCTJawSeg.json.
set(EXTENSION_HOMEPAGE "https://example.invalid/SlicerCBCTJawSeg")
set(EXTENSION_CATEGORY "Segmentation")
set(EXTENSION_CONTRIBUTORS "The CBCTJawSeg contributors")
set(EXTENSION_DESCRIPTION "Finds the mandible and the maxilla in dental cone-beam CT, without a GPU. Research software, not a medical device.")
set(EXTENSION_ICONURL "https://example.invalid/SlicerCBCTJawSeg/raw/main/Resources/CBCTJawSeg.png")
set(EXTENSION_SCREENSHOTURLS "https://example.invalid/SlicerCBCTJawSeg/raw/main/docs/images/slicer-result.jpg")
set(EXTENSION_DEPENDS "NA")

find_package(Slicer REQUIRED)
include(${Slicer_USE_FILE})

include(Resources/ShipFolders.cmake)

add_subdirectory(CBCTJawSeg)

# Slicer would build a script that is listed as ../CBCTJawSegLib/x.py, but leave it out of the package.
cbctjawseg_list_files(scripts resources CBCTJawSegLib)
slicerMacroBuildScriptedModule(NAME CBCTJawSegLib SCRIPTS ${scripts} RESOURCES ${resources})

install(
  FILES LICENSE.txt NOTICE.md
  DESTINATION "${Slicer_INSTALL_QTSCRIPTEDMODULES_LIB_DIR}/CBCTJawSegLib"
  COMPONENT RuntimeLibraries
  )

if(BUILD_TESTING)
  slicer_add_python_test(SCRIPT Testing/click_through/click_through.py)
endif()

include(${Slicer_EXTENSION_GENERATE_CONFIG})
include(${Slicer_EXTENSION_CPACK})
