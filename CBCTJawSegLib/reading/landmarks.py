"""Reads a landmark file in any format that we know, and matches its labels with ours."""

import json
import logging
from os import PathLike

from ..core.errors import InputError
from ..core.formats.markups import describe, from_description
from ..core.landmark_types import BY_HAND, CEPHALOMETRIC, DEFINITIONS, Landmarks
from .files import reading
from .landmark_checks import as_point
from .landmark_json import read_json
from .landmark_names import known_label, mistyped_label, other_point
from .landmark_tables import FilePoint, read_table

_MOST_LISTED = 8
_LARGEST_BYTES = 20_000_000


def read_landmarks(path: str | PathLike[str], *, cephalometric: bool = False) -> Landmarks:
    """The landmarks in a file, in LPS millimetres. Points under other labels are left out.

    A point counts as "edited", or as "skipped" if it has no position. In a ``.mrk.json`` that we wrote, a
    point that has not been moved keeps its status. The set is not checked for plausibility, so that a faulty
    one can be loaded and corrected; :func:`.landmark_checks.check_landmarks` does that.

    With ``cephalometric``, the 11 cephalometric landmarks are read too.
    """
    with reading(path, "landmark file") as file:
        if file.stat().st_size > _LARGEST_BYTES:
            raise InputError("The landmark file is too large to be one (over 20 MB).")
        data = file.read_bytes()
    text = data.decode(json.detect_encoding(data), errors="replace")
    if "\0" in text:
        raise InputError("The landmark file is not text. Save it as .csv, .fcsv or .mrk.json.")
    is_json = file.suffix.lower() == ".json" or text.lstrip().startswith("{")
    entries = read_json(text) if is_json else read_table(text, slicer=file.suffix.lower() == ".fcsv")
    return _matched(entries, cephalometric)


def _matched(entries: list[FilePoint], cephalometric: bool) -> Landmarks:
    """Returns the points whose labels are ours, and warns of the others.

    An unknown label is never shown. Slicer names an unlabelled point after its list, which may be named after
    the patient.
    """
    found: Landmarks = {}
    others = []
    for entry in entries:
        label = entry.label if cephalometric and entry.label in CEPHALOMETRIC else known_label(entry.label)
        if label is None:
            if not _is_untouched_cephalometric(entry):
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
        # A placed point replaces an unset one, since users often add a point instead of placing the listed
        # one.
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


def _is_untouched_cephalometric(entry: FilePoint) -> bool:
    """Whether it is a cephalometric point that nobody has touched, so that leaving it out loses nothing."""
    if entry.label not in CEPHALOMETRIC or not entry.description:
        return False
    position = None if entry.position_mm is None else as_point(entry.label, entry.position_mm)
    return from_description(entry.description, position).status not in BY_HAND
