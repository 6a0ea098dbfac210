"""From a path to the voxels and grid of one DICOM series."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import Dataset, uid

from ...errors import InputError
from ..grid import HeaderGrid, Stated
from ..limits import check_size
from ..voxels import rescaled
from .files import DicomFile, dicom_files
from .frames import Frame
from .geometry import Stack, stack_of
from .pixels import stored_frames, stored_type, transfer_syntax
from .series import choose_series

_RESCALE = "PixelValueTransformationSequence"
_READABLE = (
    *uid.UncompressedTransferSyntaxes,
    *uid.JPEGTransferSyntaxes,
    *uid.JPEGLSTransferSyntaxes,
    uid.JPEG2000Lossless,
    uid.JPEG2000,
    uid.RLELossless,
)


def read_dicom(
    path: Path, series: str | int | None, stated: Stated, notes: list[str]
) -> tuple[np.ndarray, HeaderGrid, list[Dataset]]:
    """The voxels as (z, y, x), their grid, and the files' headers unless the user has contradicted them."""
    with dicom_files(path, whole_folder=series is not None) as files:
        frames = choose_series(files, series, notes)
        rows, columns = frames[0].shape
        dtype = np.result_type(*{stored_type(frame.file) for frame in frames})
        stack = stack_of(frames, stated, notes)
        check_size((columns, rows, max(len(stack.slices), round(stack.places[-1]) + 1)), dtype.itemsize)
        grid = stack.grid.completed(stated)
        stored, used = _stored(stack, dtype)
    if copies := len(frames) - len(used):
        notes.append(f"Left out {copies} duplicated slices.")
    voxels = _evened(_grey_values(stored, used), stack.places)
    headers = [file.header for file in dict.fromkeys(frame.file for frame in used)]
    return voxels, grid, [] if _contradicts(grid, stack.grid) else headers


def _stored(stack: Stack, dtype: np.dtype) -> tuple[np.ndarray, list[Frame]]:
    """Every slice's stored values, and the frame that gave them. A sound copy stands in for a damaged one."""
    wanted: dict[DicomFile, dict[int, tuple[int, Frame]]] = defaultdict(dict)
    for k, claims in enumerate(stack.slices):
        for frame in claims:
            wanted[frame.file][frame.index] = k, frame
    stored = np.empty((len(stack.slices), *stack.slices[0][0].shape), dtype)
    used: dict[int, Frame] = {}
    for file, slots in wanted.items():
        if (syntax := transfer_syntax(file.header)) not in _READABLE:
            raise InputError(f"The DICOM compression ({syntax.name}) cannot be read. Export it uncompressed.")
        try:
            for index, plane in enumerate(stored_frames(file)):
                if index in slots:
                    k, frame = slots[index]
                    if k not in used:
                        stored[k], used[k] = plane, frame
                    elif not np.array_equal(stored[k], plane):
                        raise InputError(
                            "Different DICOM images claim the same slice position, as if two scans were "
                            "mixed. Keep each scan in a folder of its own."
                        )
        except Exception as error:  # A damaged file raises many kinds, and its slices stay missing.
            if isinstance(error, InputError | MemoryError) or getattr(error, "errno", None):
                raise
    if lost := len(stored) - len(used):
        raise InputError(
            f"A DICOM file is truncated or damaged: {lost} of {len(stored)} slices cannot be read. "
            "Copy the scan again."
        )
    return stored, [used[k] for k in range(len(stored))]


def _grey_values(stored: np.ndarray, frames: list[Frame]) -> np.ndarray:
    """Rescaled, and with dense things bright."""
    slopes = np.array([frame.number("RescaleSlope", _RESCALE, 1) or 1 for frame in frames])
    intercepts = np.array([frame.number("RescaleIntercept", _RESCALE, 0) for frame in frames])
    first = frames[0]
    if first.file.text("PhotometricInterpretation") == "MONOCHROME1":
        # Mirrored within the range of the stored type, as in ITK and Slicer.
        bits = first.number("BitsStored", default=8 * stored.itemsize)
        ends = 2**bits - 1 if stored.dtype.kind == "u" else -1
        slopes, intercepts = -slopes, slopes[0] * ends + 2 * intercepts[0] - intercepts
    _darken_padding(stored, first, rising=slopes[0] > 0)
    return rescaled(stored, slopes, intercepts)


def _darken_padding(stored: np.ndarray, frame: Frame, *, rising: bool) -> None:
    """Padding that would be the brightest thing in the scan becomes as dark as the darkest."""
    value = frame.number("PixelPaddingValue")
    if np.isnan(value) or stored.dtype.kind == "f":
        return
    limits = np.array([value, frame.number("PixelPaddingRangeLimit", default=value)])
    low, high = np.sort(limits.astype(np.int64).astype(stored.dtype))  # Its sign is often mistaken.
    darkest, brightest = (stored.min(), stored.max())[:: 1 if rising else -1]
    corners = stored[:, [0, -1]][:, :, [0, -1]]
    if low <= brightest <= high and ((low <= corners) & (corners <= high)).any():
        for plane in stored:
            plane[(low <= plane) & (plane <= high)] = darkest


def _evened(voxels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The slices at whole places, each blended from its two neighbours."""
    if np.array_equal(places, np.arange(len(voxels))):
        return voxels
    sources = np.interp(np.arange(round(places[-1]) + 1), places, np.arange(len(voxels)))
    even = np.empty((len(sources), *voxels.shape[1:]), voxels.dtype)
    for plane, source in zip(even, sources, strict=True):
        below = min(int(source), len(voxels) - 2)
        blend = voxels[below] * (below + 1 - source) + voxels[below + 1] * (source - below)
        plane[:] = blend if voxels.dtype.kind == "f" else np.rint(blend)
    return even


def _contradicts(final: HeaderGrid, header: HeaderGrid) -> bool:
    """What the header leaves open is NaN, which differs from nothing."""
    differences = [*(final.spacing_mm - header.spacing_mm), *(final.direction - header.direction).ravel()]
    return bool((np.abs(differences) > 1e-4).any())
