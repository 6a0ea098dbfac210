"""Moves menton to the middle of the segmented chin.

The registration can slide along the jaw by a tooth's width.
"""

from dataclasses import replace

import numpy as np

from ..core.landmark_types import Landmark
from ..core.numerics.rotations import rigid_part
from ..core.numerics.warp import Warp
from ..core.structures import MANDIBLE
from ..geometry import Volume, apply, indices_of
from ..model.coordinates import CHIN_DIRECTION
from ..registration.head import HeadScan

CAP_MM = 12.0
"""The chin is the bone within this depth of its tip."""
AROUND_MM = 32.0
"""The chin is sought within this distance of the registered menton."""
MOST_SHIFT_MM = 6.0
LEAST_MM3 = 500.0


def centred_menton(mark: Landmark, labels: Volume, scan: HeadScan, warp: Warp) -> Landmark:
    """Return menton in the middle of the chin.

    It is not moved if the user placed it, or if the chin is cut off.
    """
    if mark.position_mm is None or mark.status == "edited":
        return mark
    part = labels.crop(labels.grid.box_around([mark.position_mm], AROUND_MM))
    points = apply(part.grid.index_to_mm, indices_of(part.array == MANDIBLE))
    turn = rigid_part(warp.matrix)
    if not len(points):
        return mark
    left = turn[:3, 0]
    outward = turn[:3, :3] @ CHIN_DIRECTION
    depth = points @ outward
    weights = np.maximum(depth - depth.max() + CAP_MM, 0)
    cap = points[weights > 0]
    weights = weights[weights > 0]
    shift_mm = np.average((cap - mark.position_mm) @ left, weights=weights)
    beyond = np.concatenate([cap[::10] + 2 * way for way in (left, -left, outward)])
    whole = len(cap) * np.prod(labels.grid.spacing_mm) > LEAST_MM3
    if not whole or abs(shift_mm) > MOST_SHIFT_MM or not scan.field.contains(beyond).all():
        return mark
    x, y, z = (round(float(mm), 3) for mm in mark.position_mm + shift_mm * left)
    return replace(mark, position_mm=(x, y, z))
