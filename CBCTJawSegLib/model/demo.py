"""A scan generated from the head model, for people who have none. It is no evidence of accuracy."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike

from ..core.filters import blur
from ..core.intensity import from_bytes
from ..core.landmark_types import DEFINITIONS, Landmark, Landmarks
from ..core.numerics.rotations import rotation
from ..core.numerics.warp import Warp
from ..core.sampling import Resampler
from ..core.structures import NO_DATA, OTHER_DENSE, STRUCTURES
from ..geometry import Grid, Volume, about
from ..reading.scan import SIMULATED_KEY
from .atlas import Atlas, Layer, Placement
from .distances import model_distances_mm
from .generate import vary_shape
from .head_model import head_model
from .render import Person, render

HALF_FIELD_MM = np.array([78.0, 78.0, 68.0])


@dataclass(frozen=True)
class DemoScan:
    """The scan, its true labels with separate values for the teeth, and its true landmarks."""

    image: sitk.Image
    labels: sitk.Image
    landmarks: Landmarks


def demo_scan(seed: int = 0, voxel_mm: float = 0.6, *, half_field_mm: ArrayLike = HALF_FIELD_MM) -> DemoScan:
    """Generate a noisy scan of a random person, with the bite closed and one metal crown, in a cylinder."""
    model = head_model()
    rng = np.random.default_rng([seed, 2])
    person = Person(1000 + seed, 0.7, metal=(("lower", 70.0),))
    shape = vary_shape(model, "upper", rng, 0.5, 0.5).field
    pose = about(np.zeros(3), rotation(*rng.normal(0, 3, 3)) * rng.uniform(1.0, 1.06, 3), (0, -32, -20))
    warp = Warp(pose, shape)
    # The mean condyles graze the mean skull, so they are drawn a little lower.
    lift = np.clip(shape.grid.points_mm()[..., 2:] / 15 - 1, 0, 1) * np.array([0, 0, 2.5], np.float32)
    layers = {
        "upper": Layer(*render(model, "upper", person), Warp.linear(np.eye(4), shape.grid)),
        "lower": Layer(*render(model, "lower", person), Warp(np.eye(4), shape.with_array(lift))),
    }

    grid = Grid.spanning(np.negative(half_field_mm), half_field_mm, voxel_mm)
    placement = Placement(grid, dict.fromkeys(layers, warp), model_distances_mm())
    stored, labels = np.empty((2, *grid.shape), np.uint8)
    placement.carry(Atlas(layers, frozenset(STRUCTURES)), stored, labels)
    stored = np.where(
        placement.near, stored, Resampler(grid, warp.to_model).values(layers["upper"].grey).array
    )
    grey = blur(Volume(from_bytes(stored), grid), 0.25).array + rng.normal(0, 0.04, grid.shape)
    points = grid.points_mm()
    inside = np.hypot(points[..., 0], points[..., 1]) < np.asarray(half_field_mm)[0]
    labels[(labels == OTHER_DENSE) | (labels == NO_DATA) | ~inside] = 0
    image = Volume(
        np.where(inside, grey * np.where(grey > 0, 1300, 900) + 150, -3024).astype(np.int16), grid
    ).to_image()
    image.SetMetaData(SIMULATED_KEY, "generated from the head model")
    marks = {name: Landmark(tuple(warp.to_scan(model.landmarks_mm[name]).tolist())) for name in DEFINITIONS}
    return DemoScan(image, Volume(labels, grid).to_image(), marks)
