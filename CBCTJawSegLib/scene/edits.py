"""Keeps a person's Segment Editor edits through a rerun, and outlines what the rerun has changed.

A result's node holds a compressed copy of its labels as the run delivered them, which is saved with the
scene. Whatever differs from that copy has been edited.
"""

import numpy as np

from ..case.packed import (
    CHANGE_KINDS,
    changes_between,
    edits_since,
    has_other_strokes,
    pack_delivered,
    unpacked_labels,
)
from ..core.structures import Structure
from . import copies, references, results, segments
from .strokes import ROLE as STROKES_ROLE
from .strokes import painted_strokes
from .volumes import Node, voxel_mm3

CHANGES = "Changes"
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
    copies.store_copy(node, pack_delivered(labels, edits, strokes))
    references.update_record(node, holds_edits=edits is not None)


def delivered_labels(node: Node) -> np.ndarray | None:
    """Return the labels as the run delivered them, or None if the node holds no copy of them."""
    return copies.stored_copy(node, convert=unpacked_labels)


def has_edits(node: Node) -> bool:
    """Whether the next run would take edits over from this result."""
    return copies.has_copy(node) and (
        bool(references.record(node).get("holds_edits")) or results.is_edited(node)
    )


def edits_of(node: Node | None, strokes: np.ndarray | None) -> np.ndarray | None:
    """Return the edits for the next run, on the scan's grid, or None if there are none."""
    if node is None or not has_edits(node) or (packed := copies.stored_copy(node)) is None:
        return None
    return edits_since(packed, results.labels_of(node), strokes)


def has_unused_strokes(node: Node) -> bool:
    """Whether the scan's strokes differ from those that went into this result."""
    volume = results.scan_of(node)
    if not references.nodes_of(volume, STROKES_ROLE) or (packed := copies.stored_copy(node)) is None:
        return False
    return has_other_strokes(packed, painted_strokes(volume, None))


def drop_edits(node: Node) -> None:
    """Make the next run take no edits over from this result. The segments stay as they are."""
    copies.drop_copy(node)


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
