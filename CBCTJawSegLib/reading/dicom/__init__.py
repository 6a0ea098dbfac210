"""Reads DICOM as scanners export it. It finds the files, sorts their frames into series, and reads one."""
