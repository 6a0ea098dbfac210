"""The model's landmarks. All of them are model-labelled."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

import numpy as np

from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import Grid
from CBCTJawSegLib.model.head_model import HeadModel
from CBCTJawSegLib.model.render import occlusal_height_mm

from .average import Member
from .population import HEADS

ON_MEAN_TEETH_MM = {
    "UR1O": (-3.8, -20.2, -1.5),
    "UR1R": (-3.5, -13.2, 19.0),
    "UR6MB": (-24.5, 5.8, 3.0),
    "UL6MB": (24.5, 5.8, 3.0),
    "LR1O": (-2.6, -20.2, -1.2),
    "LR1R": (-2.5, -12.8, -18.3),
    "LR6MB": (-24.0, 3.8, -0.3),
    "LL6MB": (24.0, 3.8, -0.3),
}
"""Read off renderings of the mean dentition, since only one of the four heads has its teeth."""
MIRROR = np.array([-1, 1, 1])
CUSP_RADIUS_MM = 2.5
CUSP_CAP_MM = 0.4


def model_landmarks(members: Mapping[str, Sequence[Member]]) -> dict[str, np.ndarray]:
    """Landmarks on bone are the symmetric mean of the heads' own, carried into the model."""
    found = {name: np.array(point) for name, point in ON_MEAN_TEETH_MM.items()}
    for name, definition in DEFINITIONS.items():
        if not definition.on_tooth:
            warps = {m.subject.name: m.warp for m in members[definition.jaw] if m.warp is not None}
            found[name] = np.mean(
                [warps[head].to_model(HEADS[head]["landmarks"][name]) for head in HEADS], axis=0
            )
    opposite = {"ROr": "LOr", "LOr": "ROr", "RGo": "LGo", "LGo": "RGo", "N": "N", "PNS": "PNS", "Me": "Me"}
    return found | {name: (found[name] + MIRROR * found[other]) / 2 for name, other in opposite.items()}


def with_cusps_snapped(model: HeadModel) -> HeadModel:
    """Each landmark on a crown goes to the middle of the tallest part of the mean tooth around it."""
    found = dict(model.landmarks_mm)
    for name in (name for name in ON_MEAN_TEETH_MM if not name.endswith("R")):
        jaw = DEFINITIONS[name].jaw
        rough = found[name]
        grid = Grid.spanning(rough - 3, rough + 3, 0.1)
        teeth = model.parts[jaw].teeth
        points = grid.points_mm()[Resampler(grid).values(teeth).array < 0]
        points = points[np.linalg.norm((points - rough)[:, :2], axis=1) < CUSP_RADIUS_MM]
        height_mm = occlusal_height_mm(model, points) * (-1 if jaw == "upper" else 1)
        found[name] = points[height_mm > height_mm.max() - CUSP_CAP_MM].mean(axis=0, dtype=float)
    return replace(model, landmarks_mm=found)
