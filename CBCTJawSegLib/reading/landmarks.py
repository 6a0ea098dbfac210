"""Landmark files: Slicer's ``.mrk.json`` and ``.fcsv``, a typed table, or JSON of labels and positions."""

import json
import logging
from collections.abc import Iterator
from os import PathLike
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.formats.markups import describe, from_description
from ..core.landmark_types import CEPHALOMETRIC, DEFINITIONS, Landmarks
from .files import reading
from .landmark_checks import as_point
from .landmark_coordinates import Coordinates, is_convention_key
from .landmark_names import known_label, mistyped_label, other_point, with_tissue
from .landmark_tables import Entry, read_table

# A point in preview has a position: Slicer shows it, and ALI_CBCT's own scripts write all their points so.
_IS_PLACED = {"defined": True, "preview": True, "undefined": False, "missing": False}
_MOST_LISTED = 8
_LARGEST_BYTES = 20_000_000


def read_landmarks(path: str | PathLike[str], *, cephalometric: bool = False) -> Landmarks:
    """The landmarks in a file, in LPS millimetres. Points under other labels are left out.

    Points are "edited", or "skipped" when they have no position. Only in a ``.mrk.json`` of ours does a point
    keep its status, and only while it stands where it was found. Whether the set is plausible is for
    :func:`.landmark_checks.check_landmarks`, so that a faulty one can be loaded and mended.

    ``cephalometric`` gives those 11 points too, from a JSON file. They do not steer a segmentation.
    """
    with reading(path, "landmark file") as file:
        if file.stat().st_size > _LARGEST_BYTES:
            raise InputError("The landmark file is too large to be one (over 20 MB).")
        data = file.read_bytes()
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise InputError("The landmark file is not text. Save it as .csv, .fcsv or .mrk.json.")
    is_json = file.suffix.lower() == ".json" or text.lstrip().startswith("{")
    entries = _json_entries(text) if is_json else read_table(text, slicer=file.suffix.lower() == ".fcsv")
    return _matched(entries, cephalometric and is_json)


def _matched(entries: list[Entry], cephalometric: bool) -> Landmarks:
    """No unknown label is shown: Slicer names an unlabelled point after its list, and so the patient."""
    found: Landmarks = {}
    others = []
    for entry in entries:
        label = entry.label if cephalometric and entry.label in CEPHALOMETRIC else known_label(entry.label)
        if label is None:
            if not _is_as_we_found_it(entry):
                others.append(entry)
            continue
        position = None if entry.position_mm is None else as_point(label, entry.position_mm)
        landmark = from_description(entry.description, position)
        if position == (0, 0, 0) and landmark.status == "edited" and entry.description != describe(landmark):
            raise InputError(
                f"{entry.where} has {label} at 0, 0, 0, which tools write for a point that was never placed. "
                "Leave its position empty or, if it does lie there, write 0.001 for one coordinate."
            )
        earlier = found.get(label)
        # An unset point gives way to a placed one: people add a point rather than set the listed one.
        if earlier is None or earlier.position_mm is None:
            found[label] = landmark
        elif position not in (None, earlier.position_mm):
            raise InputError(
                f"The landmark file has {label} twice, in different places. Keep the one on bone."
            )
    for other in others:
        if (meant := mistyped_label(other.label)) and meant not in found:
            raise InputError(f"{other.where} has an unknown label. Did you mean {meant}?")
    if not found:
        raise InputError(f"The landmark file has no point under any of the labels {', '.join(DEFINITIONS)}.")
    if others:
        shown = [other_point(other.label) or other.where.lower() for other in others[:_MOST_LISTED]]
        logging.getLogger(__name__).warning(
            "Left out %d point(s) that are not among the 15 landmarks: %s.", len(others), ", ".join(shown)
        )
    return found


def _is_as_we_found_it(entry: Entry) -> bool:
    """Whether it is a cephalometric point that nobody has touched, so that leaving it out loses nothing."""
    if entry.label not in CEPHALOMETRIC or not entry.description:
        return False
    position = None if entry.position_mm is None else as_point(entry.label, entry.position_mm)
    return from_description(entry.description, position).status not in ("edited", "skipped")


def _json_entries(text: str) -> list[Entry]:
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
        return [_entry(n, label, position, factors) for n, (label, position) in enumerate(points.items(), 1)]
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
    """All the text in a value. Of a coded unit, as in ["um", "UCUM", "micrometer"], the code."""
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


def _entry(number: int, label: str, position: Any, factors: np.ndarray, description: str = "") -> Entry:
    if position is not None and (ours := label if label in CEPHALOMETRIC else known_label(label)):
        position = factors * as_point(ours, position)
    return Entry(f"Point {number} of the landmark file", label, position, description)


def _control_points(markup: dict[str, Any], content: dict[str, Any]) -> Iterator[Entry]:
    """The defaults are those of Slicer's markups schema."""
    factors = _to_lps_mm(
        [field for field in [*content.items(), *markup.items()] if is_convention_key(field[0])]
    )
    points = markup.get("controlPoints", [])
    relabelled = _relabelled(points)
    for number, point in enumerate(points, 1):
        description = "" if point in relabelled else str(point.get("description", ""))
        label = with_tissue(str(point.get("label", "")), [description])
        yield _entry(number, label, _position(point, description), factors, description)


def _position(point: dict[str, Any], description: str) -> Any:
    """An unset point may keep its old coordinates. Ours have none, so a script must have filled them in."""
    if (is_placed := _IS_PLACED.get(point.get("positionStatus", "defined").lower())) is None:
        raise InputError(f"A positionStatus in the landmark file is none of {', '.join(_IS_PLACED)}.")
    position = point.get("position")
    by_script = description.startswith(("absent;", "skipped;")) and "orientation" not in point and position
    return position if by_script or is_placed else None


def _relabelled(points: list[dict[str, Any]]) -> list[dict[str, Any]]:
    """The points whose label a person has changed. We number them in the order of the definitions."""
    ours = [p for p in points if str(p.get("id")).isdecimal() and known_label(str(p.get("label")))]
    ours.sort(key=lambda point: int(point["id"]))
    ranks = [list(DEFINITIONS).index(known_label(str(point["label"])) or "") for point in ours]
    return [point for point, rank, usual in zip(ours, ranks, sorted(ranks), strict=True) if rank != usual]
