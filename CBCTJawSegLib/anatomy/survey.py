"""The step that finds single teeth, canals, air spaces and the skin from the labelled jaws."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ..convex.labelling import Labelled
from ..convex.refine import Segmentation
from ..core.landmark_types import Landmarks
from ..core.parameters import Parameters
from ..core.result import Anatomy, Canal
from ..core.structures import CANALS
from ..core.system.onnx_runtime import load_network
from ..core.system.threads import all_at_once, thread_map
from ..geometry import Volume
from ..networks.canal import WEIGHTS_FILE as CANAL_WEIGHTS_FILE
from ..networks.tissues import Tissues, classify_tissues
from ..registration.head import AlignedHead
from . import canals, teeth
from .air import air_region_mm, draw_air, draw_skin, find_air
from .chin import centred_menton
from .gonions import gonion_on_bone
from .root_gaps import described
from .sharpness import WIDEST_EDGE_MM, edge_width_mm
from .symmetry import midsagittal_plane
from .tubes import draw_tube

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


def anatomy_region_mm(head: AlignedHead, parameters: Parameters) -> np.ndarray:
    """Return scan points (n, 3) that span the region whose tissues :func:`find_anatomy` needs."""
    return air_region_mm(head) if "air" in parameters.further_maps else np.empty((0, 3))


def find_anatomy(
    head: AlignedHead, labelled: Labelled, tissues: Tissues | None, parameters: Parameters
) -> Survey:
    """Number the teeth, place their landmarks, and find what ``parameters.further_maps`` need."""
    labels = labelled.labels
    wanted = parameters.further_maps
    has_teeth = labels.grid.spacing_mm.max() <= teeth.COARSEST_VOXEL_MM
    # Only the tissue network knows the air spaces, even if it has not drawn the jaws.
    for_the_network = replace(head.whole_scan, uses_network=True)
    classified = classify_tissues(for_the_network, anatomy_region_mm(head, parameters), known=tissues)
    assert classified is not None
    spaces, found, traced, on_bone, midsagittal, blurred = all_at_once(
        lambda: find_air(head, classified) if "air" in wanted else None,
        lambda: _find_teeth(head, labelled) if has_teeth else [],
        lambda: _trace_canals(head, labels) if "canals" in wanted else [],
        lambda: _landmarks_on_bone(head, labels),
        lambda: midsagittal_plane(labels, head.scan.field, head.alignment.head["upper"]),
        lambda: has_teeth and edge_width_mm(head.scan.grey, labels) > WIDEST_EDGE_MM,
    )

    listed = tuple(described(one, traced, labelled, head.scan, is_blurred=blurred) for one in found)
    landmarks = head.landmarks | on_bone
    notes = []
    if has_teeth:
        landmarks |= teeth.tooth_landmarks(found, listed, head.scan, head.landmarks)
    elif "teeth" in wanted:
        notes.append(f"Teeth cannot be told apart on voxels over {teeth.COARSEST_VOXEL_MM} mm.")
    if blurred and listed:
        notes.append(
            "The scan is blurred, as by movement or large voxels, so the roots are only roughly outlined."
        )
    if "canals" in wanted:
        unseen = [side for side in CANALS if side not in {canal.side for canal in traced}]
        notes += [f"The {side.lower()} mandibular canal cannot be seen, and is not drawn." for side in unseen]
    if "air" in wanted and spaces is None:
        notes.append("This scan hardly tells air from soft tissue, so no air space is drawn.")
    elif spaces and spaces.is_faint:
        notes.append("The air is faint, as after a bone window, so the air spaces are only roughly outlined.")

    maps: dict[str, Drawing] = {
        "teeth": partial(teeth.draw_teeth, found),
        "canals": partial(_draw_canals, traced),
        "air": lambda canvas, _: draw_air(spaces, canvas),
        "skin": lambda canvas, _: draw_skin(head.whole_scan.grey, canvas),
    }
    anatomy = Anatomy(listed, tuple(traced), notes=tuple(notes), midsagittal=midsagittal)
    if spaces:
        anatomy = replace(
            anatomy,
            narrowest_mm2=spaces.narrowest_mm2,
            narrowest_at_mm=spaces.narrowest_at_mm,
            is_air_faint=spaces.is_faint,
        )
    return Survey(landmarks, anatomy, {name: maps[name] for name in wanted})


def _landmarks_on_bone(head: AlignedHead, labels: Segmentation) -> Landmarks:
    """Move the menton and the gonions from where the model has them to the labelled mandible."""
    warp = head.alignment.head["lower"]
    gonions = {
        label: gonion_on_bone(head.landmarks[label], labels, head.scan.field, warp)
        for label in ("RGo", "LGo")
    }
    return {"Me": centred_menton(head.landmarks["Me"], labels, head.scan, warp), **gonions}


def _find_teeth(head: AlignedHead, labelled: Labelled) -> list[teeth.Found]:
    def find_row(jaw: str) -> list[teeth.Found]:
        located = head.whole_scan.location.points[jaw] if jaw in head.whole_scan.poses else None
        return teeth.find_row(labelled, head.scan, jaw, head.alignment.head[jaw], head.placed, located)

    rows = thread_map(find_row, head.alignment.jaws)
    return sorted((one for row in rows for one in row), key=lambda one: one.value)


def _trace_canals(head: AlignedHead, labels: Segmentation) -> list[Canal]:
    if labels.grid.spacing_mm.max() > canals.COARSEST_VOXEL_MM or "lower" not in head.alignment.jaws:
        return []
    network = load_network(CANAL_WEIGHTS_FILE)
    trace = partial(canals.trace_canal, network, head.whole_scan, labels, head.alignment.head["lower"])
    return [canal for canal in thread_map(trace, list(CANALS)) if canal is not None]


def _draw_canals(traced: list[Canal], canvas: Volume, _labels: Volume) -> None:
    for canal in traced:
        draw_tube(canvas, canal)
