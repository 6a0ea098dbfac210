"""Runs the heavy work in a process of its own, on packages in a private folder. No Slicer, no Qt."""
