"""Scores results against reference labels, and validates an atlas library."""
