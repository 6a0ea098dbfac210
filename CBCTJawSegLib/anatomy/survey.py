"""Everything that is read off the labelled jaws, in one call."""

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from functools import partial

from ..convex.refine import Segmentation
from ..core.landmark_types import Landmarks
from ..core.result import Anatomy, Canal
from ..core.structures import CANALS
from ..core.system.threads import thread_map
from ..geometry import Volume
from ..registration.prepare import Prepared
from . import canals, teeth
from .air import draw_air, draw_skin, find_air
from .chin import centred_menton
from .tubes import described_tooth, draw_tube

Drawing = Callable[[Volume, Volume], None]
"""Fills an empty map on the scan's grid. It is also given the labels there, with the teeth apart."""


@dataclass(frozen=True)
class Survey:
    """``landmarks`` are all 15. Those on teeth are as they were found, whatever the user has placed."""

    landmarks: Landmarks
    anatomy: Anatomy
    maps: dict[str, Drawing]


def survey(ready: Prepared, labels: Segmentation, users: Landmarks, extras: Collection[str]) -> Survey:
    """The teeth are always numbered, for their landmarks. The ``extras`` are found on request."""
    scan = ready.scan
    warps = ready.alignment.head
    coarsest_mm = labels.grid.spacing_mm.max()
    found: list[teeth.Found] = []
    landmarks = dict(ready.landmarks)
    anatomy = Anatomy()
    notes = []
    landmarks["Me"] = centred_menton(landmarks["Me"], labels, scan, warps["lower"])
    maps: dict[str, Drawing] = {}
    if coarsest_mm <= teeth.COARSEST_VOXEL_MM:
        rows = thread_map(
            lambda jaw: teeth.find_row(labels, scan, jaw, warps[jaw], users), ready.alignment.jaws
        )
        found = sorted((one for row in rows for one in row), key=lambda one: one.value)
        landmarks |= teeth.tooth_landmarks(found, scan, ready.landmarks)
    elif "teeth" in extras:
        notes.append(f"Teeth cannot be told apart on voxels over {teeth.COARSEST_VOXEL_MM} mm.")
    if "canals" in extras:
        sides = (
            list(CANALS)
            if coarsest_mm <= canals.COARSEST_VOXEL_MM and "lower" in ready.alignment.jaws
            else []
        )
        traced = list(
            filter(None, thread_map(partial(canals.trace_canal, labels, scan, warps["lower"]), sides))
        )
        anatomy = replace(anatomy, canals=tuple(traced))
        lacking = [side for side in CANALS if side not in {canal.side for canal in traced}]
        notes += [
            f"The {side.lower()} mandibular canal cannot be seen, and is not drawn." for side in lacking
        ]
        maps["canals"] = partial(_draw_canals, traced)
    described = (
        described_tooth(
            one.value, one.shape.points_mm, one.probability < teeth.SURE, anatomy.canals, teeth.VOXEL_MM
        )
        for one in found
    )
    anatomy = replace(anatomy, teeth=tuple(described))
    maps["teeth"] = partial(teeth.draw_teeth, found)
    if "air" in extras:
        spaces = find_air(ready)
        anatomy = replace(anatomy, narrowest_mm2=spaces.narrowest_mm2, narrowest_at_mm=spaces.narrowest_at_mm)
        maps["air"] = lambda canvas, _: draw_air(spaces, canvas)
    if "skin" in extras:
        maps["skin"] = lambda canvas, _: draw_skin(ready.uncut, canvas)
    return Survey(landmarks, replace(anatomy, notes=tuple(notes)), {name: maps[name] for name in extras})


def _draw_canals(traced: list[Canal], canvas: Volume, _labels: Volume) -> None:
    for canal in traced:
        draw_tube(canvas, canal)
