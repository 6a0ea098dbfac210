"""Turns label maps into the feature images that the registration matches, so that two can be aligned."""

from collections.abc import Sequence

import numpy as np

from CBCTJawSegLib.core.field_of_view import FieldOfView
from CBCTJawSegLib.core.intensity import Normalised
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import LOWER_TEETH, UPPER_TEETH
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.registration.matching import SOLID, Target, targets
from CBCTJawSegLib.registration.template import Template, make_template

BONE = 0.65
"""The feature value of bone. Teeth get 1, so that their roots are matched inside their sockets."""
GRIDS = {
    "upper": Grid.spanning((-92, -52, -92), (92, 188, 172), 0.8),
    "lower": Grid.spanning((-76, -48, -56), (76, 80, 64), 0.8),
    "spine": Grid.spanning((-56, -4, -92), (56, 144, 48), 0.8),
}


def draw(labels: Volume, values: Sequence[int]) -> Volume:
    """Returns a feature image that shows only the labels ``values``."""
    table = np.zeros(256, np.float32)
    for value in values:
        table[value] = 1.0 if value in (UPPER_TEETH, LOWER_TEETH) else BONE
    return labels.with_array(table[labels.array])


def targets_of(feature: Volume) -> dict[float, Target]:
    field = FieldOfView.filling(feature.grid.scaled(3))
    return targets(Normalised(feature.with_array(feature.array * SOLID), field))


def template_of(feature: Volume, *, importance: Volume | None = None) -> Template:
    grid = feature.grid.scaled(6)
    face = np.clip(1.6 - np.linalg.norm(grid.points_mm() - (0, 20, 20), axis=-1) / 100, 0.25, 1)
    weight = face if importance is None else face * Resampler(grid).values(importance).array
    bone = feature.with_array(feature.array > BONE / 3)
    return make_template(feature, bone, importance=Volume(weight.astype(np.float32), grid), floor=0.0)
