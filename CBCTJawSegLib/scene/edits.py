"""Keeps a person's Segment Editor edits through a rerun, and outlines what the rerun has changed.

A result's node holds a compressed copy of its labels as the run delivered them, which is saved with the
scene. Whatever differs from that copy has been edited.
"""

import zlib
from base64 import b64decode, b64encode

import numpy as np

from ..core.structures import Structure
from ..geometry import Grid, Volume
from ..pipeline.edits import CHANGE_KINDS, changes_between, edits_since, pack_delivered
from . import references, results, segments
from .volumes import Node, ijk_to_ras, voxel_mm3

CHANGES = "Changes"
_DELIVERED = "CBCTJawSeg.Delivered"
_COLOURS = {"added": (0.1, 1.0, 0.1), "removed": (1.0, 0.0, 0.0), "relabelled": (1.0, 1.0, 1.0)}
_CHANGE_SEGMENTS = {
    value: Structure(
        value=value,
        key=kind,
        name=f"{kind.capitalize()} by the rerun",
        jaw="upper",
        colour=_COLOURS[kind],
        snomed_code="",
        snomed_meaning="",
    )
    for value, kind in CHANGE_KINDS.items()
}


def store_delivered(
    node: Node, labels: np.ndarray, edits: np.ndarray | None, strokes: np.ndarray | None
) -> None:
    """Store a run's labels in its node, with where the edits and strokes that went into it lay."""
    packed = pack_delivered(labels, edits, strokes)
    data = zlib.compress(np.ascontiguousarray(_upright(packed, node)).data, 1)
    node.SetAttribute(_DELIVERED, b64encode(data).decode())
    references.update_record(node, holds_edits=edits is not None)


def has_edits(node: Node) -> bool:
    """Whether the next run would take edits over from this result."""
    if node.GetAttribute(_DELIVERED) is None or not references.fits(node, results.scan_of(node)):
        return False
    return bool(references.record(node).get("holds_edits")) or results.is_edited(node)


def edits_of(node: Node | None, strokes: np.ndarray | None) -> np.ndarray | None:
    """Return the edits for the next run, on the scan's grid, or None if there are none."""
    if node is None or not has_edits(node):
        return None
    labels = results.labels_of(node)
    packed = np.empty_like(labels)
    view = _upright(packed, node)
    stored = zlib.decompress(b64decode(node.GetAttribute(_DELIVERED)))
    view[...] = np.frombuffer(stored, np.uint8).reshape(view.shape)
    return edits_since(packed, labels, strokes)


def drop_edits(node: Node) -> None:
    """Make the next run take no edits over from this result. The segments stay as they are."""
    node.RemoveAttribute(_DELIVERED)


def show_changes(node: Node, earlier: Node) -> dict[str, float]:
    """Outline where a rerun's result differs from the earlier one. Returns each kind of change in mm³."""
    volume = results.scan_of(node)
    changes = changes_between(results.labels_of(earlier), results.labels_of(node))
    hide_changes(volume)
    if changes is None:
        return {}
    shown = references.add_node(volume, "vtkMRMLSegmentationNode", CHANGES, "changes")
    segments.fill(shown, volume, changes, _CHANGE_SEGMENTS)
    references.update_record(shown, fingerprint=segments.fingerprint(shown))
    volumes = np.bincount(changes[changes > 0], minlength=len(CHANGE_KINDS) + 1) * voxel_mm3(volume)
    return {kind: float(volumes[value]) for value, kind in CHANGE_KINDS.items()}


def hide_changes(volume: Node) -> None:
    for node in references.nodes_of(volume, CHANGES):
        if not results.is_edited(node):
            references.remove(node)


def _upright(array: np.ndarray, node: Node) -> np.ndarray:
    """Return a view whose voxel order survives saving. Slicer may reverse a scan's slices on loading it."""
    grid = Grid(array.shape, ijk_to_ras(results.scan_of(node))[:, [2, 1, 0, 3]])
    return Volume(array, grid).upright().array
