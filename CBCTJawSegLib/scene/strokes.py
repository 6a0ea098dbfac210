"""The strokes that a person paints to correct a result: a segmentation with a segment for each kind."""

import numpy as np

from ..core.errors import InputError
from ..core.structures import (
    MANDIBLE,
    MAXILLA,
    NOT_BONE_STROKE,
    STROKE_NAMES,
    STROKES,
    TOOTH_STROKE,
    stroke_named,
)
from . import references, segments
from .volumes import Node, check_volume

ROLE = "Strokes"
_IDS = {name.replace(" ", "_"): value for value, name in STROKES.items()}
_COLOURS = {
    MANDIBLE: (0.0, 0.2, 1.0),
    MAXILLA: (1.0, 0.45, 0.0),
    TOOTH_STROKE: (0.0, 0.9, 0.3),
    NOT_BONE_STROKE: (0.85, 0.0, 0.85),
}
"""The strokes' colours are stronger than those of the structures that they are painted over."""


def strokes_for(volume: Node) -> Node:
    """The scan's strokes, made on first use. Segment IDs: "mandible", "maxilla", "tooth" and "not_bone"."""
    check_volume(volume)
    node = references.current(volume, ROLE)
    if node is not None and not references.fits(node, volume) and not _painted(node, volume).any():
        references.attach(node, volume, ROLE)
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    if node is None:
        node = references.add_node(volume, "vtkMRMLSegmentationNode", ROLE, "strokes")
        node.SetReferenceImageGeometryParameterFromVolumeNode(volume)
    for key, value in _IDS.items():
        if node.GetSegmentation().GetSegment(key) is None:
            node.GetSegmentation().AddEmptySegment(key, STROKES[value].capitalize(), _COLOURS[value])
    return node


def painted_strokes(volume: Node, node: Node | None) -> np.ndarray | None:
    """What is painted in ``node``, or else in the scan's own strokes; None if nothing is."""
    node = node or references.current(volume, ROLE)
    if node is None or not (painted := _painted(node, volume)).any():
        return None
    if not references.fits(node, volume):
        raise InputError(
            "The strokes were painted on another scan, or on this one before it was moved or changed. "
            "Clear them and paint again."
        )
    return painted


def _painted(node: Node, volume: Node) -> np.ndarray:
    values = {}
    for segment_id, name in segments.names(node).items():
        if value := stroke_named(name) or _IDS.get(segment_id):
            values[segment_id] = value
        elif segments.labels_on_grid(node, volume, {segment_id: 1}).any():
            raise InputError(f"Strokes must be in segments named {STROKE_NAMES}.")
    return segments.labels_on_grid(node, volume, values)
