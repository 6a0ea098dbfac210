"""Reads STL, PLY and OBJ files."""

from os import PathLike

import numpy as np

from ..core.errors import InputError
from ..core.meshes.mesh import Mesh
from .files import reading

LARGEST_BYTES = 1 << 30
"""This is about twenty million triangles in a binary STL file."""


def read_mesh(path: str | PathLike[str], what: str = "mesh") -> Mesh:
    """Return a file's triangles with the coordinates that it states. ``what`` names it in messages."""
    from vtkmodules.util.numpy_support import vtk_to_numpy
    from vtkmodules.vtkFiltersCore import vtkTriangleFilter
    from vtkmodules.vtkIOGeometry import vtkOBJReader, vtkSTLReader
    from vtkmodules.vtkIOPLY import vtkPLYReader

    readers = {".stl": vtkSTLReader, ".ply": vtkPLYReader, ".obj": vtkOBJReader}
    with reading(path, what) as file:
        if file.is_dir() or file.suffix.lower() not in readers:
            raise InputError(f"The {what} must be an STL, PLY or OBJ file.")
        if file.stat().st_size > LARGEST_BYTES:
            raise InputError(f"The {what} is over 1 GB. Export it with fewer triangles.")
        reader = readers[file.suffix.lower()]()
        if isinstance(reader, vtkSTLReader):
            reader.MergingOff()  # Nothing here needs to know which triangles are neighbours.
        complaints: list[str] = []
        for event in ("ErrorEvent", "WarningEvent"):
            reader.AddObserver(event, lambda _reader, name: complaints.append(name))
        reader.SetFileName(str(file))
        reader.Update()
        data = reader.GetOutput()
        if "ErrorEvent" in complaints:
            raise InputError(f"The {what} is truncated or damaged. Copy or export it again.")
        if not data.GetNumberOfPolys():
            raise InputError(f"The {what} holds no triangles.")
        vertices = vtk_to_numpy(data.GetPoints().GetData()).astype(np.float32)
        corners = vtk_to_numpy(data.GetPolys().GetConnectivityArray())
        is_whole = len(corners) >= 3 and 0 <= corners.min() <= corners.max() < len(vertices)
        if not (is_whole and np.isfinite(vertices).all()):
            raise InputError(f"The {what} is truncated or damaged. Copy or export it again.")
        if data.GetPolys().IsHomogeneous() != 3:
            splitter = vtkTriangleFilter()
            splitter.SetInputData(data)
            splitter.Update()
            corners = vtk_to_numpy(splitter.GetOutput().GetPolys().GetConnectivityArray())
    return Mesh(vertices, corners.reshape(-1, 3).astype(np.int32))
