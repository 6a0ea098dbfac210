"""Finds where a series' slices lie. Positions decide, as instance numbers and spacings are often wrong."""

from dataclasses import dataclass, replace

import numpy as np
from scipy.ndimage import median_filter

from ...core.errors import InputError
from ..grid import ASK_ORIENTATION, ASK_SPACING, HeaderGrid, Stated, is_length
from .frames import Frame
from .positions import ASK_STEP, ROUNDING_MM, SAME_PLACE_MM, axes_of, normal_of, positions_of


@dataclass(frozen=True)
class Stack:
    """Slices in the order of the grid's z axis.

    Attributes:
        slices: For each slice, the frames that claim to be it: more than one if a file is there twice.
        grid: Evenly spaced, but still sheared by any gantry tilt.
        places: Where each slice lies on the grid's z axis, in voxels. Whole numbers unless steps are uneven.
    """

    slices: list[list[Frame]]
    grid: HeaderGrid
    places: np.ndarray


def stack_of(frames: list[Frame], stated: Stated, notes: list[str]) -> Stack:
    """Returns the stack that the headers describe. Whatever they leave open is NaN in its grid."""
    first = frames[0]
    grid = HeaderGrid(
        spacing_mm=np.append(first.pixel_mm, np.nan),
        direction=axes_of(first),
        origin_mm=np.nan_to_num(first.position_mm),
        no_spacing=f"The DICOM files give no pixel size (PixelSpacing). {ASK_SPACING}",
        no_direction=f"The DICOM files give no orientation (ImageOrientationPatient). {ASK_ORIENTATION}",
    )
    positions = positions_of(frames, stated.slice_mm)
    lacking = np.isnan(positions).any(axis=1)
    if not lacking.any() and np.ptp(positions, axis=0).max() > SAME_PLACE_MM:
        return _by_position(frames, positions, grid, stated, notes)
    if lacking.any() and not lacking.all() and not (stated.orientation and stated.slice_mm):
        raise InputError(
            f"{lacking.sum()} of {len(frames)} DICOM slices have no position (ImagePositionPatient). "
            "Export the scan again, or state --orientation and --slice-spacing."
        )
    return _by_number(frames, grid, stated, notes)


def _by_position(
    frames: list[Frame], positions: np.ndarray, grid: HeaderGrid, stated: Stated, notes: list[str]
) -> Stack:
    normal = normal_of(frames[0], positions)
    order = np.argsort(positions @ normal, kind="stable")
    starts = np.flatnonzero(np.diff(positions[order] @ normal, prepend=-np.inf) > SAME_PLACE_MM)
    slices = [[frames[n] for n in same] for same in np.split(order, starts[1:])]
    if len(slices) < 3:
        raise InputError("The DICOM images are 2D: they lie in fewer than three planes.")
    corners = positions[order[starts]] - positions[order[0]]
    depths = corners @ normal
    off_line_mm = np.linalg.norm(corners - np.outer(depths / depths[-1], corners[-1]), axis=1).max()
    if off_line_mm > np.nanmax([*grid.spacing_mm[:2] / 2, ROUNDING_MM]) or depths[-1] < 0.6 * np.linalg.norm(
        corners[-1]
    ):
        raise InputError("The DICOM slices do not form a straight stack: their positions are scattered.")

    places = _places(depths, stated.max_gap_mm, notes)
    step = corners[-1] / places[-1]
    length = np.linalg.norm(step)
    grid = replace(
        grid,
        spacing_mm=np.append(grid.spacing_mm[:2], length),
        direction=np.column_stack([grid.direction[:, :2], step / length]),
        origin_mm=positions[order[0]],
    )
    return Stack(slices, grid, places)


def _places(depths: np.ndarray, max_gap_mm: float | None, notes: list[str]) -> np.ndarray:
    """Returns each slice's index on an even grid, whose step is that of the most closely spaced slices."""
    steps = np.diff(depths)
    even = np.linspace(0, depths[-1], len(depths))
    if np.abs(depths - even).max() <= min(0.3 * steps.mean(), ROUNDING_MM):
        return np.arange(len(depths), dtype=float)
    around = median_filter(steps, 5, mode="mirror") if len(steps) > 4 else np.full_like(steps, steps.min())
    # No scan of the jaws has steps over 6 mm, so wider ones are gaps even if there are several in a row.
    usual = np.minimum(around, 6)
    is_gap = (steps > 3.5 * usual) | ((steps > 1.5 * usual) & (steps > usual + 3.01))
    if max_gap_mm is not None:
        is_gap = (steps > 1.5 * usual) & (steps > max_gap_mm + SAME_PLACE_MM)
    if is_gap.any():
        widest = np.where(is_gap, steps, 0).argmax()
        raise InputError(
            f"Slices are missing: there is a gap of {steps[widest]:.3g} mm where they are otherwise "
            f"{usual[widest]:.3g} mm apart. Export the scan again, or have the gap filled by interpolation "
            f"with --max-gap {np.ceil(steps[widest]):g}."
        )
    finest = max(around.min(), np.median(steps) / 4)
    notes.append(
        f"The slices are {steps.min():.3g} to {steps.max():.3g} mm apart, and were resampled to even steps."
    )
    return depths / depths[-1] * round(depths[-1] / finest)


