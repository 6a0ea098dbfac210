"""A result as a segmentation node, and that node, as edited, back as labels."""

import zlib
from collections.abc import Callable
from dataclasses import asdict, astuple, fields, replace
from operator import call

import numpy as np
import SimpleITK as sitk
import slicer

from ..core.errors import InputError
from ..core.landmark_types import Landmark, Point
from ..core.parameters import Parameters
from ..core.result import Quality, Result
from ..core.structures import STRUCTURES, value_named
from ..core.system.code import weights_digest
from . import references, segments, strokes
from .volumes import (
    RAS_TO_LPS,
    Node,
    add_volume,
    check_volume,
    ijk_to_ras,
    moved,
    moved_landmark,
    node_to_lps,
    voxels_of,
)

ROLE = "Jaws"
_PROBABILITY = "Probability"
_BEFORE = "CBCTJawSegBefore"


Later = Callable[[Callable[[], object]], object]
"""Calls a function, at once or when the application has had a turn."""


def add_result(volume: Node, result: Result, to_lps: np.ndarray, later: Later = call) -> Node:
    _register_surface_conversion()
    node = references.add_node(volume, "vtkMRMLSegmentationNode", ROLE, "jaws")
    segments.fill(node, volume, sitk.GetArrayViewFromImage(result.labels), STRUCTURES)
    later(lambda: show_in_3d(node))
    to_node = RAS_TO_LPS @ np.linalg.inv(to_lps)
    references.note(
        node,
        fingerprint=segments.fingerprint(node),
        quality=asdict(_with_doubts_moved(result.quality, to_node)),
        landmarks={label: astuple(moved_landmark(to_node, mark)) for label, mark in result.landmarks.items()},
        seconds=result.seconds,
        parameters=result.parameters.to_dict(),
        atlases=result.atlases,
        simulated=result.simulated,
        model=result.model or weights_digest(),
        guided=result.guided,
    )
    return node


def show_in_3d(node: Node) -> None:
    """By surface nets, because this blocks the application, and Slicer's default takes five times as long."""
    _register_surface_conversion()
    rule = slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule
    for setting in (
        rule.GetConversionMethodParameterName(),
        rule.GetSurfaceNetInternalSmoothingParameterName(),
    ):
        node.GetSegmentation().SetConversionParameter(setting, "1")
    node.CreateClosedSurfaceRepresentation()


def retire_earlier(node: Node, last: Node | None) -> None:
    """Hide the scan's earlier results, and delete those that nobody has edited, but for the ``last``."""
    node.SetNodeReferenceID(_BEFORE, last.GetID() if last else None)
    for other in references.nodes_of(references.scan_of(node), ROLE):
        if other is last or (other is not node and is_edited(other)):
            other.SetDisplayVisibility(False)
        elif other is not node:
            remove(other)


def result_before(node: Node) -> Node | None:
    """The one that a rerun took the place of, while it is in the scene."""
    return node.GetNodeReference(_BEFORE)


def undo_rerun(node: Node) -> None:
    """Go back to the result before. This one is deleted, unless it has been edited since."""
    earlier = result_before(node)
    if earlier is None:
        raise InputError("There is no earlier result to go back to.")
    if not is_edited(node):
        remove(node)
    references.make_current(earlier)
    references.show_only(scan_of(earlier))


def is_edited(node: Node) -> bool:
    moved_apart = node.GetParentTransformNode() is not scan_of(node).GetParentTransformNode()
    return moved_apart or references.record(node).get("fingerprint") != segments.fingerprint(node)


def is_guided(node: Node) -> bool:
    """Whether strokes or placed landmarks went into the run. In a scene of 0.1.0, any strokes count."""
    stored = references.record(node)
    placed = any(Landmark(*mark).status == "edited" for mark in stored.get("landmarks", {}).values())
    return stored.get("guided", placed or bool(references.nodes_of(scan_of(node), strokes.ROLE)))


def remove(node: Node) -> None:
    scene = node.GetScene()
    helpers = [node.GetNthDisplayNode(index) for index in range(node.GetNumberOfDisplayNodes())]
    for part in filter(None, [node, node.GetStorageNode(), *helpers]):
        if scene.IsNodePresent(part):
            scene.RemoveNode(part)


def add_probabilities(volume: Node, result: Result, to_lps: np.ndarray) -> None:
    """They replace the scan's earlier maps, but for those that were renamed or changed."""
    for earlier in references.nodes_of(volume, _PROBABILITY):
        if references.record(earlier).get("fingerprint") == _map_fingerprint(earlier):
            remove(earlier)
    for key, image in result.probabilities.items():
        node = add_volume(volume.GetScene(), image, f"{volume.GetName()} {key} probability", to_lps)
        references.attach(node, volume, _PROBABILITY)
        references.note(node, fingerprint=_map_fingerprint(node))


