"""Aligning the head model with a scan: each jaw on its own, and its teeth once more."""
