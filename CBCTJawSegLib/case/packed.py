"""The jaws' labels as a saved scene holds them: packed with where edits and strokes lay. Also what a rerun
has changed.
"""

import numpy as np

from ..geometry import bounding_box
from .painted import as_edits

CHANGE_KINDS = {1: "added", 2: "removed", 3: "relabelled"}
"""What the values that :func:`changes_between` gives mean."""

# The bits of a packed voxel. Saved scenes hold packed labels, so these values must not change.
_LABEL_BITS = 7
_EDITED_BIT = 8
_STROKED_BIT = 16
_KIND_SHIFT = 5
"""The highest three bits hold the stroke's value. Scenes of format 1 have 0 there, which fits any value."""


def unpacked_labels(packed: np.ndarray) -> np.ndarray:
    return packed & _LABEL_BITS


def pack_delivered(labels: np.ndarray, edits: np.ndarray | None, strokes: np.ndarray | None) -> np.ndarray:
    """Pack a run's labels, and where its edits and strokes lay, into one byte for each voxel."""
    if edits is None and strokes is None:
        return labels
    packed = labels.copy()
    if edits is not None:
        packed[edits > 0] |= _EDITED_BIT
    if strokes is not None:
        is_stroked = strokes > 0
        packed[is_stroked] |= _STROKED_BIT | (strokes[is_stroked].astype(np.uint8) << _KIND_SHIFT)
    return packed


def edits_since(packed: np.ndarray, labels: np.ndarray, strokes: np.ndarray | None) -> np.ndarray | None:
    """Return the edits for the next run, or None if there are none.

    They are the voxels in which ``labels`` differ from the ``packed`` ones, and the edits that went into that
    run. Such an older edit is dropped where a new stroke has been painted over it.
    """
    older = (packed & _EDITED_BIT) > 0
    if strokes is not None:
        older[older] = (strokes[older] == 0) | _were_used(packed[older], strokes[older])
    edited = older | (labels != unpacked_labels(packed))
    return as_edits(labels, edited) if edited.any() else None


def has_other_strokes(packed: np.ndarray, strokes: np.ndarray | None) -> bool:
    """Whether strokes have been painted, repainted or erased since the ``packed`` labels were delivered."""
    used = (packed & _STROKED_BIT) > 0
    if strokes is None:
        return bool(used.any())
    return not (np.array_equal(used, strokes > 0) and _were_used(packed[used], strokes[used]).all())


def _were_used(packed: np.ndarray, strokes: np.ndarray) -> np.ndarray:
    """Return which voxels had a stroke of the same kind in the run that delivered the ``packed`` labels."""
    kinds = packed >> _KIND_SHIFT
    return ((packed & _STROKED_BIT) > 0) & ((kinds == 0) | (kinds == strokes))


def changes_between(before: np.ndarray, after: np.ndarray) -> np.ndarray | None:
    """Mark each voxel whose label has changed with one of ``CHANGE_KINDS``. Returns None if none has."""
    differing = after != before
    if (box := bounding_box(differing)) is None:
        return None
    changes = np.zeros(after.shape, after.dtype)
    changes[box] = differing[box] * np.select([before[box] == 0, after[box] == 0], [1, 2], 3)
    return changes
