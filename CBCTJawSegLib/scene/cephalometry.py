"""A scan's cephalometric points as a Slicer point list, and the measurements that rest on all its points."""

from dataclasses import astuple, replace

import numpy as np

from ..anatomy.cephalometry.condyles import condyle_volumes
from ..anatomy.cephalometry.measurements import CondyleVolume, Measurement, Measurements, measure_landmarks
from ..anatomy.cephalometry.planes import HeadFrame, head_frame
from ..anatomy.reliability import with_region_doubts
from ..case.point_gate import check_points
from ..core.errors import InputError
from ..core.landmark_types import BY_HAND, CEPHALOMETRIC, DEFINITIONS, Landmark, Landmarks, Point
from ..core.result import Result
from ..geometry import Volume
from . import cases, markups, references, results, segments
from .volumes import (
    RAS_TO_LPS,
    Node,
    moved_landmark,
    node_to_lps,
)

ROLE = "CephalometricPoints"
_GLYPH_PERCENT = 2.0
_COLOUR = (1.0, 0.88, 0.3)
"""The colour of the points, which sets them apart from the 15 landmarks that guide the segmentation."""


def points_of(volume: Node) -> Node | None:
    """The scan's list of cephalometric points, once it has been measured."""
    return references.current(volume, ROLE)


def landmarks_of(volume: Node) -> Landmarks:
    """All the scan's landmarks as they are now, in the library's coordinates."""
    references.follow_scan(volume)
    landmarks: Landmarks = {}
    to_lps = node_to_lps(volume) @ RAS_TO_LPS
    for role, labels in ((markups.ROLE, DEFINITIONS), (ROLE, CEPHALOMETRIC)):
        node = references.current(volume, role)
        if node is not None and references.fits(node, volume):
            marks = {label: markups.landmark_of(node, label) for label in labels}
            landmarks |= {
                n: moved_landmark(to_lps, m) for n, m in marks.items() if m != markups.NOT_FOUND_YET
            }
    return landmarks


def measured_result(segmentation: Node) -> Result:
    """Return the result behind a segmentation, with its label maps and all its landmarks as they are now.

    Raises:
        InputError: An edit of a map or of the points cannot be a correction.
    """
    result = cases.case_of(segmentation).result
    landmarks = _with_the_lists(result, results.scan_of(segmentation))
    check_points(landmarks, result.landmarks | _as_found(results.scan_of(segmentation)))
    return replace(result, landmarks=landmarks)


def _with_the_lists(result: Result, volume: Node) -> Landmarks:
    return with_region_doubts(
        result.landmarks | landmarks_of(volume), result.quality, Volume.view_of(result.labels)
    )


def _as_found(volume: Node) -> Landmarks:
    """Return the cephalometric points where they were found, before the user moved any."""
    node = points_of(volume)
    to_lps = node_to_lps(volume) @ RAS_TO_LPS
    found = references.record(node).get("found", {}) if node else {}
    return {label: moved_landmark(to_lps, Landmark(*mark)) for label, mark in found.items()}


def construction_inputs(volume: Node) -> tuple[Landmarks, Result | None]:
    """Return the scan's landmarks as they are now, and its result if it has one, for constructing planes."""
    case = cases.current_case(volume)
    return (_with_the_lists(case.result, volume), case.result) if case else (landmarks_of(volume), None)


def frame_of(volume: Node, name: str | None = None) -> HeadFrame:
    """Return the head frame of that name from the landmarks as they are now; by default, the best one."""
    landmarks, result = construction_inputs(volume)
    return head_frame(landmarks, name, result)


def has_misplaced_edits(volume: Node) -> bool:
    """Return whether the user placed points before the scan was moved or changed, so that they lie wrong."""
    node = points_of(volume)
    return node is not None and not references.fits(node, volume) and bool(_edited_labels(node))


def show_found(volume: Node, found: Landmarks, to_lps: np.ndarray, fingerprint: str) -> Node:
    """Put newly found points in the list, except where the user has edited them.

    ``fingerprint`` is that of the segmentation that they were found on.
    """
    references.follow_scan(volume)
    node = points_of(volume) or _add_points(volume)
    to_node = RAS_TO_LPS @ np.linalg.inv(to_lps)
    kept = _edited_labels(node)
    stored = {n: astuple(moved_landmark(to_node, found[n])) for n in CEPHALOMETRIC}
    references.attach(node, volume, ROLE)
    references.update_record(node, found=stored, found_on=fingerprint)
    for label in CEPHALOMETRIC:
        if node.GetControlPointIndexByLabel(label) < 0:
            node.SetFixedNumberOfControlPoints(False)
            node.AddControlPoint([0.0, 0.0, 0.0], label)
        if label not in kept:
            markups.reset(node, label)
    node.SetFixedNumberOfControlPoints(True)
    _mark_doubtful_landmarks(volume, found, to_lps)
    return node


def _mark_doubtful_landmarks(volume: Node, found: Landmarks, to_lps: np.ndarray) -> None:
    """Mark any of the 15 landmarks that measuring has put in doubt, such as the tip of an overlong root."""
    now = landmarks_of(volume)
    doubted = {
        label: found[label]
        for label in DEFINITIONS.keys() & found.keys() & now.keys()
        if (found[label].status, now[label].status) == ("doubtful", "automatic")
    }
    if doubted:
        markups.show_found(volume, doubted, to_lps)


def _add_points(volume: Node) -> Node:
    node = references.add_node(volume, "vtkMRMLMarkupsFiducialNode", ROLE, "cephalometric points")
    node.GetDisplayNode().SetGlyphScale(_GLYPH_PERCENT)
    node.GetDisplayNode().SetSelectedColor(_COLOUR)
    return node


def _edited_labels(node: Node) -> list[str]:
    return [label for label in CEPHALOMETRIC if markups.landmark_of(node, label).status in BY_HAND]


class LiveMeasurements:
    """Measures one state of a segmentation, quickly enough to follow a point as it is dragged."""

    def __init__(self, segmentation: Node) -> None:
        self._volume = results.scan_of(segmentation)
        self._fingerprint = segments.fingerprint(segmentation)
        self._result = cases.case_of(segmentation).result
        self._found = self._result.landmarks | _as_found(self._volume)
        self._condyles: CondyleVolume = condyle_volumes(Volume.view_of(self._result.labels))

    def measurements(self) -> Measurements:
        """While the points cannot be right, as when two are swapped, no value is given."""
        landmarks = _with_the_lists(self._result, self._volume)
        measured = measure_landmarks(landmarks, self._condyles, self._result)
        try:
            check_points(landmarks, self._found)
        except InputError as fault:
            return {
                key: Measurement(one.name, one.unit, None, note=str(fault)) for key, one in measured.items()
            }
        return measured

    @property
    def nudge_deg(self) -> Point:
        return self._result.anatomy.nudge_deg

    def is_outdated(self) -> bool:
        """Return whether the segmentation has been edited since the points were found."""
        points = points_of(self._volume)
        return points is None or references.record(points).get("found_on") != self._fingerprint
