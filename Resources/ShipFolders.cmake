# Lists every file under the given folders, so that there is no list to keep up to date:
# Python files in scripts_var, and the rest in resources_var. Caches and hidden files are left out.
function(cbctjawseg_list_files scripts_var resources_var)
  list(TRANSFORM ARGN APPEND "/*" OUTPUT_VARIABLE patterns)
  file(GLOB_RECURSE scripts RELATIVE "${CMAKE_CURRENT_SOURCE_DIR}" CONFIGURE_DEPENDS ${patterns})
  list(FILTER scripts EXCLUDE REGEX "__pycache__|/\\.")
  set(resources ${scripts})
  list(FILTER scripts INCLUDE REGEX "\\.py$")
  list(FILTER resources EXCLUDE REGEX "\\.py$")
  set(${scripts_var} ${scripts} PARENT_SCOPE)
  set(${resources_var} ${resources} PARENT_SCOPE)
endfunction()
