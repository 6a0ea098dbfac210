"""Reads NIfTI files. nibabel parses the header, without its repairs, which turn a voxel size of 0 into 1 mm.

ITK's reader is not used because it fails silently: it fills a truncated file with zeros, turns NaN to
zero, drops an sform's shear and scale, and takes the voxels of ``scan.nii`` when asked for ``scan.nii.gz``.
"""

from contextlib import nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import nibabel
import numpy as np

from ..core.errors import InputError
from ..core.formats.compression import decompressing
from ..core.voxels import blank_voxels
from .grid import ASK_ORIENTATION, ASK_SPACING, ROUNDED_COSINE, HeaderGrid, Stated, is_length
from .header_numbers import not_understood
from .limits import check_volume
from .voxels import fill, rescaled

_UNIT_MM = {0: 1.0, 1: 1000.0, 2: 1.0, 3: 0.001}
_RAS_TO_LPS = np.diag([-1.0, -1.0, 1.0])
_SCANNER = 1


def read_nifti(path: Path, stated: Stated) -> tuple[np.ndarray, HeaderGrid]:
    """The voxels as (z, y, x), and their grid."""
    with (
        path.open("rb") as file,
        decompressing(file) if file.peek(2)[:2] == b"\x1f\x8b" else nullcontext(file) as stream,
    ):
        header = _header(stream.read(nibabel.Nifti2Header.sizeof_hdr))
        known = int(header["datatype"]) in nibabel.nifti1.data_type_codes.value_set()
        if not known or (dtype := header.get_data_dtype()).kind not in "iuf":
            raise InputError("The file holds colour (4D), complex or unknown voxels; grey values are needed.")
        size = header["dim"][1 : header["dim"][0] + 1].tolist()
        check_volume(size, dtype.itemsize)
        grid = _grid(header).completed(stated)
        if not 0 <= header["vox_offset"] < 2**31:
            raise not_understood("vox_offset")
        stream.seek(max(header.get_data_offset(), header.single_vox_offset))
        fill(stored := blank_voxels(size[2::-1], dtype), stream)
    slope = float(header["scl_slope"])
    intercept = float(header["scl_inter"])
    if slope == 0 or (np.isnan(slope) and not np.nan_to_num(intercept)):  # Both mean "not scaled".
        return rescaled(stored), grid
    if not np.isfinite([slope, intercept]).all():
        raise not_understood("scl_inter" if np.isfinite(slope) else "scl_slope")
    return rescaled(stored, slope, intercept), grid


def _header(start: bytes) -> Any:
    for kind in (nibabel.Nifti1Header, nibabel.Nifti2Header):
        header = kind(start.ljust(kind.sizeof_hdr, b"\0")[: kind.sizeof_hdr], check=False)
        if header["magic"] == kind.single_magic and 1 <= header["dim"][0] <= 7:
            return header
    raise InputError("The file is unreadable: it is named as NIfTI, but has no NIfTI header.")


def _grid(header: Any) -> HeaderGrid:
    """Returns the header's grid, choosing between its two forms as ITK and Slicer do.

    The sform is used if it is in scanner coordinates, or if there is no qform.
    """
    if (unit_mm := _UNIT_MM.get(int(header["xyzt_units"]) & 7)) is None:
        raise not_understood("xyzt_units")
    pixdim = header["pixdim"][1:4].astype(float) * unit_mm
    grid = HeaderGrid(
        spacing_mm=np.abs(pixdim),
        no_spacing=f"The NIfTI file gives no voxel size (pixdim). {ASK_SPACING}",
        no_direction=f"The NIfTI file gives no orientation (no usable qform or sform). {ASK_ORIENTATION}",
    )
    if header["qform_code"] > 0:
        origin = _RAS_TO_LPS @ [header[f"qoffset_{axis}"] for axis in "xyz"] * unit_mm
        direction = _RAS_TO_LPS @ _qform_axes(header) * np.where(pixdim < 0, -1, 1)
        grid = replace(grid, direction=direction, origin_mm=origin)

    sform = _RAS_TO_LPS @ header.get_sform()[:3] * unit_mm
    if header["sform_code"] <= 0 or not sform.any():
        return grid
    lengths = np.linalg.norm(sform[:, :3], axis=0)
    direction = sform[:, :3] / lengths
    if not (handedness := np.linalg.det(direction)) or not np.isfinite(handedness):
        unusable = str(not_understood("sform", ASK_ORIENTATION))
        return replace(grid, direction=direction * np.nan, no_direction=unusable)
    if handedness * np.linalg.det(grid.direction) < 0:
        mirrored = f"The NIfTI file's qform and sform mirror each other. {ASK_ORIENTATION}"
        return replace(grid, direction=direction * np.nan, no_direction=mirrored)
    if header["qform_code"] > 0 and header["sform_code"] != _SCANNER:
        return grid

    grid = replace(grid, direction=direction, origin_mm=sform[:, 3])
    if np.allclose(lengths, grid.spacing_mm, rtol=1e-4, atol=0):
        return grid
    # The pixdim of a tilted stack may be measured at right angles to the slices.
    across = np.abs(np.diag(np.linalg.qr(sform[:, :3])[1]))
    agrees = np.isclose(grid.spacing_mm, [lengths, across], rtol=0.01, atol=0).any(axis=0)
    if (agrees | ~is_length(grid.spacing_mm)).all():
        return replace(grid, spacing_mm=lengths)
    sizes = " and ".join(" x ".join(f"{s:.4g}" for s in size) for size in (grid.spacing_mm, lengths))
    no_spacing = f"The NIfTI file gives two voxel sizes, {sizes} mm. {ASK_SPACING}"
    return replace(grid, spacing_mm=np.full(3, np.nan), no_spacing=no_spacing)


def _qform_axes(header: Any) -> np.ndarray:
    """Returns the qform's axes, or NaN if its quaternion is no rotation.

    A length slightly over 1 is accepted, as rounding often gives that for half a turn.
    """
    vector = np.array([header[f"quatern_{part}"] for part in "bcd"], float)
    qfac = header["pixdim"][0]
    rest = 1 - vector @ vector
    if not (rest > -ROUNDED_COSINE and np.isfinite(qfac)):
        return np.full((3, 3), np.nan)
    scalar = np.sqrt(rest) if rest > 1e-7 else 0  # The threshold of the NIfTI reference library.
    return nibabel.quaternions.quat2mat([scalar, *vector]) * (1, 1, -1 if qfac < 0 else 1)
