"""Runs Slicer's heavy work in a process of its own, on packages in a private folder."""
