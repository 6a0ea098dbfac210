"""Finds teeth, canals, air spaces and cephalometric points from the labelled jaws, and judges the result."""
