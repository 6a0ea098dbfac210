"""Slices and shaded surfaces as arrays of pixels."""
