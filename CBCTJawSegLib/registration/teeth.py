"""The teeth-level alignment: a landmark fit without deformation, because streaks mislead one there."""

import numpy as np

from ..core.numerics.warp import Warp
from ..core.sampling import Resampler, sample
from ..geometry import Volume, apply
from .linear import fit_landmarks, fit_linear
from .matching import Anchors, Samples, Target

INSIDE_MM = 2.0
OUTSIDE_MM = 8.0
"""The teeth region fades out between these distances from the model's teeth."""


def fit_teeth(
    head: Warp,
    landmarks_mm: np.ndarray,
    anchors: Anchors,
    samples: Samples,
    target: Target,
    to_teeth_mm: Volume,
) -> Warp:
    """The head-level warp of one jaw, with its teeth region moved by one affine fit instead.

    The fit is to where ``head`` puts that jaw's tooth landmarks. It is then refined on the image, where
    metal has little weight and the user's ``anchors`` hold.
    """
    matrix = fit_landmarks(landmarks_mm, head.to_scan(landmarks_mm).astype(float), prior=head.matrix)
    around = samples.weighted(sample(to_teeth_mm, samples.points_mm) < INSIDE_MM + 1).at_most(12000)
    matrix = fit_linear(around, target, matrix, stretch=0.05, anchors=anchors)
    grid = head.field.grid
    points = grid.points_mm()
    away_mm = Resampler(grid).values(to_teeth_mm).array
    share = np.clip((OUTSIDE_MM - away_mm) / (OUTSIDE_MM - INSIDE_MM), 0, 1)[..., None]
    straight = apply(np.linalg.inv(head.matrix) @ matrix, points) - points
    return Warp(head.matrix, head.field.with_array(head.field.array + share * (straight - head.field.array)))
