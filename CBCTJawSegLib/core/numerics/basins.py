"""A watershed that splits a mask where it is narrow."""

import numpy as np

from ..system.threads import kernel
from .union_find import find_root


def basins(height: np.ndarray, mask: np.ndarray, least_drop: float) -> np.ndarray:
    """Labels the hills of ``height`` inside ``mask`` from 1 up. Voxels outside the mask get 0.

    Two hills are merged unless the saddle between them lies at least ``least_drop`` below the lower peak.
    ITK's watershed does much the same, but it visits every voxel of the array and not only the mask.
    """
    padded = np.pad(mask, 1)
    flat = np.flatnonzero(padded)
    heights = height[mask].astype(np.float32)
    order = np.argsort(-heights, kind="stable")
    rank = np.full(padded.size, -1, np.int32)
    rank[flat[order]] = np.arange(len(order))
    steps = np.array([sign * stride for stride in padded.strides for sign in (-1, 1)])
    peaks = _flood(flat[order], heights[order], rank, steps, np.float32(least_drop))
    out = np.zeros(mask.shape, np.int32)
    out[mask] = np.unique(peaks, return_inverse=True)[1][rank[flat]] + 1
    return out


@kernel
def _flood(
    flat: np.ndarray, heights: np.ndarray, rank: np.ndarray, steps: np.ndarray, least_drop: np.float32
) -> np.ndarray:
    """Returns the peak that each voxel belongs to. The voxels must be sorted from the highest down.

    Each voxel joins its highest neighbour. If it also touches another hill it is a saddle, and the two hills
    are merged there unless the saddle is deep enough.
    """
    parents = np.arange(len(flat))
    for n in range(len(flat)):
        for step in steps:
            if 0 <= rank[flat[n] + step] < parents[n]:
                parents[n] = rank[flat[n] + step]
        for step in steps:
            if 0 <= rank[flat[n] + step] < n:
                mine = find_root(parents, n)
                theirs = find_root(parents, np.int64(rank[flat[n] + step]))
                if heights[max(mine, theirs)] - heights[n] < least_drop:
                    parents[max(mine, theirs)] = min(mine, theirs)
    for n in range(len(flat)):
        parents[n] = find_root(parents, n)
    return parents
