"""The parts of a head that two scans are registered on, as points of the first scan."""

import math
from dataclasses import dataclass

import numpy as np

from ..anatomy.cephalometry.placement import Placement
from ..core.numerics.labels import label_array, mask_of
from ..core.numerics.rotations import fit_rigid
from ..core.result import Result
from ..core.structures import MANDIBLE, MAXILLA
from ..geometry import Grid, Volume
from ..model.coordinates import CRANIAL_BASE_MM, TOOTH_BEARING_MM

SAMPLE_MM = 0.9
"""The labels are sampled at about this spacing."""
SCATTER_MM = 0.8
"""Points are scattered this far, to lie on both sides of the bone's edge and between the voxels."""
MAX_POINTS = 25_000


@dataclass(frozen=True)
class Region:
    """The bone of one label within any of some boxes of the head model: front, back, bottom and top."""

    name: str
    bone: int
    boxes_mm: tuple[tuple[float, float, float, float], ...] = ((-math.inf, math.inf, -math.inf, math.inf),)


REGIONS = {
    "cranial-base": Region("the cranial base", MAXILLA, CRANIAL_BASE_MM),
    "skull": Region("all of the skull that both scans hold", MAXILLA),
    "maxilla": Region("the tooth-bearing maxilla", MAXILLA, (TOOTH_BEARING_MM["upper"],)),
    "mandible": Region("the tooth-bearing mandible", MANDIBLE, (TOOTH_BEARING_MM["lower"],)),
}


@dataclass(frozen=True)
class Sampled:
    """Points (n, 3) in random order, each of which stands for ``each_mm3`` of bone."""

    points_mm: np.ndarray
    each_mm3: float


def sample_region(result: Result, region: Region) -> Sampled:
    grid = Grid.of(result.labels)
    rng = np.random.default_rng(0)
    coarse = Volume(label_array(result.labels), grid).subsampled(SAMPLE_MM)
    points = coarse.with_array(mask_of(coarse.array, region.bone)).nonzero_mm()
    _, y, z = Placement.of(result, region.bone).to_model(points).T
    inside = [
        (y >= front) & (y <= back) & (z >= low) & (z <= high) for front, back, low, high in region.boxes_mm
    ]
    points = points[np.any(inside, axis=0)]
    volume_mm3 = len(points) * float(np.prod(coarse.grid.spacing_mm))
    if not len(points):
        return Sampled(points, 0.0)
    points = rng.choice(points, min(MAX_POINTS, round(volume_mm3 / SAMPLE_MM**3 * 2) + 1))
    return Sampled(points + rng.normal(0, SCATTER_MM, points.shape), volume_mm3 / len(points))


def first_guess(first: Result, second: Result, bone: int, points_mm: np.ndarray) -> np.ndarray:
    """Estimate the rigid motion between the scans from where the head model was fitted in each."""
    placements = Placement.of(first, bone), Placement.of(second, bone)
    in_model = placements[0].to_model(points_mm[:100])
    here, there = (np.array([placement.to_scan(point) for point in in_model]) for placement in placements)
    # The model is fitted only where a scan has data.
    seen = Grid.of(second.labels).contains(there)
    return fit_rigid(*((here[seen], there[seen]) if seen.sum() >= 10 else (here, there)))
