"""A scan's cephalometric points as a Slicer point list, and the measurements that rest on all its points."""

from dataclasses import astuple, replace
from functools import cached_property

import numpy as np

from ..anatomy.cephalometry.condyles import condyle_volumes
from ..anatomy.cephalometry.field import Field
from ..anatomy.cephalometry.measurements import CondyleVolume, Measurement, Measurements, measure_landmarks
from ..anatomy.cephalometry.planes import HeadFrame, head_frame
from ..anatomy.reliability import with_region_doubts
from ..anatomy.volumes import volume_figures
from ..case.point_gate import check_points
from ..core.errors import InputError
from ..core.landmark_types import BY_HAND, CEPHALOMETRIC, DEFINITIONS, Landmark, Landmarks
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

    Cephalometric points that were found before the last edit are left out, so that they are found again.

    Raises:
        InputError: An edit of a map or of the points cannot be a correction.
    """
    result = cases.case_of(segmentation).result
    landmarks = _with_the_lists(result, results.scan_of(segmentation))
    check_points(landmarks, result.landmarks | _as_found(results.scan_of(segmentation)))
    if is_outdated(segmentation):
        landmarks = {n: m for n, m in landmarks.items() if n not in CEPHALOMETRIC or m.status in BY_HAND}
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


def show_found(jaws: Node, found: Landmarks, to_lps: np.ndarray, fingerprint: str) -> None:
    """Store newly found points with their result, and put them in the list.

    ``fingerprint`` is that of the segmentation as it was when they were found.
    """
    to_node = RAS_TO_LPS @ np.linalg.inv(to_lps)
    stored = {n: astuple(moved_landmark(to_node, found[n])) for n in CEPHALOMETRIC}
    references.update_record(jaws, points={"found": stored, "found_on": fingerprint})
    volume = results.scan_of(jaws)
    if jaws is references.current(volume, results.ROLE):
        show_points_of(jaws)
        _mark_doubtful_landmarks(volume, found, to_lps)


def show_points_of(jaws: Node) -> None:
    """Put the points that were found on a result in the list, except where the user has edited them."""
    volume = results.scan_of(jaws)
    if (stored := references.record(jaws).get("points")) is None:
        return
    node = points_of(volume) or markups.add_point_list(volume, ROLE, "cephalometric points", _COLOUR)
    kept = _edited_labels(node)
    references.attach(node, volume, ROLE)
    references.update_record(node, **stored)
    for label in CEPHALOMETRIC:
        if node.GetControlPointIndexByLabel(label) < 0:
            node.SetFixedNumberOfControlPoints(False)
            node.AddControlPoint([0.0, 0.0, 0.0], label)
        if label not in kept:
            markups.reset(node, label)
    node.SetFixedNumberOfControlPoints(True)


def is_outdated(jaws: Node) -> bool:
    """Return whether the points in the list were not found on this segmentation as it is now."""
    return _found_on(results.scan_of(jaws)) != segments.fingerprint(jaws)


def _found_on(volume: Node) -> str | None:
    points = points_of(volume)
    return references.record(points).get("found_on") if points and references.fits(points, volume) else None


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


def _edited_labels(node: Node) -> list[str]:
    return [label for label in CEPHALOMETRIC if markups.landmark_of(node, label).status in BY_HAND]


class LiveMeasurements:
    """Measures one state of a segmentation, quickly enough to follow a point as it is dragged.

    Attributes:
        result: The result as it was edited when this was made.
    """

    def __init__(self, segmentation: Node) -> None:
        self._volume = results.scan_of(segmentation)
        self._fingerprint = segments.fingerprint(segmentation)
        self.result = cases.case_of(segmentation).result

    @cached_property
    def _condyles(self) -> CondyleVolume:
        return condyle_volumes(Volume.view_of(self.result.labels))

    @cached_property
    def volumes(self) -> Measurements:
        """The volumes of the jaws and of the air spaces, each with what must be said of it."""
        result = replace(self.result, extras={n: one for n, one in self.result.extras.items() if n == "air"})
        return volume_figures(result, result.volumes_mm3(), Field.of_result(result))

    def landmarks(self) -> Landmarks:
        return _with_the_lists(self.result, self._volume)

    def measurements(self) -> Measurements:
        """While the points cannot be right, as when two are swapped, no value is given."""
        landmarks = self.landmarks()
        measured = measure_landmarks(landmarks, self._condyles, self.result)
        try:
            check_points(landmarks, self.result.landmarks | _as_found(self._volume))
        except InputError as fault:
            return {
                key: Measurement(one.name, one.unit, None, note=str(fault)) for key, one in measured.items()
            }
        return measured

    def is_outdated(self) -> bool:
        """Return whether the segmentation has been edited since the points were found."""
        return _found_on(self._volume) != self._fingerprint
