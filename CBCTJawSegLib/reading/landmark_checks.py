"""Validates the landmarks that a caller gives: their form, and whether they could lie on a head."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from itertools import combinations, product
from typing import Any, get_args

import numpy as np
from scipy.spatial.transform import Rotation

from ..core.errors import InputError
from ..core.landmark_types import DEFINITIONS, Landmark, Landmarks, LandmarksLike, Point, Status
from ..core.numerics.rotations import fit_rotation
from .landmark_names import known_label, mistyped_label, other_point

_Points = dict[str, np.ndarray]

_SIDES = (("ROr", "LOr"), ("RGo", "LGo"), ("UR6MB", "UL6MB"), ("LR6MB", "LL6MB"))
_OPPOSED = (("UR1O", "LR1O"), ("UR1R", "LR1R"), ("UR6MB", "LR6MB"), ("UL6MB", "LL6MB"))
_SIDES_HINT = "Sides are the patient's own."

# A sketch of an upright adult in LPS millimetres. Only order and rough size are taken from it.
_SKETCH = {
    "N": (0, 8, 78),
    "ROr": (-33, 20, 50),
    "LOr": (33, 20, 50),
    "PNS": (0, 55, 26),
    "RGo": (-47, 78, -8),
    "LGo": (47, 78, -8),
    "Me": (0, 14, -40),
    "UR1O": (-4, 0, 0),
    "LR1O": (-3, 3, 0),
    "UR1R": (-3, 10, 22),
    "LR1R": (-2, 12, -19),
    "UR6MB": (-26, 30, 4),
    "UL6MB": (26, 30, 4),
    "LR6MB": (-23, 29, 4),
    "LL6MB": (23, 29, 4),
}
_HINGE = np.array([0, 88, 45])
_OPENINGS_DEGREES = (0, 15, 30, 45)
_TILTS = Rotation.from_rotvec(
    [turn for turn in product(range(-45, 46, 15), repeat=3) if np.linalg.norm(turn) <= 48], degrees=True
).as_matrix()
_SLACK_IN_A_JAW_MM = (8, 10, 8)
_SLACK_BETWEEN_JAWS_MM = (20, 30, 12)
_OVERJET_MM = 28
_OVERBITE_MM = 13


def as_landmarks(landmarks: LandmarksLike) -> Landmarks:
    """Returns the landmarks under our own labels.

    A bare LPS position counts as edited, and None as skipped.
    """
    if not isinstance(landmarks, Mapping):
        raise InputError('Landmarks must map labels to LPS positions, such as {"Me": (0, -60, -45)}.')
    found: Landmarks = {}
    for number, (name, value) in enumerate(landmarks.items(), 1):
        label = known_label(str(name))
        if label is None:
            meant = mistyped_label(str(name))
            hint = f"Did you mean {meant}?" if meant else f"Known: {', '.join(DEFINITIONS)}."
            shown = other_point(str(name)) or f"number {number} of those given"  # It may name the patient.
            raise InputError(f"Unknown landmark: {shown}. {hint}")
        if label in found:
            raise InputError(f"Landmark {label} is given twice.")
        found[label] = _landmark(label, value)
    return found


def _landmark(label: str, value: Any) -> Landmark:
    if value is None:
        return Landmark(None, "skipped")
    if not isinstance(value, Landmark):
        return Landmark(as_point(label, value))
    if value.status not in get_args(Status):
        raise InputError(f"Landmark {label} has the unknown status {value.status!r}.")
    if value.status in ("absent", "skipped"):
        return replace(value, position_mm=None)
    return replace(value, position_mm=as_point(label, value.position_mm))


def as_point(label: str, value: Any) -> Point:
    try:
        x, y, z = (float(number) for number in np.asarray_chkfinite(value, float))
    except (TypeError, ValueError) as error:
        raise InputError(f"The position of landmark {label} must be three finite numbers.") from error
    return x, y, z


def check_landmarks(landmarks: LandmarksLike) -> None:
    """Raises InputError if the edited landmarks cannot lie on one head, and names the likely mistake.

    Any subset may be given. Tilted heads, open mouths and deformed jaws pass. So does a head that lies on its
    side or upside down, if there are enough points to tell that from swapped labels.

    Automatic points may be just what the user is correcting. So they are used only to tell which way the head
    faces.
    """
    given = as_landmarks(landmarks)
    edited = _points(given, "edited")
    automatic = _points(given, "automatic")
    frames = [np.eye(3)] + ([_pose(automatic)] if len(automatic) >= 4 else [])

    def in_order(points: _Points) -> bool:
        return any(_in_order(points, frame) for frame in frames)

    for right, left in _SIDES:
        pair = {label: point for label, point in (automatic | edited).items() if label in (right, left)}
        if len(pair.keys() & edited.keys()) == 1 and not in_order(pair):
            raise InputError(f"Left and right look swapped: check {right} and {left}. {_SIDES_HINT}")

    wrong_distance = _wrong_distance(edited)
    if not wrong_distance and in_order(edited):
        return
    for message, corrected in _likely_mistakes(edited):
        if not _wrong_distance(corrected) and in_order(corrected):
            raise InputError(message)
    if wrong_distance:
        raise InputError(wrong_distance)
    if len(edited) < 4 or not _in_order(edited, _pose(edited)):
        raise InputError(
            f"The landmarks do not lie as they would on a head: check {', '.join(_suspects(edited))}, "
            "and whether left and right, or upper and lower, are swapped."
        )


def _points(landmarks: Landmarks, status: Status) -> _Points:
    return {label: np.array(mark.position_mm) for label, mark in landmarks.items() if mark.status == status}


def _sketch(labels: list[str], opening_degrees: float = 0) -> np.ndarray:
    points = np.array([_SKETCH[label] for label in labels], float)
    opened = Rotation.from_euler("x", opening_degrees, degrees=True).apply(points - _HINGE) + _HINGE
    return np.where(_is_lower(labels)[:, None], opened, points)


def _is_lower(labels: list[str]) -> np.ndarray:
    return np.array([DEFINITIONS[label].jaw == "lower" for label in labels])


def _pose(points: _Points) -> np.ndarray:
    """The rotation that best takes the sketch to the points."""
    return fit_rotation(_sketch(list(points)), np.array(list(points.values())))


def _in_order(points: _Points, frame: np.ndarray) -> bool:
    """Tells whether some head tilt and mouth opening put the points in the sketch's order on all axes."""
    if len(points) < 2:
        return True
    if _has_impossible_overbite(points):
        return False
    labels = list(points)
    lower = _is_lower(labels)
    upright = np.array(list(points.values())) @ frame @ _TILTS
    seen = upright[:, :, None] - upright[:, None]
    slack = np.where((lower[:, None] == lower)[..., None], _SLACK_IN_A_JAW_MM, _SLACK_BETWEEN_JAWS_MM)
    opposed = np.array([[(a, b) in _OPPOSED for b in labels] for a in labels])
    for opening in _OPENINGS_DEGREES:
        sketch = _sketch(labels, opening)
        expected = sketch[:, None] - sketch
        ordered = expected > 10
        ordered[..., 2] |= opposed
        in_order = (seen[:, ordered] >= (0.4 * expected - slack)[ordered]).all(axis=1)
        teeth_face = (np.abs(seen[:, opposed, :2] - expected[opposed, :2]) <= _OVERJET_MM).all(axis=(1, 2))
        if (in_order & teeth_face).any():
            return True
    return False


