"""Generates scans with exact labels: an imagined person, painted and then scanned by an imagined scanner."""
