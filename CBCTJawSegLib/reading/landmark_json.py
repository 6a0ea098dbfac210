"""Landmarks in JSON: a Slicer markups file, or a plain object of labels and positions."""

import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.landmark_types import CEPHALOMETRIC, DEFINITIONS
from .landmark_checks import as_point
from .landmark_coordinates import Coordinates, is_convention_key
from .landmark_names import known_label, with_tissue
from .landmark_tables import FilePoint

# A point in preview has a position: Slicer shows it, and ALI_CBCT's own scripts write all their points so.
_IS_PLACED = {"defined": True, "preview": True, "undefined": False, "missing": False}


def read_json(text: str) -> list[FilePoint]:
    """Returns the points in a markups file, or in an object that maps labels to positions."""
    try:
        content = json.loads(text, object_pairs_hook=_without_repeats)
    except (json.JSONDecodeError, RecursionError) as error:
        raise InputError(f"The landmark file is not valid JSON: {error}.") from error
    try:
        if "markups" in content:
            return [entry for markup in content["markups"] for entry in _control_points(markup, content)]
        points = {
            k: v for k, v in content.items() if known_label(k) or not (_text(v) or is_convention_key(k))
        }
        factors = _to_lps_mm([(key, value) for key, value in content.items() if key not in points])
        return [
            _file_point(n, label, position, factors) for n, (label, position) in enumerate(points.items(), 1)
        ]
    except (AttributeError, TypeError, IndexError) as error:
        raise InputError("The landmark file is JSON, but not laid out as Slicer's markups are.") from error


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    merged = dict(pairs)
    for key, value in pairs:
        if merged[key] is not value and merged[key] != value:
            raise InputError(
                f"The landmark file has {known_label(key) or 'a key'} twice, with different values."
            )
    return merged


def _text(value: Any) -> str:
    """Returns all the text in a value.

    For a coded unit such as ["um", "UCUM", "micrometer"], that is the code.
    """
    if isinstance(value, dict):
        return " ".join(filter(None, map(_text, value.values())))
    first = value[0] if isinstance(value, list) and value else value
    return first if isinstance(first, str) else ""


def _to_lps_mm(fields: list[tuple[str, Any]]) -> np.ndarray:
    coordinates = Coordinates()
    for key, value in fields:
        what = f'The key "{key}"' if is_convention_key(key) else "A note"
        coordinates.keyed(key, _text(value) or json.dumps(value), f"{what} in the landmark file")
    return coordinates.to_lps_mm()


def _file_point(
    number: int, label: str, position: Any, factors: np.ndarray, description: str = ""
) -> FilePoint:
    if position is not None and (ours := label if label in CEPHALOMETRIC else known_label(label)):
        position = factors * as_point(ours, position)
    return FilePoint(f"Point {number} of the landmark file", label, position, description)


def _control_points(markup: dict[str, Any], content: dict[str, Any]) -> Iterator[FilePoint]:
    """Yields the points of one markup. Missing keys take the defaults of Slicer's markups schema."""
    factors = _to_lps_mm(
        [field for field in [*content.items(), *markup.items()] if is_convention_key(field[0])]
    )
    points = markup.get("controlPoints", [])
    relabelled = _relabelled(points)
    for number, point in enumerate(points, 1):
        description = "" if point in relabelled else str(point.get("description", ""))
        label = with_tissue(str(point.get("label", "")), [description])
        yield _file_point(number, label, _position(point, description), factors, description)


def _position(point: dict[str, Any], description: str) -> Any:
    """Returns a control point's position, or None if it is unset.

    Slicer may keep old coordinates on an unset point, and those are ignored. We write unset points without
    any. So if such a point has coordinates and Slicer has not saved it since, a script put them there, and
    they count.
    """
    if (is_placed := _IS_PLACED.get(point.get("positionStatus", "defined").lower())) is None:
        raise InputError(f"A positionStatus in the landmark file is none of {', '.join(_IS_PLACED)}.")
    position = point.get("position")
    by_script = description.startswith(("absent;", "skipped;")) and "orientation" not in point and position
    return position if by_script or is_placed else None


def _relabelled(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """Returns the points whose label the user has changed. Our IDs follow the order of the definitions."""
    ours = [p for p in points if str(p.get("id")).isdecimal() and known_label(str(p.get("label")))]
    ours.sort(key=lambda point: int(point["id"]))
    ranks = [list(DEFINITIONS).index(known_label(str(point["label"])) or "") for point in ours]
    return [point for point, rank, usual in zip(ours, ranks, sorted(ranks), strict=True) if rank != usual]
