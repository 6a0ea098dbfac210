"""DICOM as scanners export it: files, then frames, then one series, then its geometry and its pixels."""
