"""Reads scans, label maps, strokes, landmarks and earlier results from files."""