def _has_impossible_overbite(points: _Points) -> bool:
    """Whether an upper tooth is far below its opposite. This needs enough points to show where up is."""
    sketch = _sketch(list(points))
    if len(points) < 6 or np.linalg.svd(sketch - sketch.mean(0), compute_uv=False)[1] < 40:
        return False
    up = _pose(points)[:, 2]
    return any((points[b] - points[a]) @ up > _OVERBITE_MM for a, b in _OPPOSED if {a, b} <= points.keys())


def _wrong_distance(points: _Points) -> str:
    """A message about the pair whose distance is the furthest from possible; empty if all are possible."""
    worst = 0.0
    message = ""
    for a, b in combinations(points, 2):
        usual = np.linalg.norm(np.subtract(_SKETCH[a], _SKETCH[b]))
        if DEFINITIONS[a].jaw == DEFINITIONS[b].jaw:
            low = 0.4 * usual - 8
            high = 1.5 * usual + 20
        else:
            low = 0.4 * usual - 15
            high = 1.3 * usual + 95
        distance = float(np.linalg.norm(points[a] - points[b]))
        excess = max(low - distance, distance - high)
        if excess > worst:
            worst = excess
            message = (
                f"Landmarks {a} and {b} are {distance:.3g} mm apart, which no head allows (about {usual:.0f} "
                "mm is usual). Check both, and that positions are in millimetres."
            )
    return message


def _likely_mistakes(points: _Points) -> Iterator[tuple[str, _Points]]:
    """Yields a message for each common mistake, with the points as they would be without that mistake."""

    def exchanged(*pairs: tuple[str, str]) -> _Points:
        other = dict(pairs) | {b: a for a, b in pairs}
        return {other.get(label, label): point for label, point in points.items()}

    kinds = ((_SIDES, "Left and right", _SIDES_HINT), (_OPPOSED, "Upper and lower", ""))
    for fewest, (pairs, what, hint) in product((2, 1), kinds):  # Whole pairs first, then lone points too.
        involved = [pair for pair in pairs if len(points.keys() & set(pair)) >= fewest]
        for count in range(1, len(involved) + 1):
            for chosen in combinations(involved, count):
                names = ", ".join(label for pair in chosen for label in pair if label in points)
                yield f"{what} look swapped: check {names}. {hint}".strip(), exchanged(*chosen)
    yield (
        "The landmarks face backwards, with left and right swapped too: either RAS positions were taken "
        "for LPS (in a CSV, head the columns R, A, S), or the scan is stored back to front (--orientation).",
        {label: point * (-1, -1, 1) for label, point in points.items()},
    )
    for a, b in combinations(points, 2):
        what = "Upper and lower" if DEFINITIONS[a].jaw != DEFINITIONS[b].jaw else "Two landmarks"
        yield f"{what} look swapped: check {a} and {b}.", exchanged((a, b))


def _suspects(points: _Points) -> list[str]:
    """Returns each point whose removal puts the rest in order, or all the points if there is no such one."""
    rests = {label: {other: p for other, p in points.items() if other != label} for label in points}
    return [label for label, rest in rests.items() if _in_order(rest, np.eye(3))] or list(points)
