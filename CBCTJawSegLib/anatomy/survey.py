"""The step that finds single teeth, canals, air spaces and the skin from the labelled jaws."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from ..convex.labelling import Labelled
from ..convex.refine import Segmentation
from ..core.landmark_types import Landmarks
from ..core.parameters import Parameters
from ..core.result import Anatomy, Canal
from ..core.structures import CANALS
from ..core.system.threads import thread_map
from ..geometry import Volume
from ..networks.tissues import Tissues
from ..registration.head import AlignedHead
from . import canals, teeth
from .air import draw_air, draw_skin, find_air
from .chin import centred_menton
from .tubes import described_tooth, draw_tube

Drawing = Callable[[Volume, Volume], None]
"""Fills an empty label map. Its second argument is the jaws' labels on the same grid, with the teeth."""


@dataclass(frozen=True)
class Survey:
    """What was found in the labelled jaws.

    Attributes:
        landmarks: All 15. Those on teeth are where they were found, even if the user has placed them.
        anatomy: The teeth, the canals' courses and the narrowest section of the pharynx.
        maps: For each structure that was asked for, a function that draws its label map.
    """

    landmarks: Landmarks
    anatomy: Anatomy
    maps: dict[str, Drawing]


def find_anatomy(
    head: AlignedHead, labelled: Labelled, tissues: Tissues | None, parameters: Parameters
) -> Survey:
    """Number the teeth, place their landmarks, and find the further ``parameters.structures``."""
    labels = labelled.labels
    wanted = parameters.structures
    notes = []
    landmarks = dict(head.landmarks)
    landmarks["Me"] = centred_menton(landmarks["Me"], labels, head.scan, head.alignment.head["lower"])

    found = []
    if labels.grid.spacing_mm.max() <= teeth.COARSEST_VOXEL_MM:
        found = _find_teeth(head, labelled)
        landmarks |= teeth.tooth_landmarks(found, head.scan, head.landmarks)
    elif "teeth" in wanted:
        notes.append(f"Teeth cannot be told apart on voxels over {teeth.COARSEST_VOXEL_MM} mm.")
    maps: dict[str, Drawing] = {"teeth": partial(teeth.draw_teeth, found)}

    traced = []
    if "canals" in wanted:
        traced = _trace_canals(head, labels)
        unseen = [side for side in CANALS if side not in {canal.side for canal in traced}]
        notes += [f"The {side.lower()} mandibular canal cannot be seen, and is not drawn." for side in unseen]
        maps["canals"] = partial(_draw_canals, traced)

    narrowest_mm2 = None
    narrowest_at_mm = None
    if "air" in wanted:
        spaces = find_air(head, tissues)
        narrowest_mm2 = spaces.narrowest_mm2
        narrowest_at_mm = spaces.narrowest_at_mm
        maps["air"] = lambda canvas, _: draw_air(spaces, canvas)

    maps["skin"] = lambda canvas, _: draw_skin(head.whole_scan.grey, canvas)
    described = tuple(
        described_tooth(one.value, one.shape.points_mm, one.probability < teeth.SURE, traced, teeth.VOXEL_MM)
        for one in found
    )
    anatomy = Anatomy(described, tuple(traced), narrowest_mm2, narrowest_at_mm, tuple(notes))
    return Survey(landmarks, anatomy, {name: maps[name] for name in wanted})


def _find_teeth(head: AlignedHead, labelled: Labelled) -> list[teeth.Found]:
    def find_row(jaw: str) -> list[teeth.Found]:
        return teeth.find_row(labelled, head.scan, jaw, head.alignment.head[jaw], head.placed)

    rows = thread_map(find_row, head.alignment.jaws)
    return sorted((one for row in rows for one in row), key=lambda one: one.value)


def _trace_canals(head: AlignedHead, labels: Segmentation) -> list[Canal]:
    if labels.grid.spacing_mm.max() > canals.COARSEST_VOXEL_MM or "lower" not in head.alignment.jaws:
        return []
    trace = partial(canals.trace_canal, labels, head.scan, head.alignment.head["lower"])
    return [canal for canal in thread_map(trace, list(CANALS)) if canal is not None]


def _draw_canals(traced: list[Canal], canvas: Volume, _labels: Volume) -> None:
    for canal in traced:
        draw_tube(canvas, canal)