def _map_fingerprint(node: Node) -> list[str | int]:
    """The order of the voxels is left out: Slicer reverses the slices of a left-handed volume on loading."""
    return [node.GetName(), zlib.crc32(np.sort(voxels_of(node), axis=None).data)]


def scan_of(node: Node) -> Node:
    if not isinstance(node, slicer.vtkMRMLSegmentationNode):
        raise InputError("A segmentation node is needed.")
    volume = references.scan_of(node) or node.GetNodeReference(node.GetReferenceImageGeometryReferenceRole())
    if volume is None:
        raise InputError("The scan of this segmentation is no longer in the scene.")
    check_volume(volume)
    references.follow_scan(volume)
    return volume


def structure_values(node: Node) -> dict[str, int]:
    """The label value for each segment that is one of our structures, by its name or else by its ID."""
    ours = {structure.key: value for value, structure in STRUCTURES.items()}
    values = {key: value_named(name) or ours.get(key) for key, name in segments.names(node).items()}
    return {key: value for key, value in values.items() if value}


def foreign_names(node: Node) -> dict[str, str | None]:
    """The segments' names that are not ours, each with the structure that it counts as, if any."""
    ours = {key: STRUCTURES[value].name for key, value in structure_values(node).items()}
    return {name: ours.get(key) for key, name in segments.names(node).items() if name != ours.get(key)}


def labels_of(node: Node) -> np.ndarray:
    """The structures as they are now, on the scan's grid."""
    return segments.labels_on_grid(node, scan_of(node), structure_values(node))


def volumes_mm3(node: Node) -> dict[str, float]:
    """The volume of each structure of a segmentation as it is now, by its key."""
    labels = labels_of(node)
    counts = {s.key: int(np.count_nonzero(labels == value)) for value, s in STRUCTURES.items()}
    return {key: count * voxel_mm3(scan_of(node)) for key, count in counts.items() if count}


def voxel_mm3(volume: Node) -> float:
    return abs(float(np.linalg.det(node_to_lps(volume) @ ijk_to_ras(volume))))


def in_world(volume: Node, point_mm: Point) -> list[float]:
    """The RAS position in the views of a point in the library's coordinates."""
    world = [0.0, 0.0, 0.0]
    volume.TransformPointToWorld(moved(np.linalg.inv(node_to_lps(volume)), point_mm), world)
    return world


def quality_of(node: Node) -> Quality | None:
    """The verdict of the run that made a segmentation. Doubts are in LPS, as the library gives them."""
    stored = _stored_quality(node)
    return stored and _with_doubts_moved(stored, node_to_lps(scan_of(node)) @ RAS_TO_LPS)


def stored_result(node: Node, labels: sitk.Image) -> Result | None:
    """What a report tells of the run that made a segmentation; None if no run of ours did."""
    quality = quality_of(node)
    stored = references.record(node)
    volume = scan_of(node)
    if quality is None:
        return None
    to_lps = node_to_lps(volume) @ RAS_TO_LPS
    landmarks = stored["landmarks"] if references.fits(node, volume) else {}
    known = {field.name for field in fields(Parameters)} & stored["parameters"].keys()
    return Result(
        labels=labels,
        landmarks={label: moved_landmark(to_lps, Landmark(*mark)) for label, mark in landmarks.items()},
        probabilities={},
        transforms={},
        quality=quality,
        parameters=Parameters(**{name: stored["parameters"][name] for name in known}),
        atlases=stored["atlases"],
        seconds=stored["seconds"],
        model=stored.get("model", "not recorded"),
        simulated=stored["simulated"],
    )


def doubts_in_world(node: Node) -> list[list[float]]:
    """The RAS position of each doubt in the views."""
    stored = _stored_quality(node)
    places = []
    for doubt in stored.doubts if stored else ():
        world = [0.0, 0.0, 0.0]
        node.TransformPointToWorld(moved(RAS_TO_LPS, doubt.position_mm), world)
        places.append(world)
    return places


def _stored_quality(node: Node) -> Quality | None:
    stored = references.record(node).get("quality")
    if stored is None:
        return None
    # Once a transform has been hardened, the stored positions point to the wrong places.
    return Quality.from_dict(stored if references.fits(node, scan_of(node)) else stored | {"doubts": []})


def _with_doubts_moved(quality: Quality, matrix: np.ndarray) -> Quality:
    doubts = (replace(doubt, position_mm=moved(matrix, doubt.position_mm)) for doubt in quality.doubts)
    return replace(quality, doubts=tuple(doubts))


def _register_surface_conversion() -> None:
    """The application does this at start-up; a bare scene has nobody to do it."""
    factory = slicer.vtkSegmentationConverterFactory.GetInstance()
    rule = slicer.vtkBinaryLabelmapToClosedSurfaceConversionRule
    if not any(isinstance(known, rule) for known in factory.GetConverterRules()):
        factory.RegisterConverterRule(rule())
