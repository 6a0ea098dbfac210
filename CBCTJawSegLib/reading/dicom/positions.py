"""Finds where each frame lies, and undoes the rounding of positions in the headers."""

from collections import defaultdict

import numpy as np

from ..grid import ROUNDED_COSINE
from .frames import Frame

SAME_PLACE_MM = 0.005
"""Slices that are closer than this count as one. Every scanner's step is at least ten times as large."""
ROUNDING_MM = 0.1
"""The coarsest rounding that is inferred from the positions alone. It is rounding to one decimal."""
ASK_STEP = "State the step with --slice-spacing."

_COARSEST_ROUNDING_MM = 1.0  # Accepted only if a step that the header or the user gives explains it.
_EVEN_STEPS = 0.3  # A missing slice puts its neighbours at least a third of a step off.


def axes_of(frame: Frame) -> np.ndarray:
    """Returns the row, column and normal directions as the columns of an exactly orthogonal matrix.

    It is NaN if the header's directions are far from orthogonal unit vectors.
    """
    row = frame.orientation[:3]
    column = frame.orientation[3:]
    axes = np.column_stack([row, column, np.cross(row, column)])
    if not np.allclose(axes.T @ axes, np.eye(3), atol=ROUNDED_COSINE):
        return np.full((3, 3), np.nan)
    u, _, vt = np.linalg.svd(axes)
    return u @ vt


def normal_of(frame: Frame, positions: np.ndarray) -> np.ndarray:
    """Returns the slices' normal. Without an orientation, it is the line along which the positions lie."""
    if np.isfinite(normal := axes_of(frame)[:, 2]).all():
        return normal
    normal = np.linalg.svd(positions - positions.mean(0), full_matrices=False)[2][0]
    return normal * np.sign(normal[np.abs(normal).argmax()])


def positions_of(frames: list[Frame], stated_step_mm: float = 0) -> np.ndarray:
    """Returns the position of each frame's first pixel, as (frame, 3). It is NaN where there is none."""
    positions = np.array([frame.position_mm for frame in frames]).reshape(-1, 3)
    by_file = defaultdict(list)
    for number, frame in enumerate(frames):
        by_file[frame.file].append(number)
    normal = np.nan_to_num(axes_of(frames[0])[:, 2], nan=3**-0.5)
    for numbers in by_file.values():
        if len(numbers) > 1 and not np.ptp(np.nan_to_num(positions[numbers]), axis=0).any():
            offsets = _offsets(frames[numbers[0]], frames, normal)
            if offsets is not None:
                along = offsets[[frames[n].index for n in numbers]]
                positions[numbers] = np.nan_to_num(positions[numbers]) + np.outer(along, normal)
    return _unrounded(frames, positions, stated_step_mm) if np.isfinite(positions).all() else positions


def is_one_stack(frames: list[Frame]) -> bool:
    """Whether the frames follow each other in even steps along a line, with none left out or repeated."""
    frames = list({frame.identity: frame for frame in frames}.values())
    positions = positions_of(frames)
    if len(frames) < 2 or not np.isfinite(positions).all():
        return False
    positions = positions[np.argsort(positions @ normal_of(frames[0], positions))]
    even = np.linspace(positions[0], positions[-1], len(frames))
    return bool(np.abs(positions - even).max() < _EVEN_STEPS * np.linalg.norm(even[1] - even[0]))


def _offsets(frame: Frame, frames: list[Frame], normal: np.ndarray) -> np.ndarray | None:
    """Returns each frame's distance from the first in an old-style multi-frame file, or None if unknown."""
    count = int(frame.number("NumberOfFrames"))
    for keyword in ("GridFrameOffsetVector", "SliceLocationVector"):
        if np.ptp(offsets := frame.numbers(keyword, count)) > 0:
            return offsets - offsets[0]
    # If the scan is cut into several files, the frames run the way that the files do.
    parts = np.unique([(f.instance_number, f.position_mm @ normal) for f in frames if not f.index], axis=0)
    advance = parts[-1] - parts[0] if len(parts) else np.zeros(2)
    steps = _header_steps(frame)
    if steps and (np.abs(advance) > SAME_PLACE_MM).all():
        return np.arange(count) * steps[0] * np.sign(advance[1])
    return None


def _header_steps(frame: Frame) -> list[float]:
    steps = (abs(frame.hint(keyword)[0]) for keyword in ("SpacingBetweenSlices", "SliceThickness"))
    return [step for step in steps if step > 0]


def _unrounded(frames: list[Frame], positions: np.ndarray, stated_step_mm: float) -> np.ndarray:
    """Returns evenly spaced positions if rounding explains all unevenness, and otherwise the given ones.

    Rounding to some unit gives steps of two lengths that differ by that unit. It also keeps every slice
    within a band of that width around its true position.
    """
    normal = normal_of(frames[0], positions)
    numbers = np.nan_to_num([(frame.instance_number, frame.index) for frame in frames])
    counted = np.unique(numbers, axis=0, return_inverse=True)[1].ravel()
    depths = positions @ normal
    if depths[counted.argmax()] < depths[counted.argmin()]:
        counted = -counted
    # Slices that were rounded onto each other are told apart by their numbers, and copies stay together.
    slices, first, rank = np.unique(np.c_[depths, counted], axis=0, return_index=True, return_inverse=True)
    if len(slices) < 3:
        return positions
    ordered = positions[first]
    places = np.arange(len(slices))
    steps = np.diff(slices[:, 0])
    unit = np.ptp(np.diff(ordered, axis=0), axis=0).max()
    coincide = steps.min() <= SAME_PLACE_MM
    if not SAME_PLACE_MM < unit <= _COARSEST_ROUNDING_MM + SAME_PLACE_MM:
        return positions
    if coincide and not (np.diff(slices[:, 1]) == 1).all():
        return positions

    given = [stated_step_mm, *_header_steps(frames[0])]
    tried = [
        (s * normal, unit) for s in given if steps.min() + SAME_PLACE_MM < s < steps.max() - SAME_PLACE_MM
    ]
    one_is_missing = (np.abs(steps - np.median(steps)) > SAME_PLACE_MM).sum() == 1
    if unit <= ROUNDING_MM + SAME_PLACE_MM and not coincide and not one_is_missing:
        # The fitted step is slightly off the true one, so it gets a wider band.
        fitted = np.polyfit(places, ordered, 1)[0]
        tried += [(fitted @ normal * normal, 1.5 * unit), (fitted, 1.5 * unit)]
    for step, band in tried:
        starts = ordered - np.outer(places, step)
        if np.ptp(starts, axis=0).max() <= band + SAME_PLACE_MM:
            return starts.mean(axis=0) + np.outer(rank.ravel(), step)
    return positions
