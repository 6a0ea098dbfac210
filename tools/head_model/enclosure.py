"""Tells marrow from soft tissue. They are equally dark, but marrow is enclosed by its own bone."""

from itertools import product

import numpy as np

from CBCTJawSegLib.core.system.threads import in_chunks, kernel
from CBCTJawSegLib.geometry import Volume

OPEN = 0
BLOCKED = 254
BEYOND = 255
_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)], float)


def enclosure(
    space: Volume, voxels: np.ndarray, own: np.ndarray, *, reach_mm: float, least: float = 0.6
) -> np.ndarray:
    """For (n, 3) voxel indices, the share of 26 rays that end on the voxel's ``own`` label within reach.

    ``space`` holds labels on the walls and OPEN between them. A ray fails on any other label, such as
    BLOCKED for air; one that leaves the grid, or meets BEYOND, is not counted. Shares under about ``least``
    are given as 0.
    """
    spacing = space.grid.spacing_mm
    steps = _DIRECTIONS / spacing
    steps /= np.abs(steps).max(axis=1, keepdims=True)
    counts = np.maximum(reach_mm / np.linalg.norm(steps * spacing, axis=1), 1).astype(np.int64)
    paths = np.round(steps[:, None] * np.arange(1, counts.max() + 1)[:, None]).astype(np.int64)
    # A rim that stops every ray saves a test of the bounds at each step.
    array = np.pad(space.array.astype(np.uint8, copy=False), 1, constant_values=BEYOND)
    strides = np.array(array.strides)
    starts = (voxels + 1) @ strides
    offsets = paths @ strides
    fractions = np.zeros(len(voxels), np.float32)
    allowed = int((1 - least) * len(steps))
    in_chunks(
        lambda a, b: _cast(
            array.reshape(-1), starts[a:b], own[a:b], offsets, counts, allowed, fractions[a:b]
        ),
        len(voxels),
        50_000,
    )
    return fractions


@kernel
def _cast(
    space: np.ndarray,
    starts: np.ndarray,
    own: np.ndarray,
    offsets: np.ndarray,
    counts: np.ndarray,
    allowed: int,
    out: np.ndarray,
) -> None:
    for n in range(len(starts)):
        hits = misses = 0
        for ray in range(len(offsets)):
            met = np.uint8(OPEN)
            for step in range(counts[ray]):
                met = space[np.uint64(starts[n] + offsets[ray, step])]
                if met != OPEN:
                    break
            hits += met == own[n]
            misses += met != own[n] and met != BEYOND
            if misses > allowed:
                break
        out[n] = hits / max(hits + misses, 1) if misses <= allowed else 0
