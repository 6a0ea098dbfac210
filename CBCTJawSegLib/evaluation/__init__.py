"""Measuring results against references."""
