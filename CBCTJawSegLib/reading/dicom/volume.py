"""Reads the voxels and the grid of one DICOM series."""

from collections import defaultdict
from pathlib import Path

import numpy as np
from pydicom import Dataset

from ...core.errors import InputError
from ...core.voxels import blank_voxels
from ..grid import ASK_ORIENTATION, ASK_SPACING, HeaderGrid, Stated
from ..header_numbers import EXPORT_AGAIN
from ..limits import check_size
from .files import DicomFile, dicom_files
from .frames import Frame
from .geometry import Stack, stack_of
from .grey_values import grey_values
from .pixels import stored_frames, stored_type
from .positions import ASK_STEP
from .series import SeveralSeries, choose_series
from .stacks import stacks_of


def read_dicom(
    path: Path, series: str | int | None, stated: Stated, notes: list[str]
) -> tuple[np.ndarray, HeaderGrid, list[Dataset]]:
    """Returns the voxels as (z, y, x), their grid, and the files' headers.

    The headers are left out if the user has stated a geometry that contradicts them.
    """
    with dicom_files(path, whole_folder=series is not None) as files:
        frames = _chosen(files, path, series, stated, notes)
        rows, columns = frames[0].shape
        dtype = np.result_type(*{stored_type(frame.file) for frame in frames})
        stack = stack_of(frames, stated, notes)
        check_size((columns, rows, max(len(stack.slices), round(stack.places[-1]) + 1)), dtype.itemsize)
        grid = stack.grid.completed(stated)
        stored, used = _stored(stack, dtype)
    if copies := len(frames) - len(used):
        notes.append(f"Left out {copies} duplicated slices.")
    voxels = _evened(grey_values(stored, used, notes), stack.places)
    for frame in used:
        for keyword in ("PixelSpacing", "ImageOrientationPatient", "ImagePositionPatient"):
            frame.mend(keyword)
    headers = [file.header for file in dict.fromkeys(frame.file for frame in used)]
    return voxels, grid, [] if _contradicts(grid, stack.grid) else headers


def _chosen(
    files: list[DicomFile], path: Path, series: str | int | None, stated: Stated, notes: list[str]
) -> list[Frame]:
    """Returns the frames of the chosen series, after checking the geometry of every file in that series.

    A slice with a garbled number is sorted into a stack of its own, and would otherwise be dropped unnoticed.
    """
    stacks = stacks_of(files)
    everything = [frame for stack in stacks for frame in stack]
    try:
        frames = choose_series(stacks, files, path, series)
    except SeveralSeries:
        raise
    except InputError:
        _check_geometry(everything, stated)
        raise
    uids = {frame.file.text("SeriesInstanceUID") for frame in frames}
    _check_geometry([frame for frame in everything if frame.file.text("SeriesInstanceUID") in uids], stated)
    if len(uids) > 1:
        notes.append(f"The slices have {len(uids)} different SeriesInstanceUIDs, but line up as one scan.")
    if others := len(files) - len({frame.file for frame in frames}):
        notes.append(f"Left out {others} of {len(files)} DICOM files, which are not slices of this series.")
    return frames


def _check_geometry(frames: list[Frame], stated: Stated) -> None:
    """Refuse numbers that cannot be understood, unless the user has stated what they would have said."""
    needed = dict.fromkeys(("Rows", "Columns", "SamplesPerPixel"), EXPORT_AGAIN)
    if stated.spacing_mm is None:
        needed["PixelSpacing"] = ASK_SPACING
    if not stated.orientation:
        needed["ImageOrientationPatient"] = ASK_ORIENTATION
    if not (stated.orientation and stated.slice_mm):
        needed["ImagePositionPatient"] = f"{ASK_STEP} {ASK_ORIENTATION}"
    for frame in frames:
        for keyword, advice in needed.items():
            frame.numbers(keyword, advice=advice)


def _stored(stack: Stack, dtype: np.dtype) -> tuple[np.ndarray, list[Frame]]:
    """Returns every slice's stored values and its frame. If a file is damaged, a copy of it may serve."""
    wanted: dict[DicomFile, dict[int, tuple[int, Frame]]] = defaultdict(dict)
    for k, claims in enumerate(stack.slices):
        for frame in claims:
            wanted[frame.file][frame.index] = k, frame
    stored = blank_voxels((len(stack.slices), *stack.slices[0][0].shape), dtype)
    used: dict[int, Frame] = {}
    for file, slots in wanted.items():
        try:
            for index, plane in enumerate(stored_frames(file)):
                if index in slots:
                    k, frame = slots[index]
                    if k not in used:
                        stored[k] = plane
                        used[k] = frame
                    elif not np.array_equal(stored[k], plane):
                        raise InputError(
                            "Different DICOM images claim the same slice position. If two scans are mixed, "
                            "keep each in a folder of its own. If the positions are rounded too coarsely, "
                            "state the step with --slice-spacing."
                        )
        except Exception as error:  # A damaged file raises many kinds of error. Its slices stay missing.
            if isinstance(error, InputError | MemoryError | ImportError) or getattr(error, "errno", None):
                raise
    if lost := len(stored) - len(used):
        raise InputError(
            f"A DICOM file is truncated or damaged: {lost} of {len(stored)} slices cannot be read. "
            "Copy the scan again."
        )
    return stored, [used[k] for k in range(len(stored))]


def _evened(voxels: np.ndarray, places: np.ndarray) -> np.ndarray:
    """Resamples the slices to even steps, by linear interpolation between neighbours."""
    if np.array_equal(places, np.arange(len(voxels))):
        return voxels
    sources = np.interp(np.arange(round(places[-1]) + 1), places, np.arange(len(voxels)))
    even = blank_voxels((len(sources), *voxels.shape[1:]), voxels.dtype)
    for plane, source in zip(even, sources, strict=True):
        below = min(int(source), len(voxels) - 2)
        blend = voxels[below] * (below + 1 - source) + voxels[below + 1] * (source - below)
        plane[:] = blend if voxels.dtype.kind == "f" else np.rint(blend)
    return even


def _contradicts(final: HeaderGrid, header: HeaderGrid) -> bool:
    """Tells whether the grid differs from the header's. What the header leaves open (NaN) never differs."""
    differences = [*(final.spacing_mm - header.spacing_mm), *(final.direction - header.direction).ravel()]
    return bool((np.abs(differences) > 1e-4).any())
