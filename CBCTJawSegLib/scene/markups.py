"""A scan's 15 landmarks as a Slicer point list.

Each point's description says where it was found, as in the landmark files. A point that is elsewhere now has
been edited, however that was done, so no observer has to be watching when it happens.
"""

from dataclasses import astuple, replace
from os import PathLike
from pathlib import Path
from typing import get_args

import numpy as np

from ..core.errors import InputError
from ..core.formats.markups import describe, from_description
from ..core.landmark_types import BY_HAND, DEFINITIONS, Landmark, Landmarks, LandmarksLike, Status
from ..core.system.backups import keeping_edits
from ..reading.landmark_checks import as_landmarks
from ..reading.landmark_names import known_label
from ..reading.landmarks import read_landmarks
from ..writing.landmarks import write_landmarks
from . import references
from .volumes import RAS_TO_LPS, Node, ijk_to_ras, moved_landmark, moved_point, node_to_lps, voxels_of

ROLE = "Landmarks"
NOT_FOUND_YET = Landmark(None, "absent", 0.0)
_GLYPH_PERCENT = 2.0
"""A point's size, as a percentage of the view. Slicer's default of 3 hides the tooth that it lies on."""
_COLOUR = (1.0, 0.25, 0.55)
"""The colour of the points, which differs from that of every structure."""

GivenLandmarks = Node | LandmarksLike | str | PathLike[str] | None


def add_point_list(volume: Node, role: str, name: str, colour: tuple[float, float, float]) -> Node:
    """Add an empty list. It is locked, or a drag that is meant to turn the skull could move a point."""
    node = references.add_node(volume, "vtkMRMLMarkupsFiducialNode", role, name)
    node.SetLocked(True)
    node.GetDisplayNode().SetGlyphScale(_GLYPH_PERCENT)
    node.GetDisplayNode().SetSelectedColor(colour)
    return node


def offer_for_dragging(node: Node, label: str | None) -> None:
    """Let the mouse move the point with this label and no other, or none at all."""
    node.SetLocked(label is None)
    for index in range(node.GetNumberOfControlPoints()):
        is_locked = label not in (None, node.GetNthControlPointLabel(index))
        if node.GetNthControlPointLocked(index) != is_locked:
            node.SetNthControlPointLocked(index, is_locked)


def show_alone(node: Node, label: str | None) -> None:
    """Show only the point with this label, or else all. All together would hide the skull, so not in 3D."""
    node.GetDisplayNode().SetVisibility3D(label is not None)
    for index in range(node.GetNumberOfControlPoints()):
        is_shown = label in (None, node.GetNthControlPointLabel(index))
        if node.GetNthControlPointVisibility(index) != is_shown:
            node.SetNthControlPointVisibility(index, is_shown)


def landmarks_node(volume: Node) -> Node:
    """The scan's point list, with all 15 labels. It is made on first use."""
    node = references.current(volume, ROLE)
    if node is None:
        node = add_point_list(volume, ROLE, "landmarks", _COLOUR)
    for label in DEFINITIONS:
        if node.GetControlPointIndexByLabel(label) < 0:
            node.SetFixedNumberOfControlPoints(False)
            node.AddControlPoint([0.0, 0.0, 0.0], label)
            reset(node, label)
    node.SetFixedNumberOfControlPoints(True)
    return node


def landmark_of(node: Node | None, label: str) -> Landmark:
    """The landmark as it is now, in the LPS coordinates of the node itself."""
    index = -1 if node is None else node.GetControlPointIndexByLabel(label)
    return NOT_FOUND_YET if index < 0 else _point(node, index)


def edited_labels(node: Node | None) -> list[str]:
    return [label for label in DEFINITIONS if landmark_of(node, label).status in BY_HAND]


def world_position(node: Node | None, label: str) -> list[float] | None:
    if node is None or landmark_of(node, label).position_mm is None:
        return None
    position = [0.0, 0.0, 0.0]
    node.GetNthControlPointPositionWorld(node.GetControlPointIndexByLabel(label), position)
    return position


def landmarks_for(volume: Node, given: GivenLandmarks = None) -> Landmarks:
    """Return the given landmarks in the library's coordinates. By default they are the scan's own
    point list.
    """
    node = references.current(volume, ROLE) if given is None else given
    if node is None:
        return {}
    if isinstance(node, str | PathLike):
        return read_landmarks(node)
    if not hasattr(node, "GetNumberOfControlPoints"):
        return as_landmarks(node)
    if not references.fits(node, volume):
        if given is None and not edited_labels(node):
            return {}
        raise InputError(
            "These landmarks were placed on another scan, or on this one before it was moved or changed. "
            "Reset them; or, if they are right, save them and load them again."
        )
    return _read_list(node, volume)


