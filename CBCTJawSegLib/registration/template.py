"""One jaw of the head model, in the form that registration needs."""

from dataclasses import dataclass

import numpy as np

from ..core.filters import distance_mm, downsample
from ..core.sampling import Resampler, sample
from ..geometry import Grid, Volume, apply
from .matching import LEVELS_MM, Samples, blurred

FIELD_MM = 2.5
"""The voxel size of a warp's displacement field."""
WEIGHT = 0.6
"""How much one sample counts against the prior on deformations."""
MOST_SAMPLES = {4.0: 30_000, 2.0: 80_000, 1.0: 160_000}


@dataclass(frozen=True)
class Template:
    """A jaw's samples at each level of detail, its shape modes, and a map of the distance to it."""

    samples: dict[float, Samples]
    distance_mm: Volume
    modes: Volume | None = None

    @property
    def span_mm(self) -> np.ndarray:
        """Model points (n, 3) that span the jaw and its surroundings."""
        return self.samples[4.0].points_mm

    @property
    def field_grid(self) -> Grid:
        return self.distance_mm.grid


def make_template(
    feature: Volume, bone: Volume, *, importance: Volume, floor: float = -1.0, modes: Volume | None = None
) -> Template:
    """Sample ``feature`` in and around the ``bone`` mask, most densely at edges and where it is important."""
    corners = bone.grid.corners_mm()
    coarse = downsample(bone, FIELD_MM / 2)
    fine_distance = coarse.with_array(distance_mm(coarse.with_array(coarse.array > 0.3)))
    field_grid = Grid.spanning(corners.min(axis=0), corners.max(axis=0), FIELD_MM)
    rng = np.random.default_rng(0)
    samples = {}
    for level in LEVELS_MM:
        seen = blurred(feature, level)
        onto = Resampler(seen.grid)
        near = np.flatnonzero(onto.values(fine_distance).array < 1.5 + 2 * level)
        values = seen.array.ravel()[near]
        index = np.stack(np.unravel_index(near, seen.grid.shape), axis=1).astype(np.float32)
        chance = onto.values(importance).array.ravel()[near] * np.minimum(0.25 + 3 * values.clip(0), 1)
        thinning = min(1.0, MOST_SAMPLES[level] / float(chance.sum()))
        keep = rng.random(len(near)) < chance * thinning
        # Samples are moved off the voxel centres, or interpolation would favour shifts by whole voxels.
        jittered = index[keep] + rng.uniform(-0.5, 0.5, (int(keep.sum()), 3)).astype(np.float32)
        points = apply(seen.grid.index_to_mm, jittered)
        weight = WEIGHT * np.prod(seen.grid.spacing_mm) / level**3 / thinning
        samples[level] = Samples(
            points, np.maximum(sample(seen, points), floor), np.full(len(points), weight, np.float32), floor
        )
    return Template(samples, Resampler(field_grid).values(fine_distance), modes)
