"""The gate for a label map that comes back from a file or from Slicer. It is compared with the delivered one.

A map that was cropped, reordered or resampled is taken. One that cannot be a correction is refused by name.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from ..core.errors import InputError
from ..core.numerics.labels import nearest_labels
from ..core.structures import JAWS_MAP, LABEL_MAPS, Structure
from ..geometry import Grid, Volume, apply, bounding_box, indices_of

SAMPLE_MM = 1.0
FEW_DIFFER = 0.02
"""If a smaller share of the returned voxels differs from the delivered ones, nothing needs explaining."""
EXPLAINED = 0.3
"""A mistake explains the differences if undoing it leaves under this share of them."""
MOSTLY = 0.8
LEAST_SHARED = 0.7
"""An edit keeps this share of the delivered voxels, or has this share of its own among them."""
LEAST_MM3 = 100.0
"""A smaller structure is too little to judge by."""
_MAP_NAMES = {JAWS_MAP: "labels", "air": "air spaces"}
_FLIPS = [axes for count in (1, 2, 3) for axes in combinations(range(3), count)]


class _Samples(NamedTuple):
    """Some labelled voxels of the returned map: their indices (n, 3), and the kind of structure in each."""

    voxels: np.ndarray
    kinds: np.ndarray
    each_mm3: float


def accepted_map(name: str, returned: Volume, delivered: Volume) -> Volume:
    """Return the ``returned`` map on the grid of the delivered one. What was cropped away counts as erased.

    Raises:
        InputError: The returned map is mirrored, renumbered, displaced or another scan's.
    """
    _check_values(name, returned)
    _check_plausible(name, returned, delivered)
    now = nearest_labels(returned, delivered.grid)
    if not _shares_voxels(returned.grid, delivered.grid):
        _undo_resampling(now, delivered, returned.grid.spacing_mm.max())
    return delivered.with_array(now)


def _refusal(name: str, fault: str) -> InputError:
    return InputError(f"The edited {_MAP_NAMES.get(name, name)} cannot be used: {fault}")


def _check_values(name: str, returned: Volume) -> None:
    present = {value for plane in returned.array for value in np.unique(plane[plane != 0]).tolist()}
    if unknown := present - LABEL_MAPS[name].keys():
        raise _refusal(
            name,
            f"the value {min(unknown)} stands for no structure. Slicer numbers the segments anew when it "
            "exports a label map, so save the segmentation itself, or keep our values.",
        )


def _kind_of(name: str, structure: Structure) -> str:
    """What must not be exchanged with what. A correction may well cross the midline among the incisors."""
    if name == JAWS_MAP:
        return f"the {LABEL_MAPS[name][structure.part_of or structure.value].key}"
    if name == "teeth":
        quadrant, place = divmod(structure.value, 10)
        is_sided = quadrant <= 4 and place > 2
        return f"the {structure.jaw} " + ("right " if quadrant in (1, 4) else "left ") * is_sided + "teeth"
    return f"the {LABEL_MAPS[name][structure.part_of or structure.value].name.lower()}"


def _are_opposed(kind: str, other: str) -> bool:
    """A tooth without a side may be given one, and the other way round."""
    words, others = (set(name.split()) for name in (kind, other))
    return not (words <= others or others <= words)


def _check_plausible(name: str, returned: Volume, delivered: Volume) -> None:
    structures = LABEL_MAPS[name]
    kinds = ["", *dict.fromkeys(_kind_of(name, structure) for structure in structures.values())]
    table = np.zeros(256, np.uint8)
    table[list(structures)] = [kinds.index(_kind_of(name, one)) for one in structures.values()]
    theirs = _samples(returned, table)
    ours = _samples(delivered, table)
    if min(len(one.kinds) * one.each_mm3 for one in (theirs, ours)) < LEAST_MM3:
        return
    index = _index_in(delivered.grid, returned.grid, theirs.voxels)
    beneath = table[_values_at(delivered.array, index)]
    differing = np.mean(beneath != theirs.kinds)
    if differing < FEW_DIFFER:
        return

    def is_explained_by(other_index: np.ndarray) -> bool:
        return (
            np.mean(table[_values_at(delivered.array, other_index)] != theirs.kinds) < EXPLAINED * differing
        )

    if returned.grid.shape == delivered.grid.shape and is_explained_by(theirs.voxels):
        raise _refusal(name, "the file has lost or changed its header, which says where its voxels lie.")
    for axes in _FLIPS:
        flipped = index.copy()
        flipped[:, axes] = np.array(delivered.grid.shape)[list(axes)] - 1 - index[:, axes]
        if is_explained_by(flipped):
            raise _refusal(name, f"the voxels are {_flip_in_words(axes, delivered.grid)}.")
    for kind in np.unique(theirs.kinds):
        counts = np.bincount(beneath[theirs.kinds == kind])
        other = counts.argmax()
        is_large = counts.sum() * theirs.each_mm3 > LEAST_MM3
        if (
            is_large
            and other
            and _are_opposed(kinds[kind], kinds[other])
            and counts[other] > MOSTLY * counts.sum()
        ):
            raise _refusal(
                name,
                f"what is labelled as {kinds[kind]} is {kinds[other]}. The two are exchanged, or the "
                "segments were numbered anew, as Slicer does when it exports a label map.",
            )
    kept = (
        table[_values_at(returned.array, _index_in(returned.grid, delivered.grid, ours.voxels))] == ours.kinds
    )
    # A canal is so thin that a corrected one may lie wholly beside the delivered one.
    if name != "canals" and max(1 - differing, kept.mean()) < LEAST_SHARED:
        raise _refusal(name, "most of the voxels lie elsewhere. They are displaced, or are another scan's.")


def _samples(labels: Volume, table: np.ndarray) -> _Samples:
    strides = np.maximum(np.round(SAMPLE_MM / labels.grid.spacing_mm), 1).astype(int)
    coarse = labels.array[:: strides[0], :: strides[1], :: strides[2]]
    each_mm3 = float(np.prod(strides * labels.grid.spacing_mm))
    return _Samples(indices_of(coarse) * strides, table[coarse[coarse != 0]], each_mm3)


def _index_in(target: Grid, source: Grid, index: np.ndarray) -> np.ndarray:
    return np.rint(apply(target.mm_to_index @ source.index_to_mm, index)).astype(np.intp)


def _values_at(array: np.ndarray, index: np.ndarray) -> np.ndarray:
    inside = ((index >= 0) & (index < array.shape)).all(axis=1)
    return array[tuple(index.T * inside)] * inside


def _flip_in_words(axes: tuple[int, ...], grid: Grid) -> str:
    words = ("mirrored from left to right", "back to front", "upside down")
    return " and ".join(words[np.abs(grid.index_to_mm[:3, axis]).argmax()] for axis in axes)


def _shares_voxels(one: Grid, other: Grid) -> bool:
    """Whether the grids differ only by cropping, padding and the order of their axes."""
    corners = apply(other.mm_to_index, one.corners_mm())
    is_as_fine = np.allclose(np.sort(one.spacing_mm), np.sort(other.spacing_mm), rtol=1e-3)
    return is_as_fine and np.allclose(corners, np.rint(corners), atol=0.05)


def _undo_resampling(now: np.ndarray, delivered: Volume, voxel_mm: float) -> None:
    """Resampling moves each surface by up to a voxel. That is no edit, so it is put back, in place."""
    reach = np.ceil(np.maximum(voxel_mm / delivered.grid.spacing_mm, 1) - 1e-3).astype(int)
    if (box := bounding_box(now != delivered.array, 2 * reach)) is None:
        return
    before = delivered.array[box]
    after = now[box]
    differs = after != before
    for value in np.unique(after[differs]):
        near_before = ndimage.maximum_filter(before == value, 2 * reach + 1)
        differs[(after == value) & near_before] = False
    # What remains is the core of each edit. The rest of the edit lies within the same reach of it.
    is_edited = ndimage.maximum_filter(differs, 2 * reach + 1)
    after[~is_edited] = before[~is_edited]