def show_found(volume: Node, found: Landmarks, to_lps: np.ndarray) -> Node:
    """Put detected landmarks in the scan's point list. What a person has edited or skipped stays."""
    node = landmarks_node(volume)
    if not references.fits(node, volume) and not edited_labels(node):
        reset_all(volume)
    to_node = RAS_TO_LPS @ np.linalg.inv(to_lps)
    automatic = {
        label: moved_landmark(to_node, mark) for label, mark in found.items() if mark.status not in BY_HAND
    }
    kept = edited_labels(node)
    known = references.record(node).get("found", {})
    references.update_record(node, found=known | {label: astuple(mark) for label, mark in automatic.items()})
    for label in automatic.keys() - kept:
        reset(node, label)
    return node


def set_point(node: Node, label: str, landmark: Landmark) -> None:
    """Set a point from a landmark in the LPS coordinates of the node itself."""
    index = node.GetControlPointIndexByLabel(label)
    node.SetNthControlPointDescription(index, describe(landmark))
    if landmark.position_mm is not None:
        node.SetNthControlPointPosition(index, *moved_point(RAS_TO_LPS, landmark.position_mm))
    elif landmark.status == "skipped":
        node.SetNthControlPointPositionMissing(index)
    else:
        node.UnsetNthControlPointPosition(index)


def skip(node: Node, label: str) -> None:
    set_point(node, label, Landmark(None, "skipped"))


def reset(node: Node, label: str) -> None:
    """Put a point back where it was found automatically, or unplace it if it has not been looked for."""
    found = references.record(node).get("found", {}).get(label)
    set_point(node, label, Landmark(*found) if found else NOT_FOUND_YET)


def reset_all(volume: Node) -> None:
    node = landmarks_node(volume)
    if not references.fits(node, volume):
        references.attach(node, volume, ROLE)
        references.update_record(node, found={})
    for label in DEFINITIONS:
        reset(node, label)


def load(volume: Node, path: str | PathLike[str]) -> None:
    """Replace the scan's landmarks with those of a file."""
    landmarks = read_landmarks(path)
    to_lps = node_to_lps(volume)
    to_index = np.linalg.inv(to_lps @ ijk_to_ras(volume))
    indices = np.array(
        [moved_point(to_index, mark.position_mm) for mark in landmarks.values() if mark.position_mm]
    )
    if len(indices) and not ((indices > -1) & (indices < voxels_of(volume).shape[::-1])).all(axis=1).any():
        raise InputError("None of these landmarks lies inside this scan. Are they of another one?")
    reset_all(volume)
    node = show_found(volume, landmarks, to_lps)
    for label, mark in landmarks.items():
        if mark.status in BY_HAND:
            set_point(node, label, moved_landmark(RAS_TO_LPS @ np.linalg.inv(to_lps), mark))


def save(volume: Node, path: str | PathLike[str]) -> None:
    with keeping_edits(Path(path)) as file:
        write_landmarks(_read_list(landmarks_node(volume), volume), file)


def _read_list(node: Node, volume: Node) -> Landmarks:
    """Read any point list by its labels and world positions, into the library's coordinates for this scan."""
    to_lps = node_to_lps(volume)
    landmarks = {}
    for index in range(node.GetNumberOfControlPoints()):
        label = known_label(node.GetNthControlPointLabel(index))
        mark = _point(node, index)
        if label is None:
            continue
        if label in landmarks:
            raise InputError(f"Two points are labelled {label}.")
        if mark.position_mm is not None:
            world = [0.0, 0.0, 0.0]
            local = [0.0, 0.0, 0.0]
            node.GetNthControlPointPositionWorld(index, world)
            volume.TransformPointFromWorld(world, local)
            mark = replace(mark, position_mm=moved_point(to_lps, local))
        landmarks[label] = mark
    if node.GetNumberOfControlPoints() and not landmarks:
        raise InputError(f"No point has the label of a landmark. Known: {', '.join(DEFINITIONS)}.")
    return landmarks


def _point(node: Node, index: int) -> Landmark:
    # Unset and skipped points still return their old coordinates, so the status comes first.
    status = node.GetNthControlPointPositionStatus(index)
    description = node.GetNthControlPointDescription(index)
    if status == node.PositionDefined:
        return from_description(
            description, moved_point(RAS_TO_LPS, node.GetNthControlPointPositionVector(index))
        )
    if status == node.PositionMissing:
        return Landmark(None, "skipped")
    return from_description(description, None) if description.startswith(get_args(Status)) else NOT_FOUND_YET
