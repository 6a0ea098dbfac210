"""Turns a result into a segmentation node, and reads that node back as the user has edited it."""

from collections.abc import Callable
from dataclasses import asdict, astuple, replace
from operator import call

import numpy as np
import SimpleITK as sitk
import slicer

from ..anatomy.cephalometry.field import STATE_KEY, Field
from ..core.errors import InputError
from ..core.landmark_types import Landmark, Landmarks
from ..core.parameters import Parameters
from ..core.result import Anatomy, Quality, Result
from ..core.structures import STRUCTURES, value_named
from ..core.system.code import weights_digest
from . import references, segments, strokes
from .volumes import (
    RAS_TO_LPS,
    Node,
    check_volume,
    moved_landmark,
    moved_point,
    node_to_lps,
    voxel_mm3,
)

ROLE = "Jaws"


Later = Callable[[Callable[[], object]], object]
"""Takes a slow step, and calls it either at once or after the application has handled its events."""


def add_result(volume: Node, result: Result, to_lps: np.ndarray, later: Later = call) -> Node:
    """Add the jaws as a new node, which also stores the verdict, the landmarks and the settings of the run.

    It takes over the segments that the user has added to the earlier result.
    """
    segments.register_surface_conversion()
    earlier = references.current(volume, ROLE)
    node = references.add_node(volume, "vtkMRMLSegmentationNode", ROLE, "jaws")
    segments.fill(node, volume, sitk.GetArrayViewFromImage(result.labels), STRUCTURES)
    if earlier is not None and references.fits(earlier, volume):
        segments.copy(earlier, node, segments.names(earlier).keys() - structure_values(earlier).keys())
    later(lambda: segments.show_in_3d(node))
    to_node = RAS_TO_LPS @ np.linalg.inv(to_lps)
    references.update_record(
        node,
        fingerprint=segments.fingerprint(node),
        quality=asdict(_with_doubts_moved(result.quality, to_node)),
        seconds=result.seconds,
        parameters=result.parameters.to_dict(),
        atlases=result.atlases,
        simulated=result.simulated,
        model=result.model or weights_digest(),
        guided=result.guided,
        field=Field.of_result(result).moved(to_node).faces.tolist(),
    )
    store_landmarks(node, result.landmarks, to_node)
    return node


def store_landmarks(node: Node, landmarks: Landmarks, to_node: np.ndarray) -> None:
    stored = {label: astuple(moved_landmark(to_node, mark)) for label, mark in landmarks.items()}
    references.update_record(node, landmarks=stored)


def store_anatomy(node: Node, anatomy: Anatomy) -> None:
    """``anatomy`` is in the LPS coordinates of the node itself."""
    references.update_record(node, anatomy=asdict(anatomy))


def is_edited(node: Node) -> bool:
    """Return whether a segmentation has been painted on, renamed, recoloured or moved apart from its scan."""
    moved_apart = node.GetParentTransformNode() is not scan_of(node).GetParentTransformNode()
    return moved_apart or references.record(node).get("fingerprint") != segments.fingerprint(node)


def is_guided(node: Node) -> bool:
    """Return whether strokes or placed landmarks went into the run.

    A scene of release 0.1.0 does not record that, so there it is enough that the scan has a strokes node.
    """
    stored = references.record(node)
    placed = any(Landmark(*mark).status == "edited" for mark in stored.get("landmarks", {}).values())
    return stored.get("guided", placed or bool(references.nodes_of(scan_of(node), strokes.ROLE)))


def scan_of(node: Node) -> Node:
    """Return the volume node of a segmentation, and refuse one whose scan is gone."""
    if not isinstance(node, slicer.vtkMRMLSegmentationNode):
        raise InputError("A segmentation node is needed.")
    volume = references.scan_of(node) or node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
    if volume is None:
        raise InputError("The scan of this segmentation is no longer in the scene.")
    check_volume(volume)
    references.follow_scan(volume)
    return volume


