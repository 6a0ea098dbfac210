"""The teeth-level fit. It is affine, because metal streaks mislead a deformation around the teeth."""

import numpy as np

from ..core.landmark_types import DEFINITIONS
from ..core.numerics.warp import Warp
from ..core.sampling import Resampler, sample
from ..geometry import apply
from ..model.distances import model_distances_mm
from ..model.head_model import head_model
from .linear import fit_landmarks, fit_linear
from .matching import Anchors, Target
from .templates import templates

INSIDE_MM = 2.0
"""The teeth-level fit holds fully up to this distance from the model's teeth."""
OUTSIDE_MM = 8.0
"""It fades out toward this distance."""


def fit_teeth(jaw: str, head: Warp, anchors: Anchors, target: Target) -> Warp:
    """Return a jaw's head-level warp, with the region of its teeth moved by one affine matrix instead.

    The matrix is fitted to where ``head`` puts that jaw's tooth landmarks. It is then refined on the image,
    where metal has little weight and the user's ``anchors`` hold.
    """
    on_teeth = [name for name, landmark in DEFINITIONS.items() if landmark.on_tooth and landmark.jaw == jaw]
    model_mm = np.array([head_model().landmarks_mm[name] for name in on_teeth])
    matrix = fit_landmarks(model_mm, head.to_scan(model_mm).astype(float), prior=head.matrix)
    samples = templates().jaws[jaw].samples[1.0]
    to_teeth_mm = model_distances_mm()[f"{jaw}_teeth"]
    around = samples.weighted(sample(to_teeth_mm, samples.points_mm) < INSIDE_MM + 1).at_most(12000)
    matrix = fit_linear(around, target, matrix, stretch=0.05, anchors=anchors)
    grid = head.field.grid
    points = grid.points_mm()
    away_mm = Resampler(grid).values(to_teeth_mm).array
    share = np.clip((OUTSIDE_MM - away_mm) / (OUTSIDE_MM - INSIDE_MM), 0, 1)[..., None]
    straight = apply(np.linalg.inv(head.matrix) @ matrix, points) - points
    return Warp(head.matrix, head.field.with_array(head.field.array + share * (straight - head.field.array)))
