cbctjawseg_list_files(scripts resources CBCTJawSegPanel Resources)

slicerMacroBuildScriptedModule(
  NAME CBCTJawSeg
  SCRIPTS CBCTJawSeg.py ${scripts}
  RESOURCES ${resources}
  WITH_GENERIC_TESTS
  )
