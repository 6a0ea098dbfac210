"""The landmarks, in the spelling of the ALI-CBCT extension. Sides are the patient's."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Literal

Point = tuple[float, float, float]
Status = Literal["automatic", "doubtful", "absent", "edited", "skipped"]
DOUBTFUL_CONFIDENCE = 0.4
BY_HAND = ("edited", "skipped")
"""The statuses that only the user gives."""


@dataclass(frozen=True)
class Definition:
    """The anatomical definition of a landmark. ``jaw`` is the bone that it moves with."""

    name: str
    where: str
    jaw: Literal["upper", "lower"]
    on_tooth: bool = False


_CUSP = "Tip of the front cheek-side (mesiobuccal) cusp of tooth {}"
DEFINITIONS = {
    "N": Definition("Nasion", "Midline point of the suture between the frontal and nasal bones", "upper"),
    "ROr": Definition("Right orbitale", "Lowest point of the rim of the right eye socket", "upper"),
    "LOr": Definition("Left orbitale", "Lowest point of the rim of the left eye socket", "upper"),
    "PNS": Definition("Posterior nasal spine", "Rear tip of the hard palate", "upper"),
    "RGo": Definition("Right gonion", "Middle of the curve of the mandible's right angle", "lower"),
    "LGo": Definition("Left gonion", "Middle of the curve of the mandible's left angle", "lower"),
    "Me": Definition("Menton", "Lowest midline point of the bony chin", "lower"),
    "UR1O": Definition("Upper right incisor, edge", "Middle of the biting edge of tooth 11", "upper", True),
    "LR1O": Definition("Lower right incisor, edge", "Middle of the biting edge of tooth 41", "lower", True),
    "UR1R": Definition("Upper right incisor, root", "Root tip of tooth 11", "upper", True),
    "LR1R": Definition("Lower right incisor, root", "Root tip of tooth 41", "lower", True),
    "UR6MB": Definition("Upper right first molar", _CUSP.format(16), "upper", True),
    "UL6MB": Definition("Upper left first molar", _CUSP.format(26), "upper", True),
    "LR6MB": Definition("Lower right first molar", _CUSP.format(46), "lower", True),
    "LL6MB": Definition("Lower left first molar", _CUSP.format(36), "lower", True),
}
"""The 15 landmarks that guide the registration, in the order in which the head model stores them."""

CEPHALOMETRIC = {
    "S": Definition("Sella", "Centre of the pituitary fossa", "upper"),
    "Ba": Definition("Basion", "Lowest rear point of the front rim of the foramen magnum", "upper"),
    "RPo": Definition("Right porion", "Highest point of the opening of the right bony ear canal", "upper"),
    "LPo": Definition("Left porion", "Highest point of the opening of the left bony ear canal", "upper"),
    "ANS": Definition("Anterior nasal spine", "Tip of the spine below the opening of the nose", "upper"),
    "A": Definition("Point A", "Deepest midline point of the hollow below the nasal spine", "upper"),
    "B": Definition("Point B", "Deepest midline point of the hollow above the chin", "lower"),
    "Pog": Definition("Pogonion", "Foremost midline point of the bony chin", "lower"),
    "Gn": Definition("Gnathion", "Midline point of the chin that is furthest forward and down", "lower"),
    "RCo": Definition("Right condylion", "Highest point of the right condyle", "lower"),
    "LCo": Definition("Left condylion", "Highest point of the left condyle", "lower"),
}
"""The 11 landmarks that are found afterwards, on the segmented bones. Only the measurements use them."""

ALL_DEFINITIONS = DEFINITIONS | CEPHALOMETRIC


@dataclass(frozen=True)
class Landmark:
    """One landmark of one scan.

    ``position_mm`` is in LPS millimetres, and is None when the status is "absent" (outside the field, or
    on a missing tooth; ``note`` says which) or "skipped" (by the user). "edited" means that the user gave it.
    """

    position_mm: Point | None
    status: Status = "edited"
    confidence: float = 1.0
    note: str = ""


Landmarks = dict[str, Landmark]
"""Landmarks by label, such as "Me"."""

LandmarksLike = Mapping[str, Landmark | Sequence[float] | None]
"""Landmarks as a caller may give them. A bare LPS position counts as edited, and None as skipped."""


def as_point(coordinates: Iterable[float], digits: int) -> Point:
    x, y, z = (round(float(mm), digits) for mm in coordinates)
    return x, y, z


def doubted(mark: Landmark, why: str) -> Landmark:
    """Return an automatic landmark as a doubtful one. Any other stays as it is."""
    if mark.status != "automatic":
        return mark
    return Landmark(mark.position_mm, "doubtful", min(mark.confidence, DOUBTFUL_CONFIDENCE), why)


def placed_by_hand(landmarks: Landmarks) -> Landmarks:
    """Return the landmarks that the user has moved, placed or unset."""
    return {label: mark for label, mark in landmarks.items() if mark.status in BY_HAND}