def _by_number(frames: list[Frame], grid: HeaderGrid, stated: Stated, notes: list[str]) -> Stack:
    """Orders slices that have no positions.

    The frames of one file advance along its normal. Separate files might run either way, so the user has to
    state their orientation.
    """
    one_file = any(frame.index for frame in frames)
    if one_file and len({frame.file.sop_instance for frame in frames}) > 1:
        raise InputError(
            "The DICOM series is spread over multi-frame files whose frames have no positions, so their "
            "order is unknown. Export the scan again, as single slices."
        )
    numbers = np.array([frame.index if one_file else frame.instance_number for frame in frames])
    distinct = np.unique(numbers)
    if len(distinct) < 3 or not (np.diff(distinct) == 1).all():
        raise InputError(
            "The DICOM slices have neither positions (ImagePositionPatient) nor consecutive instance "
            "numbers, so their order is unknown. Export the scan again."
        )
    slices = [[frames[n] for n in np.flatnonzero(numbers == number)] for number in distinct]
    # In one file the step's sign gives the direction, so a stated step alone does not replace it.
    is_stated = stated.slice_mm and (stated.orientation or not one_file)
    step, source = (np.nan, "") if is_stated else _step([same[0] for same in slices])
    grid = replace(grid, spacing_mm=np.append(grid.spacing_mm[:2], abs(step)))
    if is_length(grid.spacing_mm[:2]).all():
        grid = replace(grid, no_spacing=f"The DICOM slices have no positions, and {source}. {ASK_STEP}")
    if not stated.slice_mm:
        notes.append(f"The slices have no positions. Their step, {abs(step):.4g} mm, is from {source}.")
    if not one_file:
        unknown = f"The DICOM slices have no positions, so they may run either way. {ASK_ORIENTATION}"
        grid = replace(grid, direction=grid.direction * (1, 1, np.nan), no_direction=unknown)
    elif not stated.orientation:
        grid = replace(grid, direction=grid.direction * (1, 1, -1 if step < 0 else 1))
        notes.append(
            "The frames were stacked in DICOM's standard direction. If the head then is upside down, "
            "it is mirrored too: state --orientation."
        )
    return Stack(slices, grid, np.arange(len(slices), dtype=float))


def _step(frames: list[Frame]) -> tuple[float, str]:
    """Returns the signed step between slices and its source, or NaN and the reason why it is unknown."""
    first = frames[0]
    advice = "State --slice-spacing and --orientation."
    locations = np.array([frame.number("SliceLocation", advice=advice) for frame in frames])
    if len(np.unique(locations[np.isfinite(locations)])) > 1:
        even = np.linspace(locations[0], locations[-1], len(frames))
        if np.abs(locations - even).max() <= ROUNDING_MM:
            return even[1] - even[0], "SliceLocation"
        return np.nan, "their SliceLocation is uneven"
    between = first.number("SpacingBetweenSlices", 0, advice)
    thickness = max(0, first.number("SliceThickness", 0, advice))
    if not between:
        return (thickness, "SliceThickness") if thickness else (np.nan, "no slice spacing or thickness")
    # Slices may overlap, but CT leaves no space between them. A thickness equal to the pixel size is that of
    # a CBCT's cubic voxels, whose slices do not overlap either.
    is_cubic = np.isclose([abs(between), thickness], first.pixel_mm[0], rtol=0.01)
    disagree = thickness and not np.isclose(abs(between), thickness, rtol=0.01)
    if disagree and not is_cubic[0] and (is_cubic[1] or abs(between) > thickness):
        return np.nan, f"their spacing ({between:g} mm) and thickness ({thickness:g} mm) disagree"
    return between, "SpacingBetweenSlices"