def structure_values(node: Node) -> dict[str, int]:
    """Return the label value of each jaw or row of teeth by segment ID. Names are tried first, then IDs."""
    ours = {structure.key: value for value, structure in STRUCTURES.items()}
    values = {key: value_named(name) or ours.get(key) for key, name in segments.names(node).items()}
    return {key: value for key, value in values.items() if value}


def foreign_names(node: Node) -> dict[str, str | None]:
    """Return each segment name that is not ours, with the structure that it counts as, or None."""
    ours = {key: STRUCTURES[value].name for key, value in structure_values(node).items()}
    return {name: ours.get(key) for key, name in segments.names(node).items() if name != ours.get(key)}


def labels_of(node: Node) -> np.ndarray:
    """Return the labels of the jaws as they are now, on the scan's grid."""
    return segments.labels_on_grid(node, scan_of(node), structure_values(node))


def volumes_mm3(node: Node) -> dict[str, float]:
    """The volume of each structure of a segmentation as it is now, by its key."""
    labels = labels_of(node)
    counts = {s.key: int(np.count_nonzero(labels == value)) for value, s in STRUCTURES.items()}
    return {key: count * voxel_mm3(scan_of(node)) for key, count in counts.items() if count}


def quality_of(node: Node) -> Quality | None:
    """The verdict of the run that made a segmentation. Doubts are in LPS, as the library gives them."""
    stored = _stored_quality(node)
    return stored and _with_doubts_moved(stored, node_to_lps(scan_of(node)) @ RAS_TO_LPS)


def parameters_of(node: Node) -> Parameters:
    """The settings of the run that made a segmentation. Another tool's has the defaults."""
    stored = references.record(node).get("parameters")
    return Parameters() if stored is None else Parameters.from_stored(stored)


def stored_result(node: Node, labels: sitk.Image) -> Result | None:
    """Rebuild the result that a node was made from, with these labels. Returns None for another
    tool's node.
    """
    quality = quality_of(node)
    stored = references.record(node)
    volume = scan_of(node)
    if quality is None:
        return None
    to_lps = node_to_lps(volume) @ RAS_TO_LPS
    landmarks = stored["landmarks"] if references.fits(node, volume) else {}
    has_field = bool(landmarks) and "field" in stored
    return Result(
        labels=labels,
        landmarks={label: moved_landmark(to_lps, Landmark(*mark)) for label, mark in landmarks.items()},
        anatomy=Anatomy.from_dict(stored.get("anatomy", {}) if landmarks else {}).moved(to_lps),
        probabilities={},
        transforms={},
        quality=quality,
        parameters=parameters_of(node),
        atlases=stored["atlases"],
        seconds=stored["seconds"],
        model=stored.get("model", "not recorded"),
        simulated=stored["simulated"],
        state={STATE_KEY: Field(np.array(stored["field"])).moved(to_lps).faces} if has_field else {},
    )


def doubts_in_world(node: Node) -> list[list[float]]:
    """Return the RAS position in the views of each place to check."""
    stored = _stored_quality(node)
    places = []
    for doubt in stored.doubts if stored else ():
        world = [0.0, 0.0, 0.0]
        node.TransformPointToWorld(moved_point(RAS_TO_LPS, doubt.position_mm), world)
        places.append(world)
    return places


def _stored_quality(node: Node) -> Quality | None:
    stored = references.record(node).get("quality")
    if stored is None:
        return None
    # Once a transform has been hardened, the stored positions point to the wrong places.
    return Quality.from_dict(stored if references.fits(node, scan_of(node)) else stored | {"doubts": []})


def _with_doubts_moved(quality: Quality, matrix: np.ndarray) -> Quality:
    doubts = (replace(doubt, position_mm=moved_point(matrix, doubt.position_mm)) for doubt in quality.doubts)
    return replace(quality, doubts=tuple(doubts))
