"""Measures how wide the jaws' edges are in a scan. A patient's movement widens them as large voxels do."""

from itertools import product

import numpy as np

from ..core.bone_level import CorrectedGrey
from ..core.filters import downsample
from ..core.meshes.surfaces import unit
from ..core.numerics.labels import box_where
from ..core.sampling import sample
from ..core.structures import MANDIBLE
from ..geometry import Volume, apply, indices_of

AROUND_TEETH_MM = 8.0
POINTS = 6000
STEP_MM = 0.25
OUTWARD_MM = STEP_MM * np.arange(-8, 9, dtype=np.float32)
"""Where the grey values are read along the surface's normal."""
LEAST_RISE = 0.5
"""A surface that stands out less from what lies outside it, relative to dense bone, is not used."""
DIRECTIONS = unit(np.array([way for way in product((-1.0, 0, 1), repeat=3) if way > (0, 0, 0)]))
"""To the 26 neighbours of a voxel, with one of each opposite pair."""
SOFT = 0.5
"""An edge is used only if the grey value outside it is this near to that of soft tissue."""
FACING = 0.9
"""An edge faces a direction if the cosine between the two is over this."""
LEAST_EDGES = 40
WIDEST_EDGE_MM = 1.75
"""Wider edges are like those of voxels of 1 mm, on which the tips of roots begin to fade."""


def edge_width_mm(grey: CorrectedGrey, labels: Volume) -> float:
    """Return the median width of the teeth's and the mandible's edges, in the worst direction.

    An edge's width is its rise in grey value, divided by its steepest slope.
    The answer is 0 if there are too few edges.
    """
    # In the labels, the maxilla comes before the mandible, and the teeth come after it.
    box = box_where(labels.array, lambda part: part > MANDIBLE, AROUND_TEETH_MM / labels.grid.spacing_mm)
    if box is None:
        return 0.0
    points_mm, normals = _surface(labels.crop(box))
    profiles = sample(
        grey.crop(box), points_mm[:, None] + OUTWARD_MM[:, None] * normals[:, None], outside=np.nan
    )
    rises = profiles[:, OUTWARD_MM <= 0].max(axis=1) - profiles[:, -1]
    slopes = (profiles[:, :-2] - profiles[:, 2:]).max(axis=1) / (2 * STEP_MM)
    is_clear = (rises > LEAST_RISE) & (np.abs(profiles[:, -1]) < SOFT) & (slopes > 0)
    widths_mm = rises[is_clear] / slopes[is_clear]
    facing = np.abs(DIRECTIONS @ normals[is_clear].T) > FACING
    return max((float(np.median(widths_mm[own])) for own in facing if own.sum() >= LEAST_EDGES), default=0.0)


def _surface(labels: Volume) -> tuple[np.ndarray, np.ndarray]:
    """Return points on the surface of the mandible and the teeth, with their outward normals."""
    solid = downsample(labels.with_array(labels.array >= MANDIBLE), 0.8, sigma_mm=0.6)
    voxels = indices_of(np.abs(solid.array - 0.5) < 0.2)
    points_mm = apply(solid.grid.index_to_mm, voxels[:: len(voxels) // POINTS + 1]).astype(np.float32)
    before, after = (sample(solid, points_mm[:, None] + way * np.eye(3)) for way in (-0.8, 0.8))
    return points_mm, unit(before - after)
