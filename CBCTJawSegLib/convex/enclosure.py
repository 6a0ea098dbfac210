"""Telling marrow from soft tissue. They are equally dark, but marrow has its own bone all around it."""

from itertools import product

import numpy as np

from ..geometry import Volume
from ..threads import in_chunks, kernel

OPEN, BLOCKED = 0, 254
_DIRECTIONS = np.array([step for step in product((-1, 0, 1), repeat=3) if any(step)], float)


def enclosure(space: Volume, voxels: np.ndarray, own: np.ndarray, *, reach_mm: float, least: float = 0.6) -> np.ndarray:
    """For (n, 3) voxel indices, the share of 26 rays that end on the voxel's ``own`` label within reach.

    ``space`` holds labels on the walls and OPEN between them. A ray fails on any other label, such as
    BLOCKED for air; one that leaves the grid is not counted. Shares under about ``least`` are given as 0.
    """
    spacing = space.grid.spacing_mm
    steps = _DIRECTIONS / spacing
    steps /= np.abs(steps).max(axis=1, keepdims=True)
    counts = np.maximum(reach_mm / np.linalg.norm(steps * spacing, axis=1), 1).astype(np.int64)
    steps, array = steps.astype(np.float32), np.ascontiguousarray(space.array, np.uint8)
    voxels = np.ascontiguousarray(voxels, np.int32)
    shares = np.zeros(len(voxels), np.float32)
    allowed = int((1 - least) * len(steps))
    in_chunks(lambda a, b: _cast(array, voxels[a:b], own[a:b], steps, counts, allowed, shares[a:b]), len(voxels), 50_000)
    return shares


@kernel
def _cast(
    space: np.ndarray, voxels: np.ndarray, own: np.ndarray, steps: np.ndarray, counts: np.ndarray, allowed: int, out: np.ndarray
) -> None:
    nz, ny, nx = space.shape
    for n in range(len(voxels)):
        hits = misses = 0
        for ray in range(len(steps)):
            z, y, x = voxels[n, 0] + np.float32(1.5), voxels[n, 1] + np.float32(1.5), voxels[n, 2] + np.float32(1.5)
            met = 0
            for _ in range(counts[ray]):
                z, y, x = z + steps[ray, 0], y + steps[ray, 1], x + steps[ray, 2]
                k, j, i = int(z) - 1, int(y) - 1, int(x) - 1
                met = space[k, j, i] if 0 <= k < nz and 0 <= j < ny and 0 <= i < nx else 255
                if met != OPEN:
                    break
            hits += met == own[n]
            misses += met != own[n] and met != 255
            if misses > allowed:
                break
        out[n] = hits / max(hits + misses, 1) if misses <= allowed else 0
