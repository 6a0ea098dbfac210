"""Finds the cephalometric points by their definitions, on the patient's own bones.

The head model only says where to look. Up and forward are those of the Frankfort plane, if the scan has it.
"""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace

import numpy as np
import SimpleITK as sitk

from ...core.landmark_types import (
    ALL_DEFINITIONS,
    BY_HAND,
    CEPHALOMETRIC,
    DOUBTFUL_CONFIDENCE,
    Landmark,
    Landmarks,
)
from ...core.numerics.labels import label_array
from ...core.result import Result
from ...core.structures import MANDIBLE, MAXILLA
from ...geometry import Grid, Volume, apply, indices_of
from ...model.coordinates import CEPHALOMETRIC_POINTS_MM
from ..reliability import with_region_doubts
from . import features
from .features import Found, Site
from .field import Field
from .placement import Placement, Unplaced
from .planes import Construction, Undefined

_FINDERS: dict[str, Callable[[Site], Found]] = {
    "RPo": features.porion,
    "LPo": features.porion,
    "Ba": features.basion,
    "S": features.sella,
    "ANS": features.nasal_spine,
    "A": features.point_a,
    "Pog": features.pogonion,
    "Gn": features.gnathion,
    "B": features.point_b,
    "RCo": features.condylion,
    "LCo": features.condylion,
}
_NEED_GREY_VALUES = ("RPo", "LPo", "S")
_ON_CHIN = ("Pog", "Gn", "B")
"""These are sought above menton along the mandible's own axes, so that an open mouth does not shift them."""
INCISOR_LENGTHS_MM = {"UR1R": ("UR1O", 14.0, 30.0), "LR1R": ("LR1O", 13.0, 28.0)}
"""Incisors are about 23 and 21 mm long. A root tip that gives a length beyond these is on something else."""
EDGE_MM = 1.5
"""A point this near the edge of the field may be where the scan cuts the bone off."""
JOINT_MM = 7.0
"""Even with the mouth open, the skull lies within this distance above a condyle."""
MAX_USUAL_OFFSET_MM = 6.0
"""A point that is further than this from where the model has it is doubtful. Here its confidence is 0.5."""


def with_cephalometric_points(result: Result, scan: sitk.Image | None = None) -> Landmarks:
    """The result's landmarks and the 11 cephalometric ones. Edited and skipped points stay as they are.

    Without the ``scan``, its grey values are not known. Points that were absent then stay absent, and sella
    and the porions are kept if the result has them.
    """
    labels = Volume(label_array(result.labels), Grid.of(result.labels))
    grey = None if scan is None else Volume(sitk.GetArrayViewFromImage(scan), Grid.of(scan))
    field = Field.of_result(result, scan)
    placements = {bone: Placement.of(result, bone) for bone in (MAXILLA, MANDIBLE)}
    landmarks = dict(result.landmarks)
    axes = placements[MAXILLA].axes
    for label, in_model in CEPHALOMETRIC_POINTS_MM.items():
        earlier = landmarks.get(label)
        settled = earlier is not None and (
            earlier.status in BY_HAND
            or (scan is None and (earlier.status == "absent" or label in _NEED_GREY_VALUES))
        )
        if not settled:
            bone = MAXILLA if CEPHALOMETRIC[label].jaw == "upper" else MANDIBLE
            placement = placements[bone]
            guess_mm = placement.to_scan(in_model)
            own_axes = placement.axes if label in _ON_CHIN else axes
            if label in _ON_CHIN and "Me" in landmarks and (menton := landmarks["Me"].position_mm):
                guess_mm = guess_mm + ((menton - guess_mm) @ own_axes[0]) * own_axes[0]
            site = Site(labels, grey, bone, guess_mm, own_axes, placement, landmarks)
            landmarks[label] = _find(_FINDERS[label], site, field)
        if label == "LPo":  # Both porions are known now, so the remaining points use the Frankfort plane.
            with suppress(Undefined):
                axes = _levelled(axes, Construction(landmarks).frankfort().normal)
    _doubt_roots(landmarks)
    in_order = {label: landmarks[label] for label in ALL_DEFINITIONS if label in landmarks}
    return with_region_doubts(in_order, result.quality, labels)


