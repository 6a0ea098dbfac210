"""Landmarks as a Slicer markups file (``.mrk.json``).

Slicer drops keys that it does not know but keeps each point's description, so that holds the point's status,
confidence and first position. :func:`describe` writes that text and :func:`from_description` reads it.
"""

import json
import math
import re
from os import PathLike
from typing import Any, cast

from ..landmarks.definitions import DEFINITIONS, Landmark, Landmarks, Point, Status
from .atomic import atomic_file

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)
MOVED_MM = 0.01
"""A point counts as moved when it is further than this from where it was found."""

_NUMBER = r"-?\d+(?:\.\d+)?"
_DESCRIPTION = re.compile(
    rf"(?P<status>automatic|doubtful|absent|edited|skipped); confidence (?P<confidence>{_NUMBER})"
    rf"(?:; found at LPS (?P<found>{_NUMBER} {_NUMBER} {_NUMBER}))?(?:; (?P<note>.*))?",
    re.DOTALL,
)


def describe(landmark: Landmark) -> str:
    """Such as "automatic; confidence 0.930; found at LPS 6.190 -29.540 -69.570", and then any note."""
    parts = [landmark.status, f"confidence {landmark.confidence:.3f}"]
    if landmark.status in ("automatic", "doubtful") and landmark.position_mm is not None:
        parts.append("found at LPS " + " ".join(f"{value:.3f}" for value in landmark.position_mm))
    if landmark.note:
        parts.append(landmark.note)
    return "; ".join(parts)


def from_description(description: str, position_mm: Point | None) -> Landmark:
    """The landmark for a point that is now at ``position_mm`` (LPS; None when it is unset).

    It keeps the described status unless a person has moved, placed or unset it since. A point without such a
    description is a person's own.
    """
    match = _DESCRIPTION.fullmatch(description.strip())
    if match is not None:
        if position_mm is None:
            untouched = match["status"] in ("absent", "skipped")
        elif match["found"]:
            untouched = math.dist(position_mm, [float(v) for v in match["found"].split()]) <= MOVED_MM
        else:
            untouched = match["status"] == "edited"
        if untouched:
            status = cast(Status, match["status"])
            return Landmark(position_mm, status, float(match["confidence"]), match["note"] or "")
    return Landmark(position_mm, "skipped" if position_mm is None else "edited")


def write_landmarks(landmarks: Landmarks, path: str | PathLike[str]) -> None:
    """Write a point list in LPS millimetres. Absent and skipped landmarks are listed without a position."""
    labels = [label for label in DEFINITIONS if label in landmarks]
    markup = {
        "type": "Fiducial",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "locked": False,
        "controlPoints": [_control_point(n, label, landmarks[label]) for n, label in enumerate(labels, 1)],
    }
    with atomic_file(path) as partial:
        partial.write_text(json.dumps({"@schema": SCHEMA, "markups": [markup]}, indent=2) + "\n", "utf-8")


def _control_point(number: int, label: str, landmark: Landmark) -> dict[str, Any]:
    point: dict[str, Any] = {"id": str(number), "label": label, "description": describe(landmark)}
    if landmark.position_mm is not None:
        point["position"] = [float(value) for value in landmark.position_mm]
    point["positionStatus"] = "undefined" if landmark.position_mm is None else "defined"
    return point | {"locked": False, "visibility": True}
