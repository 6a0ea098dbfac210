"""The module's panel, a file for each section. It holds no logic: that is in CBCTJawSegLib.scene."""
