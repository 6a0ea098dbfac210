"""Reads STL, PLY and OBJ files."""

import codecs
import re
from collections.abc import Iterator
from contextlib import contextmanager
from os import PathLike
from pathlib import Path

import numpy as np

from ..core.errors import InputError
from ..core.meshes.mesh import Mesh
from ..core.system.scratch import scratch_folder
from .files import reading

LARGEST_BYTES = 1 << 30
"""This is about twenty million triangles in a binary STL file."""
_HEAD_BYTES = 1024
_DECIMAL_COMMA = re.compile(rb"(?<=\d),(?=\d)")
_UNCLEAR_NUMBERS = re.compile(rb"^[ \t]*(?:v\s|vertex\s|-?\d)[^#\n]*(?:,|\.\d+\.)", re.MULTILINE)
"""A line of coordinates in which a comma or a second point is left, once the decimal commas are points."""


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
        with _as_vtk_reads_it(file, what) as plain:
            reader.SetFileName(str(plain))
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


@contextmanager
def _as_vtk_reads_it(file: Path, what: str) -> Iterator[Path]:
    """Yield a binary file as it is. Yield text in lower case, with decimal points and no BOM."""
    with file.open("rb") as stream:
        head = stream.read(_HEAD_BYTES)
    if b"\0" in head or b"\nformat binary" in head:
        yield file
        return
    saved = file.read_bytes()
    text = saved.removeprefix(codecs.BOM_UTF8).lower()
    if b"," in text and _UNCLEAR_NUMBERS.search(text := _DECIMAL_COMMA.sub(b".", text)):
        raise InputError(f"The {what} has commas between its numbers. Export it again as a binary file.")
    if text == saved:
        yield file
        return
    with scratch_folder() as folder:
        copy = folder / f"mesh{file.suffix}"
        copy.write_bytes(text)
        yield copy
