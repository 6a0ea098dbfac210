"""As much of the Slicer application as the module needs, on Slicer's real core libraries and PyQt."""
