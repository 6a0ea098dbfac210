"""Reads MetaImage files (.mha and .mhd)."""

import numpy as np

from ..core.voxels import blank_voxels
from .grid import ASK_ORIENTATION, ASK_SPACING, ROUNDED_COSINE, HeaderGrid, Stated
from .limits import check_volume
from .text_header import Encoding, TextHeader, read_voxels
from .units import unit_mm
from .voxels import rescaled

_BYTES = {"char": 1, "short": 2, "int": 4, "long": 4, "long_long": 8}
_TYPES = {f"met_{u}{name}": f"{u or 'i'}{size}" for name, size in _BYTES.items() for u in ("", "u")}
_TYPES |= {"met_float": "f4", "met_double": "f8"}
_TYPES |= {f"{name}_array": code for name, code in _TYPES.items()}
_FLAGS = {"true": True, "t": True, "1": True, "false": False, "f": False, "0": False}


def read_metaimage(header: TextHeader, stated: Stated) -> tuple[np.ndarray, HeaderGrid]:
    """The voxels as (z, y, x, channel), and their grid."""

    def flag(name: str, default: bool = False) -> bool:
        return header.choice(name, _FLAGS | {"": default})

    size = header.integers("DimSize", *header.integers("NDims"))
    (channels,) = header.integers("ElementNumberOfChannels", 1, 1, least=1)
    order = ">" if flag(header.first("BinaryDataByteOrderMSB", "ElementByteOrderMSB")) else "<"
    dtype = np.dtype(order + header.choice("ElementType", _TYPES))
    check_volume(size, dtype.itemsize * channels)
    grid = _grid(header, len(size), stated).completed(stated)

    stored = blank_voxels((*size[2::-1], channels), dtype)
    encoding: Encoding = "zlib" if flag("CompressedData") else "raw" if flag("BinaryData", True) else "text"
    (skip,) = header.integers("HeaderSize", 1, 0, least=-1)
    if skip > 0 and header.text("ElementDataFile").upper() == "LOCAL":
        skip = max(0, skip - header.end)  # It counts from the start of the file.
    read_voxels(header, stored, encoding, skip_bytes=skip)
    (slope,) = header.numbers("ElementToIntensityFunctionSlope", 1, 1)
    return rescaled(stored, slope, *header.numbers("ElementToIntensityFunctionOffset", 1, 0)), grid


def _grid(header: TextHeader, count: int, stated: Stated) -> HeaderGrid:
    """Returns the header's grid. Like ITK, it ignores AnatomicalOrientation, on which tools disagree."""
    spacing_name = "" if stated.spacing_mm else header.first("ElementSpacing", "ElementSize")
    matrix_name = header.first("TransformMatrix", "Rotation", "Orientation", "ElementDirection")
    spacing = header.numbers(spacing_name, count, np.nan, ASK_SPACING)[:3]
    matrix = header.numbers("" if stated.orientation else matrix_name, count**2, np.nan, ASK_ORIENTATION)
    axes = matrix.reshape(count, count).T[:3, :3] * np.where(spacing < 0, -1, 1)
    is_unit = np.allclose(np.linalg.norm(axes, axis=0), 1, atol=ROUNDED_COSINE)
    origin = header.numbers(header.first("Origin", "Offset", "Position", "ElementOrigin"), count, 0)[:3]
    scale = unit_mm(header.text("DistanceUnits"))
    return HeaderGrid(
        spacing_mm=np.abs(spacing) * (scale or np.nan),
        direction=axes / np.linalg.norm(axes, axis=0) if is_unit else axes * np.nan,
        origin_mm=origin * (scale or 1),
        no_spacing="The file gives no voxel size (ElementSpacing) in a known unit (DistanceUnits). "
        + ASK_SPACING,
        no_direction=f"The file gives no orientation (a TransformMatrix of unit vectors). {ASK_ORIENTATION}",
    )
