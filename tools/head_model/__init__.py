"""Learns the built-in head model from public data: ``python -m tools.head_model DATA``."""
