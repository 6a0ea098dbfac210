"""Connected pieces of a mask, as places that a person can be sent to."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ...core.landmark_types import Point
from ...geometry import Volume, apply, bounding_box, indices_of


@dataclass(frozen=True)
class Piece:
    position_mm: Point
    volume_mm3: float


def pieces(mask: Volume, least_mm3: float) -> list[Piece]:
    """Return the pieces of at least ``least_mm3``, the largest first, each with a point inside it."""
    if (box := bounding_box(mask.array)) is None:
        return []
    parts, _ = ndimage.label(mask.array[box], np.ones((3, 3, 3)))
    voxels = indices_of(mask.array)
    owners = parts[mask.array[box]]
    volumes = np.bincount(owners) * np.prod(mask.grid.spacing_mm)
    found = []
    for part in np.argsort(-volumes, kind="stable")[: np.count_nonzero(volumes >= least_mm3)]:
        points = apply(mask.grid.index_to_mm, voxels[owners == part])
        x, y, z = points[np.linalg.norm(points - points.mean(axis=0), axis=1).argmin()].round(1).tolist()
        found.append(Piece((x, y, z), float(volumes[part])))
    return found
