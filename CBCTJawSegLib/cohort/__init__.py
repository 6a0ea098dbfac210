"""Segments a cohort of scans in one run that can be resumed."""
