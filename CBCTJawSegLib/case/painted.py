"""A person's strokes or edits, which are called marks here. Each is a crop of the scan's upright grid.

The value 0 is untouched.
"""

import numpy as np

from ..core.numerics.labels import marks_on, nearest_labels
from ..core.structures import NOT_BONE_STROKE
from ..geometry import Grid, Volume, apply, bounding_box

ERASED = NOT_BONE_STROKE
"""In edits, this marks a voxel that was emptied. No label map uses the value for a structure."""


def as_edits(labels: np.ndarray, edited: np.ndarray) -> np.ndarray:
    """Return the edits that set the voxels of the mask ``edited`` to what ``labels`` holds."""
    return np.where(labels > 0, labels, np.uint8(ERASED)).astype(np.uint8, copy=False) * edited


def apply_edits(edits: Volume, labels: Volume) -> None:
    """Give each edited voxel of ``labels`` its value, in place."""
    part = labels.crop(labels.grid.box_around(edits.grid.corners_mm(), 0))
    values = nearest_labels(edits, part.grid)
    part.array[values > 0] = np.where(values == ERASED, 0, values)[values > 0]


def trimmed(marks: Volume) -> Volume | None:
    """Return a copy of the part that holds marks, or None if there are none."""
    box = bounding_box(marks.array != 0, 1)
    return None if box is None else Volume(np.array(marks.array[box], order="C"), marks.grid.crop(box))


def carried(marks: Volume, scan: Grid) -> Volume | None:
    """Return the marks on the voxels of a scan's grid, or None if they all lie outside it."""
    grid = scan.crop(scan.box_around(marks.grid.corners_mm(), marks.grid.spacing_mm.max()))
    return trimmed(Volume(marks_on(marks, grid), grid)) if min(grid.shape) else None


def laid_over(under: Volume | None, over: Volume | None) -> Volume | None:
    """Merge two crops of one grid. Where both have a value, that of ``over`` wins."""
    if under is None or over is None:
        return under or over
    index = np.rint(apply(under.grid.mm_to_index, [under.grid.corners_mm(), over.grid.corners_mm()]))
    ends = zip(index.min(axis=(0, 1)), index.max(axis=(0, 1)), strict=True)
    grid = under.grid.crop(tuple(slice(int(low), int(high) + 1) for low, high in ends))
    newer = nearest_labels(over, grid)
    return Volume(np.where(newer > 0, newer, nearest_labels(under, grid)), grid)
