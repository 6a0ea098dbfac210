"""The outer shapes of the two jaws, as signed distances: the head's bone, with the arches grafted in."""

from functools import partial

import numpy as np

from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import Grid
from CBCTJawSegLib.model.distances import model_distances_mm

from .fields import coarse_points_mm, smoothly
from .person import Person, Placed
from .rows import CROWN_MM, teeth_of
from .solids import to_segment_mm
from .teeth import ToothInCanvas

GRAFT_MM = {"upper": 9.0, "lower": 13.0}
"""Up to this far from the model's teeth, the bone is the dentition's rather than the head's."""
CHIN_MM = (5.0, 20.0)
"""Between these two depths in the model, the mandible changes from the head's own to its donor's."""


def beyond_graft_mm(arch: Placed, grid: Grid) -> np.ndarray:
    def on(coarse: Grid) -> np.ndarray:
        to_teeth = model_distances_mm()[f"{arch.jaw}_teeth"]
        return Resampler(coarse, arch.in_model).values(to_teeth, outside=50).array

    return smoothly(grid, on) - np.float32(GRAFT_MM[arch.jaw])


def maxilla_mm(person: Person, grid: Grid, skull_mm: np.ndarray, beyond_mm: np.ndarray) -> np.ndarray:
    """Thin walls would cancel out in a mean of the skull and the graft, so the two overlap a little."""
    graft_mm = person.arches["upper"].distance_mm("bone", grid, exact_mm=2.4)
    _, y, z = np.moveaxis(person.in_model("upper", coarse_points_mm(grid)), -1, 0)
    # In a CT with a closed bite, the skull's label takes in some lower teeth.
    skull_mm = np.maximum(skull_mm, smoothly(grid, lambda _: np.minimum(4 - z, 45 - y)))
    return np.minimum(np.maximum(skull_mm, -1 - beyond_mm), np.maximum(graft_mm, beyond_mm - 1))


def mandible_mm(person: Person, grid: Grid) -> np.ndarray:
    own_mm = person.head["lower"].distance_mm("lower", grid)
    if person.donors.mandible is not person.donors.head:
        # That mandible's own field of view cuts its chin off.
        behind_chin = smoothly(grid, partial(_behind_chin, person))
        own_mm += behind_chin * (person.mandible.distance_mm("lower", grid) - own_mm)
    own_mm -= np.float32(person.rng("mandible").uniform(-0.1, 0.5))
    arch = person.arches["lower"]
    graft_mm = arch.distance_mm("bone", grid, exact_mm=2.4)
    share = np.clip(0.5 - beyond_graft_mm(arch, grid) / 8, 0, 1)
    share *= np.clip((9 - graft_mm + own_mm.clip(0)) / 6, 0, 1)
    return own_mm + share * (graft_mm - own_mm)


def _behind_chin(person: Person, grid: Grid) -> np.ndarray:
    depth_mm = person.in_model("lower", grid.points_mm())[..., 1]
    return np.interp(depth_mm, CHIN_MM, (0, 1))


def shape_ridge(
    grid: Grid, person: Person, jaw: str, teeth: list[ToothInCanvas], bone_mm: np.ndarray
) -> None:
    """Lower the ridge where a gap has healed, and cover each root and buried tooth with bone. In place."""
    rng = person.rng(f"ridge {jaw}")
    sunk_mm = rng.uniform(8, 14)
    for tooth in (tooth for tooth in teeth_of(person) if tooth.jaw == jaw and tooth.state == "healed"):
        ends = tooth.at(0, 0, -4), tooth.at(0, 0, sunk_mm - 11)
        box = grid.box_around(ends, 14)
        if bone_mm[box].size:
            bone_mm[box] = np.maximum(bone_mm[box], 11 - to_segment_mm(grid.crop(box).points_mm(), *ends))
    for one in (one for one in teeth if one.tooth.jaw == jaw):
        own = person.rng(f"cover {one.tooth.number}")
        if one.tooth.state == "buried":
            cover_mm = one.distance_mm - np.float32(own.uniform(1.0, 1.9))
            if own.random() < 0.25:  # The crown has broken through.
                cover_mm += np.clip(4 - one.along_mm, 0, 3)
        else:
            bare_mm = np.clip(CROWN_MM + np.float32(own.uniform(2, 6)) - one.along_mm, 0, 9)
            cover_mm = one.distance_mm - np.float32(own.uniform(0.3, 1.1)) + bare_mm / 2
        bone_mm[one.box] = _smooth_minimum(bone_mm[one.box], cover_mm, 0.7)


def _smooth_minimum(first: np.ndarray, second: np.ndarray, width_mm: float) -> np.ndarray:
    """The union of two solids, with the groove between them rounded."""
    nearness = np.maximum(width_mm - np.abs(first - second), 0)
    return np.minimum(first, second) - nearness * nearness / np.float32(4 * width_mm)
