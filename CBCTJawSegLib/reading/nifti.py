"""NIfTI, read with numpy.

ITK's reader is not used because it fails silently: it fills a truncated file with zeros, turns NaN to
zero, drops an sform's shear and scale, and takes the voxels of ``scan.nii`` when asked for ``scan.nii.gz``.
"""

import gzip
import io
import math
import struct
import sys
import zlib
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..errors import InputError
from .grid import ASK_ORIENTATION, ASK_SPACING, HeaderGrid, Stated, is_length
from .limits import check_size
from .voxels import rescaled

# Each field's place and struct format, by the header's length: NIfTI-1, then NIfTI-2.
_LAYOUTS = {
    348: {
        "dim": (40, "8h"),
        "datatype": (70, "h"),
        "pixdim": (76, "4f"),
        "vox_offset": (108, "f"),
        "scl": (112, "2f"),
        "xyzt_units": (123, "B"),
        "codes": (252, "2h"),
        "quatern": (256, "3f"),
        "qoffset": (268, "3f"),
        "srow": (280, "12f"),
        "magic": (344, "3s"),
    },
    540: {
        "dim": (16, "8q"),
        "datatype": (12, "h"),
        "pixdim": (104, "4d"),
        "vox_offset": (168, "q"),
        "scl": (176, "2d"),
        "xyzt_units": (500, "i"),
        "codes": (344, "2i"),
        "quatern": (352, "3d"),
        "qoffset": (376, "3d"),
        "srow": (400, "12d"),
        "magic": (4, "3s"),
    },
}
_TYPES = {
    2: "u1",
    4: "i2",
    8: "i4",
    16: "f4",
    64: "f8",
    256: "i1",
    512: "u2",
    768: "u4",
    1024: "i8",
    1280: "u8",
}
_UNIT_MM = {1: 1000.0, 3: 0.001}
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
_SCANNER = 1
_CHUNK = 1 << 20


def read_nifti(path: Path, stated: Stated) -> tuple[np.ndarray, HeaderGrid]:
    """The voxels as (z, y, x), and their grid."""
    with path.open("rb") as file:
        stream: io.BufferedIOBase = gzip.GzipFile(fileobj=file) if file.peek(2)[:2] == b"\x1f\x8b" else file
        try:
            header, big_endian = _header(stream)
            size, dtype = _layout(header)
            grid = _grid(header).completed(stated)
            stored = _voxels(stream, header["vox_offset"], size, dtype)
        except (EOFError, struct.error) as error:
            raise InputError("The NIfTI file is truncated. Copy or export it again.") from error
        except (zlib.error, gzip.BadGzipFile) as error:
            raise InputError(
                "The NIfTI file's compressed data is damaged. Copy or export it again."
            ) from error
    if big_endian != (sys.byteorder == "big"):
        stored.byteswap(inplace=True)
    slope, intercept = np.nan_to_num(header["scl"], posinf=0, neginf=0)
    return (rescaled(stored, slope, intercept) if slope else rescaled(stored)), grid


def _header(stream: io.BufferedIOBase) -> tuple[dict[str, Any], bool]:
    """The fields, and whether the file is big-endian."""
    start = stream.read(4)
    for order in "<>":
        (length,) = struct.unpack(order + "i", start)
        if length in _LAYOUTS:
            raw = start + stream.read(length - 4)
            fields = {
                name: struct.unpack_from(order + f, raw, at) for name, (at, f) in _LAYOUTS[length].items()
            }
            header = {name: np.array(v) if len(v) > 1 else v[0] for name, v in fields.items()}
            if header["magic"] in (b"n+1", b"n+2") and 1 <= header["dim"][0] <= 7:
                return header, order == ">"
    raise InputError("The file is unreadable: it is named as NIfTI, but has no NIfTI header.")


