"""Mesh files for printers and planning software. Each states its unit and coordinate system."""

import json
import struct
from collections.abc import Callable, Iterable
from os import PathLike
from pathlib import Path
from typing import IO, Any

import numpy as np
import SimpleITK as sitk

from .. import __version__
from ..core.errors import InputError
from ..core.formats.names import mesh_name
from ..core.meshes.light_surfaces import lightened
from ..core.meshes.mesh import Mesh
from ..core.meshes.surfaces import Surface, Surfaces, build_surfaces, triangle_normals, unit
from ..core.structures import STRUCTURES, Structure, Structures
from ..core.system.atomic import atomic_file

_CHUNK = 1 << 16
_STL_FACET = np.dtype([("normal", "<f4", 3), ("corners", "<f4", (3, 3)), ("attribute", "<u2")])
_LPS_MM_TO_GLTF = [0.001, 0, 0, 0, 0, 0, -0.001, 0, 0, 0.001, 0, 0, 0, 0, 0, 1]
"""A 4 x 4 matrix, column by column. glTF is in metres, with +X to the patient's left, +Y up, +Z forward."""


def write_meshes(
    labels: sitk.Image,
    folder: str | PathLike[str],
    formats: Iterable[str] = ("stl",),
    *,
    frame: str | None = None,
    structures: Structures = STRUCTURES,
) -> list[Path]:
    """Write each structure that is present in each of ``formats`` (stl, obj, gltf); returns the files.

    Existing files are replaced; :func:`CBCTJawSegLib.core.formats.names.mesh_name` gives their names. If the
    labels have been put in a standard head position, ``frame`` names it, and each file records that.
    """
    return write_surfaces(
        build_surfaces(labels, structures), Path(folder).joinpath, list(formats), structures, frame
    )


def write_surfaces(
    surfaces: Surfaces, path_for: Callable[[str], Path], formats: list[str], structures: Structures,
    frame: str | None = None,
) -> list[Path]:  # fmt: skip
    paths = []
    for value, surface in lightened(surfaces).items():
        for mesh_format in formats:
            paths.append(path_for(mesh_name(value, mesh_format, structures)))
            write_surface(surface, structures[value], paths[-1], frame=frame)
    return paths


def write_surface(
    surface: Surface, structure: Structure, path: str | PathLike[str], *, frame: str | None = None
) -> None:
    """Write one surface in the format that the path's ending names: .stl, .obj or .glb."""
    writers = {".stl": _write_stl, ".obj": _write_obj, ".glb": _write_glb}
    writer = writers.get(Path(path).suffix.lower())
    if writer is None:
        raise InputError(f"A mesh file's name must end in one of {', '.join(writers)}.")
    with atomic_file(path) as partial, partial.open("wb") as stream:
        writer(surface, structure, frame, stream)


def write_stl(mesh: Mesh, name: str, path: Path, *, frame: str | None = None) -> None:
    """Write a mesh that is none of our structures. Its header holds ``name``."""
    with atomic_file(path) as partial, partial.open("wb") as stream:
        _write_facets(mesh, name, frame, stream)


def write_distance_surface(surface: Surface, distances_mm: np.ndarray, path: str | PathLike[str]) -> None:
    """Write a .vtp model in LPS millimetres, with the point scalars "distance_mm"."""
    with atomic_file(path) as partial:
        partial.write_bytes(distance_vtp(surface, distances_mm))


def distance_vtp(surface: Surface, distances_mm: np.ndarray) -> bytes:
    """Returns the content of the file that :func:`write_distance_surface` writes."""
    from vtkmodules.util.numpy_support import numpy_to_vtk
    from vtkmodules.vtkCommonCore import vtkStringArray
    from vtkmodules.vtkIOXML import vtkXMLPolyDataWriter

    mesh = poly_data(surface)
    space = vtkStringArray()
    writer = vtkXMLPolyDataWriter()
    distances = numpy_to_vtk(distances_mm.astype(np.float32), deep=True)
    distances.SetName("distance_mm")
    space.SetName("SPACE")  # Where Slicer looks for the coordinate system.
    space.InsertNextValue("LPS")
    mesh.GetPointData().SetScalars(distances)
    mesh.GetFieldData().AddArray(space)
    writer.SetInputData(mesh)
    writer.SetCompressionLevel(1)
    writer.WriteToOutputStringOn()  # Python then writes the file, whatever letters its path has.
    writer.Write()
    return writer.GetOutputString().encode("ascii")


