"""A result's state holds a copy of each label map as we delivered it. Whatever differs has been edited.

The copies are run-length encoded on the scan's upright grid, which is far quicker to store than the voxels.
"""

import json
from collections.abc import Mapping
from itertools import pairwise

import numpy as np
import SimpleITK as sitk

from ..core.formats.headers import grid_with, header_of, with_header
from ..core.formats.state import HEADER_KEY
from ..core.result import Result
from ..core.structures import JAWS_MAP
from ..core.voxels import blank_labels, image_of
from ..geometry import Arrays, Grid, Volume


def label_maps(result: Result) -> dict[str, sitk.Image]:
    return {JAWS_MAP: result.labels, **result.extras}


def copies_of(maps: Mapping[str, sitk.Image]) -> dict[str, np.ndarray]:
    """Return the arrays to store for some of a result's label maps."""
    state: dict[str, np.ndarray] = {}
    for name, image in maps.items():
        state |= dict(zip(_keys(name), _runs(Volume.view_of(image).upright().array), strict=True))
        state[HEADER_KEY] = np.array(json.dumps(header_of(image)))
    return state


def has_copy(state: Arrays, name: str) -> bool:
    return HEADER_KEY in state and _keys(name)[0] in state


def delivered_grid(state: Arrays) -> Grid:
    """The grid of the label maps, in the order in which the scan stores its axes."""
    return grid_with(json.loads(str(state[HEADER_KEY])))


def is_as_delivered(state: Arrays, name: str, image: sitk.Image) -> bool:
    grid = Grid.of(image)
    ours = delivered_grid(state)
    if grid.shape != ours.shape or not np.allclose(grid.corners_mm(), ours.corners_mm(), rtol=0, atol=0.01):
        return False
    runs = _runs(Volume.view_of(image).upright().array)
    return all(np.array_equal(array, state[key]) for array, key in zip(runs, _keys(name), strict=True))


def delivered_map(state: Arrays, name: str) -> sitk.Image:
    """Return a label map as it was delivered."""
    labels = blank_labels(delivered_grid(state))
    lengths, values = (state[key] for key in _keys(name))
    upright = labels.upright().array
    # No run goes on into the next plane. The empty planes are left untouched, and so take no memory.
    ends = np.searchsorted(np.cumsum(lengths), upright[0].size * np.arange(len(upright) + 1), "right")
    for plane, (first, last) in zip(upright, pairwise(ends), strict=True):
        if values[first:last].any():
            plane[...] = np.repeat(values[first:last], lengths[first:last]).reshape(plane.shape)
    return with_header(image_of(labels.array), json.loads(str(state[HEADER_KEY])))


def _keys(name: str) -> tuple[str, str]:
    stem = "delivered" if name == JAWS_MAP else f"delivered_{name}"
    return f"{stem}_lengths", f"{stem}_values"


def _runs(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Encode plane by plane, so that no copy of the whole map is made."""
    lengths = []
    values = []
    for plane in labels:
        flat = plane.ravel()
        ends = np.append(np.flatnonzero(flat[1:] != flat[:-1]), flat.size - 1)
        lengths.append(np.diff(ends, prepend=-1).astype(np.uint32))
        values.append(flat[ends])
    return np.concatenate(lengths), np.concatenate(values)
