"""The module's panel, with a file for each page. The work is done in CBCTJawSegLib, and none here.

Imports point one way: ``panel`` imports the sections, they import ``section``, and that imports ``progress``
and ``context``. No section imports another.
"""