def _layout(header: dict[str, Any]) -> tuple[list[int], np.dtype]:
    size = [*header["dim"][1 : header["dim"][0] + 1].tolist(), 1, 1]
    if min(size) < 1:
        raise InputError("The image is empty: it has no voxels.")
    if (volumes := math.prod(size[3:])) > 1:
        raise InputError(f"The file is 4D, with {volumes} volumes or channels; one 3D volume is needed.")
    if header["datatype"] not in _TYPES:
        raise InputError("The file holds colour, complex or unknown voxels; grey values are needed.")
    dtype = np.dtype(_TYPES[header["datatype"]])
    check_size(size[:3], dtype.itemsize)
    return size[:3], dtype


def _voxels(stream: io.BufferedIOBase, offset: float, size: list[int], dtype: np.dtype) -> np.ndarray:
    if not 0 <= offset < 2**31:
        raise InputError("The NIfTI header is damaged: it does not say where the voxels begin.")
    stream.seek(max(int(offset), stream.tell() + 4))
    voxels = np.empty(size[::-1], dtype)
    rest = voxels.data.cast("B")
    while rest:
        if not (count := stream.readinto(rest[:_CHUNK])):
            raise EOFError
        rest = rest[count:]
    while stream.read(_CHUNK):  # On to gzip's checksum.
        pass
    return voxels


def _grid(header: dict[str, Any]) -> HeaderGrid:
    """The sform if it is the scanner's or the only form, and otherwise the qform, as in ITK and Slicer."""
    unit_mm = _UNIT_MM.get(header["xyzt_units"] & 7, 1.0)
    pixdim = header["pixdim"][1:] * unit_mm
    qform_code, sform_code = header["codes"]
    grid = HeaderGrid(
        spacing_mm=np.abs(pixdim),
        no_direction=f"The NIfTI file gives no orientation (no usable qform or sform). {ASK_ORIENTATION}",
    )
    if qform_code > 0 and np.isfinite(vector := header["quatern"]).all():
        rest = 1 - vector @ vector
        versor = np.append(vector, math.sqrt(rest) if rest > 1e-7 else 0)
        rotation = np.reshape(
            sitk.VersorTransform((versor / np.linalg.norm(versor)).tolist()).GetMatrix(), (3, 3)
        )
        signs = np.sign(pixdim + (pixdim == 0)) * (1, 1, -1 if header["pixdim"][0] < 0 else 1)
        origin = _RAS_TO_LPS @ header["qoffset"] * unit_mm
        grid = replace(grid, direction=_RAS_TO_LPS @ rotation * signs, origin_mm=origin)

    sform = _RAS_TO_LPS @ header["srow"].reshape(3, 4) * unit_mm
    lengths = np.linalg.norm(sform[:, :3], axis=0)
    if sform_code <= 0 or not is_length(lengths).all():
        return grid
    direction = sform[:, :3] / lengths
    if np.linalg.det(direction) * np.linalg.det(grid.direction) < 0:
        mirrored = f"The NIfTI file's qform and sform mirror each other. {ASK_ORIENTATION}"
        return HeaderGrid(spacing_mm=grid.spacing_mm, origin_mm=grid.origin_mm, no_direction=mirrored)
    if qform_code > 0 and sform_code != _SCANNER:
        return grid

    grid = replace(grid, direction=direction, origin_mm=sform[:, 3])
    if np.allclose(lengths, grid.spacing_mm, rtol=1e-4, atol=0):
        return grid
    across = np.abs(np.diag(np.linalg.qr(sform[:, :3])[1]))  # A tilted stack's pixdim may be measured so.
    agrees = np.isclose(grid.spacing_mm, [lengths, across], rtol=0.01, atol=0).any(axis=0)
    if (agrees | ~is_length(grid.spacing_mm)).all():
        return replace(grid, spacing_mm=lengths)
    sizes = " and ".join(" x ".join(f"{s:.4g}" for s in size) for size in (grid.spacing_mm, lengths))
    no_spacing = f"The NIfTI file gives two voxel sizes, {sizes} mm. {ASK_SPACING}"
    return replace(grid, spacing_mm=np.full(3, np.nan), no_spacing=no_spacing)
