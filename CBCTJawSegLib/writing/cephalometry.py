"""Writes measurements and reference planes."""

from os import PathLike
from typing import Any

import numpy as np

from ..anatomy.cephalometry.measurements import Measurements
from ..anatomy.cephalometry.planes import PLANE_MM, plane_poses
from ..core.result import Result
from .landmarks import write_markups
from .tables import write_rows

MEASUREMENTS = "measurements.csv"
"""The name of the table of measurements in a result folder."""


def describe_measurements(measurements: Measurements) -> dict[str, Any]:
    """Returns the measurements as plain values for a JSON file."""
    return {
        key: {"value": m.value and round(m.value, 3), "doubtful": list(m.doubtful), "note": m.note}
        for key, m in measurements.items()
    }


def write_measurements(measurements: Measurements, path: str | PathLike[str]) -> None:
    """Writes a CSV table with a row for each measurement. A value that could not be measured is empty."""
    rows: list[tuple[object, ...]] = [("measurement", "name", "value", "unit", "doubtful_points", "note")]
    for key, m in measurements.items():
        rows.append((key, m.name, m.value and round(m.value, 2), m.unit, " ".join(m.doubtful), m.note))
    write_rows(rows, path)


def write_planes(result: Result, path: str | PathLike[str]) -> None:
    """Writes the reference planes as Slicer markups, in LPS millimetres."""
    write_markups(
        [_plane_markup(name, pose) for name, pose in plane_poses(result.landmarks, result).items()], path
    )


def _plane_markup(name: str, pose: np.ndarray) -> dict[str, Any]:
    centre = pose[:3, 3].tolist()
    return {
        "type": "Plane",
        "name": f"{name.title()} plane",
        "coordinateSystem": "LPS",
        "coordinateUnits": "mm",
        "locked": True,
        "planeType": "pointNormal",
        "sizeMode": "absolute",
        "center": centre,
        "normal": pose[:3, 2].tolist(),
        "baseToNode": pose.ravel().tolist(),
        "orientation": pose[:3, :3].ravel().tolist(),
        "size": [PLANE_MM, PLANE_MM, 0.0],
        "planeBounds": [-PLANE_MM / 2, PLANE_MM / 2] * 2,
        "controlPoints": [{"id": "1", "label": name, "position": centre, "positionStatus": "defined"}],
    }
