"""Judges how reliable a result is, and finds the places that a person should check."""