def with_all_points(result: Result, scan: sitk.Image | None) -> Result:
    """Adds the cephalometric landmarks if the result lacks them, unless the head's position is unknown."""
    if not result.landmarks.keys() >= CEPHALOMETRIC.keys():
        with suppress(Unplaced):
            return replace(result, landmarks=with_cephalometric_points(result, scan))
    return replace(
        result, landmarks=with_region_doubts(result.landmarks, result.quality, Volume.view_of(result.labels))
    )


def _doubt_roots(landmarks: Landmarks) -> None:
    """Mark an incisor's root tip as doubtful if it gives the tooth an implausible length."""
    construction = Construction(landmarks)
    for root, (edge, shortest_mm, longest_mm) in INCISOR_LENGTHS_MM.items():
        if construction.has(root, edge) and landmarks[root].status == "automatic":
            length_mm = np.linalg.norm(construction.vector(root, edge))
            if not shortest_mm <= length_mm <= longest_mm:
                note = f"the tooth would be {length_mm:.0f} mm long"
                landmarks[root] = Landmark(landmarks[root].position_mm, "doubtful", DOUBTFUL_CONFIDENCE, note)


def _levelled(axes: np.ndarray, up: np.ndarray) -> np.ndarray:
    """Turn the axes so that ``up`` is up, unless that is over 25 degrees away from their own."""
    back = np.cross(up, axes[0])
    back /= np.linalg.norm(back)
    return np.array([np.cross(back, up), back, up]) if up @ axes[2] > 0.9 else axes


def _lack_of_a_condyle(top_mm: np.ndarray, site: Site, field: Field) -> str:
    """Say why the top of a ramus is no condyle, or return "" if it is one. A condyle lies under the skull."""
    part = site.labels.crop(site.labels.grid.box_around([top_mm], JOINT_MM))
    skull_mm = apply(part.grid.index_to_mm, indices_of(part.array == MAXILLA)) - top_mm
    if ((np.linalg.norm(skull_mm, axis=1) < JOINT_MM) & (skull_mm @ site.axes[2] > 0)).any():
        return ""
    if field.depth_mm(top_mm) < JOINT_MM:
        return "outside the field"
    # A scan of the mandible alone has no skull to tell by.
    has_skull = (site.labels.array[::4, ::4, ::4] == MAXILLA).any()
    side = "left" if site.placement.to_model(top_mm)[0] > 0 else "right"
    return f"the {side} condyle does not reach its joint, and may be resected" * bool(has_skull)


def _find(finder: Callable[[Site], Found], site: Site, field: Field) -> Landmark:
    outside = Landmark(None, "absent", 0.0, "outside the field")
    if field.depth_mm(site.guess_mm) < EDGE_MM:
        return outside
    position, doubt = finder(site)
    if position is None:
        return Landmark(None, "absent", 0.0, doubt)
    if field.depth_mm(position) < EDGE_MM:
        return outside
    if finder is features.condylion and (lack := _lack_of_a_condyle(position, site, field)):
        return Landmark(None, "absent", 0.0, lack)
    offset_mm = float(np.linalg.norm(position - site.guess_mm))
    confidence = 1 / (1 + (offset_mm / MAX_USUAL_OFFSET_MM) ** 4)
    doubt = doubt or ("far from its usual place" if offset_mm > MAX_USUAL_OFFSET_MM else "")
    x, y, z = (round(float(mm), 3) for mm in position)
    if doubt:
        return Landmark((x, y, z), "doubtful", round(min(confidence, DOUBTFUL_CONFIDENCE), 2), doubt)
    return Landmark((x, y, z), "automatic", round(confidence, 2))