def poly_data(surface: Surface) -> Any:
    """The surface as a ``vtkPolyData``."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, numpy_to_vtkIdTypeArray
    from vtkmodules.vtkCommonCore import vtkPoints
    from vtkmodules.vtkCommonDataModel import vtkCellArray, vtkPolyData

    points = vtkPoints()
    cells = vtkCellArray()
    mesh = vtkPolyData()
    points.SetData(numpy_to_vtk(surface.vertices_mm, deep=True))
    cells.SetData(3, numpy_to_vtkIdTypeArray(surface.triangles.astype(np.int64).ravel(), deep=True))
    mesh.SetPoints(points)
    mesh.SetPolys(cells)
    return mesh


def _header_text(name: str, frame: str | None) -> str:
    """Returns the text that states a file's unit and coordinate system. 3D Slicer reads its SPACE field."""
    return f"CBCTJawSeg {name}; UNITS=mm (millimetres); {f'FRAME={frame}; ' if frame else ''}SPACE=LPS"


def _write_stl(surface: Surface, structure: Structure, frame: str | None, stream: IO[bytes]) -> None:
    _write_facets(surface, structure.key, frame, stream)


def _write_facets(surface: Mesh, name: str, frame: str | None, stream: IO[bytes]) -> None:
    header = _header_text(name, frame).encode().ljust(80)
    stream.write(struct.pack("<80sI", header, len(surface.triangles)))
    for start in range(0, len(surface.triangles), _CHUNK):
        triangles = surface.triangles[start : start + _CHUNK]
        facets = np.zeros(len(triangles), _STL_FACET)
        facets["normal"] = unit(triangle_normals(surface.vertices_mm, triangles))
        facets["corners"] = surface.vertices_mm.take(triangles, axis=0)
        stream.write(facets.data)


def _write_obj(surface: Surface, structure: Structure, frame: str | None, stream: IO[bytes]) -> None:
    stream.write(f"# {_header_text(structure.key, frame)}\no {structure.key}\n".encode())
    for line, rows in (
        (b"v %.5f %.5f %.5f\n", surface.vertices_mm),
        (b"f %d %d %d\n", surface.triangles + 1),
    ):
        for start in range(0, len(rows), _CHUNK):
            chunk = rows[start : start + _CHUNK]
            stream.write(line * len(chunk) % tuple(chunk.ravel().tolist()))


def _write_glb(surface: Surface, structure: Structure, frame: str | None, stream: IO[bytes]) -> None:
    document, data = _gltf(surface, structure, frame)
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    stream.write(struct.pack("<4sII", b"glTF", 2, 28 + len(text) + len(data)))
    stream.writelines((struct.pack("<I4s", len(text), b"JSON"), text))
    stream.writelines((struct.pack("<I4s", len(data), b"BIN"), data))


def _gltf(surface: Surface, structure: Structure, frame: str | None) -> tuple[dict[str, Any], bytes]:
    """A glTF 2.0 document and its buffer. The vertices stay in LPS millimetres; the node converts them."""
    vertices = surface.vertices_mm.astype("<f4")
    arrays = vertices, surface.normals.astype("<f4"), surface.triangles.astype("<u4")
    starts = np.cumsum([0, *(array.nbytes for array in arrays)]).tolist()
    float32 = 5126
    uint32 = 5125
    vertex_data = 34962
    index_data = 34963
    vectors = {"componentType": float32, "count": len(vertices), "type": "VEC3"}
    bounds = {"min": vertices.min(axis=0).tolist(), "max": vertices.max(axis=0).tolist()}
    linear_colour = [part**2.2 for part in structure.colour]
    document = {
        "asset": {"version": "2.0", "generator": f"CBCTJawSeg {__version__}"},
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"name": structure.name, "mesh": 0, "matrix": _LPS_MM_TO_GLTF}],
        "meshes": [
            {
                "name": structure.key,
                "primitives": [{"attributes": {"POSITION": 0, "NORMAL": 1}, "indices": 2, "material": 0}],
                "extras": {"coordinateSystem": "LPS", "units": "mm"} | ({"frame": frame} if frame else {}),
            }
        ],
        "materials": [
            {"pbrMetallicRoughness": {"baseColorFactor": [*linear_colour, 1], "metallicFactor": 0}}
        ],
        "accessors": [
            {"bufferView": 0, **vectors, **bounds},
            {"bufferView": 1, **vectors},
            {"bufferView": 2, "componentType": uint32, "count": surface.triangles.size, "type": "SCALAR"},
        ],
        "bufferViews": [
            {"buffer": 0, "byteOffset": starts[n], "byteLength": arrays[n].nbytes, "target": target}
            for n, target in enumerate((vertex_data, vertex_data, index_data))
        ],
        "buffers": [{"byteLength": starts[-1]}],
    }
    return document, b"".join(array.tobytes() for array in arrays)
