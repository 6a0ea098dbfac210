"""Cephalometric points, planes and measurements, without numba so that Slicer can measure live."""
