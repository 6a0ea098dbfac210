"""Stores a landmark's status in a Slicer markups file, and reads it back.

Slicer drops keys that it does not know but keeps each point's description, so that holds the point's status,
confidence and first position. :func:`describe` writes that text and :func:`from_description` reads it.
"""

import math
import re
from typing import cast

from ..landmark_types import Landmark, Point, Status

MOVED_MM = 0.01
"""A point counts as moved when it is further than this from where it was found."""
_NUMBER = r"-?\d+(?:\.\d+)?"
_DESCRIPTION = re.compile(
    rf"(?P<status>automatic|doubtful|absent|edited|skipped); confidence (?P<confidence>{_NUMBER})"
    rf"(?:; found at LPS (?P<found>{_NUMBER} {_NUMBER} {_NUMBER}))?(?:; (?P<note>.*))?",
    re.DOTALL,
)


def describe(landmark: Landmark) -> str:
    """Returns the text for a point's description, which ends with the landmark's note if it has one.

    An example is "automatic; confidence 0.930; found at LPS 6.190 -29.540 -69.570".
    """
    parts = [landmark.status, f"confidence {landmark.confidence:.3f}"]
    if landmark.status in ("automatic", "doubtful") and landmark.position_mm is not None:
        parts.append("found at LPS " + " ".join(f"{value:.3f}" for value in landmark.position_mm))
    if landmark.note:
        parts.append(landmark.note)
    return "; ".join(parts)


def from_description(description: str, position_mm: Point | None) -> Landmark:
    """The landmark for a point that is now at ``position_mm`` (LPS; None when it is unset).

    It keeps the described status unless the user has moved, placed or unset it since. A point without such a
    description was placed by the user.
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
