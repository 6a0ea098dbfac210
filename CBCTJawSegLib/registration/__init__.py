"""Aligns the head model with a scan, each jaw on its own, and finds the landmarks."""
