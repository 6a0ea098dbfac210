"""What a person has changed in Segment Editor, so that a rerun keeps it; and what a rerun has changed.

A result's node holds a packed copy of its labels as they were delivered, which is saved with the scene.
"""

import zlib
from base64 import b64decode, b64encode

import numpy as np

from ..core.structures import NOT_BONE_STROKE, Structure
from ..geometry import Grid, Volume, bounding_box
from . import references, results, segments
from .volumes import Node, ijk_to_ras

CHANGES = "Changes"
_DELIVERED = "CBCTJawSeg.Delivered"
_LABEL = 7
_EDITED = 8
_STROKED = 16
"""The bits of a packed voxel: its label, and whether an edit or a stroke lay on it."""
_KINDS = {"added": (0.1, 1.0, 0.1), "removed": (1.0, 0.0, 0.0), "relabelled": (1.0, 1.0, 1.0)}
_CHANGES = {
    value: Structure(
        value=value, key=key, name=f"{key.capitalize()} by the rerun", jaw="upper", colour=colour,
        snomed_code="", snomed_meaning="",
    )
    for value, (key, colour) in enumerate(_KINDS.items(), 1)
}  # fmt: skip


def note_delivered(
    node: Node, labels: np.ndarray, edits: np.ndarray | None, strokes: np.ndarray | None
) -> None:
    packed = labels.copy()
    for marks, bit in ((edits, _EDITED), (strokes, _STROKED)):
        if marks is not None:
            packed[marks > 0] |= bit
    data = zlib.compress(np.ascontiguousarray(_upright(packed, node)).data, 1)
    node.SetAttribute(_DELIVERED, b64encode(data).decode())
    references.note(node, holds_edits=edits is not None)


def has_edits(node: Node) -> bool:
    """Whether the next run would take edits over from this result."""
    if node.GetAttribute(_DELIVERED) is None or not references.fits(node, results.scan_of(node)):
        return False
    return bool(references.record(node).get("holds_edits")) or results.is_edited(node)


def edits_of(node: Node | None, strokes: np.ndarray | None) -> np.ndarray | None:
    """As the library takes them, on the scan's grid. A stroke that was painted since lifts an older edit."""
    if node is None or not has_edits(node):
        return None
    now = results.labels_of(node)
    packed = np.empty_like(now)
    view = _upright(packed, node)
    view[...] = np.frombuffer(zlib.decompress(b64decode(node.GetAttribute(_DELIVERED))), np.uint8).reshape(
        view.shape
    )
    older = (packed & _EDITED) > 0
    if strokes is not None:
        older &= (strokes == 0) | (packed & _STROKED > 0)
    edited = older | (now != packed & _LABEL)
    return np.where(now > 0, now, np.uint8(NOT_BONE_STROKE)) * edited if edited.any() else None


def drop_edits(node: Node) -> None:
    """The node stays as it is, but the next run takes nothing over from it."""
    node.RemoveAttribute(_DELIVERED)


def show_changes(node: Node, earlier: Node) -> dict[str, float]:
    """Outline where a rerun's result differs from the earlier one. Returns the volumes by kind."""
    volume = results.scan_of(node)
    before = results.labels_of(earlier)
    labels = results.labels_of(node)
    hide_changes(volume)
    changes = np.zeros_like(labels)
    differing = labels != before
    if (box := bounding_box(differing)) is None:
        return {}
    changes[box] = differing[box] * np.select([before[box] == 0, labels[box] == 0], [1, 2], 3)
    shown = references.add_node(volume, "vtkMRMLSegmentationNode", CHANGES, "changes")
    segments.fill(shown, volume, changes, _CHANGES)
    references.note(shown, fingerprint=segments.fingerprint(shown))
    counts = np.bincount(changes[box].ravel(), minlength=4) * results.voxel_mm3(volume)
    return {kind.key: float(counts[value]) for value, kind in _CHANGES.items()}


def hide_changes(volume: Node) -> None:
    for node in references.nodes_of(volume, CHANGES):
        if not results.is_edited(node):
            results.remove(node)


def _upright(array: np.ndarray, node: Node) -> np.ndarray:
    """A view in an order that saving does not change: Slicer may reverse the slices on loading."""
    return (
        Volume(array, Grid(array.shape, ijk_to_ras(results.scan_of(node))[:, [2, 1, 0, 3]])).upright().array
    )
