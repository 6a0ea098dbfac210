"""Landmarks as a Slicer markups file (``.mrk.json``)."""

import json
from os import PathLike
from typing import Any

from ..core.formats.markups import describe
from ..core.landmark_types import ALL_DEFINITIONS, Landmark, Landmarks
from ..core.system.atomic import atomic_file

SCHEMA = (
    "https://raw.githubusercontent.com/slicer/slicer/master/Modules/Loadable/Markups/Resources/Schema/"
    "markups-schema-v1.0.3.json#"
)


def write_landmarks(landmarks: Landmarks, path: str | PathLike[str]) -> None:
    """Write a point list in LPS millimetres. Absent and skipped landmarks are listed without a position."""
    labels = [label for label in ALL_DEFINITIONS if label in landmarks]
    markup = {
        "type": "Fiducial",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "locked": False,
        "controlPoints": [_control_point(n, label, landmarks[label]) for n, label in enumerate(labels, 1)],
    }
    write_markups([markup], path)


def write_markups(markups: list[dict[str, Any]], path: str | PathLike[str]) -> None:
    """Writes point lists or planes, given in the terms of Slicer's schema, as one ``.mrk.json`` file."""
    with atomic_file(path) as partial:
        partial.write_text(json.dumps({"@schema": SCHEMA, "markups": markups}, indent=2) + "\n", "utf-8")


def _control_point(number: int, label: str, landmark: Landmark) -> dict[str, Any]:
    point: dict[str, Any] = {"id": str(number), "label": label, "description": describe(landmark)}
    # Slicer writes an empty text for a point without a position, and other extensions rely on the key.
    point["position"] = "" if landmark.position_mm is None else [float(mm) for mm in landmark.position_mm]
    point["positionStatus"] = "undefined" if landmark.position_mm is None else "defined"
    return point | {"locked": False, "visibility": True}
