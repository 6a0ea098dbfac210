"""Cephalometric measurements from landmarks. docs/measurements.md has the definitions' sources."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.landmark_types import Landmarks
from ...core.result import Result
from ..reliability import Caveats
from .planes import Construction, Undefined, direction

CondyleVolume = Callable[[np.ndarray, np.ndarray], float]
"""Takes condylion and the head's axes (rows: left, back, up), and gives mm³ or raises Undefined."""


@dataclass(frozen=True)
class Measurement:
    """One measurement of one case.

    Attributes:
        value: In ``unit``. None when it cannot be given; ``note`` then says why.
        doubtful: The doubtful landmarks and regions that it rests on. ``note`` then says what is wrong.
    """

    name: str
    unit: str
    value: float | None
    doubtful: tuple[str, ...] = ()
    note: str = ""

    @classmethod
    def with_caveats(cls, name: str, unit: str, value: float, caveats: Caveats) -> "Measurement":
        if caveats.withheld:
            return cls(name, unit, None, note="; ".join(caveats.withheld))
        return cls(name, unit, value, (name,) * bool(caveats.marked), "; ".join(caveats.marked))

    @property
    def text(self) -> str:
        """Such as "82.1°" or "-1.4 mm"."""
        if self.value is None:
            return "not given"
        digits = {"mm²": 0, "mm³": 0, "cm³": 2}.get(self.unit, 1)
        return f"{round(self.value, digits) + 0.0:.{digits}f}{'' if self.unit == '°' else ' '}{self.unit}"

    @property
    def brief(self) -> str:
        """The number alone, with a star if it is doubtful, or a dash if it is not given."""
        return "\N{EN DASH}" if self.value is None else f"{self.value:.1f}" + "*" * bool(self.doubtful)

    @property
    def remark(self) -> str:
        return f"doubtful: {self.note}" if self.doubtful and self.unit != "cm³" else self.note


Measurements = dict[str, Measurement]
"""By key, such as "SNA_deg"."""


def repeatability(key: str, value: float, voxel_mm: float) -> float:
    """How much a measurement can change when the same head is scanned again; see docs/benchmarks.md."""
    if key.endswith("_mm3"):
        return 0.08 * value
    if key in ("U1_SN_deg", "IMPA_deg", "interincisal_deg"):
        return max(2.5, 3 * voxel_mm)
    return 1.0 if key.endswith("_deg") else max(1.5, 1.25 * voxel_mm)


def _lateral_angle_deg(construction: Construction, start: np.ndarray, end: np.ndarray) -> float:
    """The angle in the lateral view. It is positive from forward to down, and from down to back."""
    left = construction.leftward()
    start, end = (direction(vector - (vector @ left) * left) for vector in (start, end))
    return float(np.degrees(np.arctan2(np.cross(start, end) @ left, start @ end)))


def _angle_at_nasion(first: str, second: str, construction: Construction) -> float:
    construction.points(first, "N", second)
    return _lateral_angle_deg(construction, construction.vector("N", first), construction.vector("N", second))


def _mandibular_line(construction: Construction) -> np.ndarray:
    """Return the vector from the midpoint of the gonions to menton."""
    menton, right, left = construction.points("Me", "RGo", "LGo")
    return menton - (right + left) / 2


def _mandibular_to_frankfort(construction: Construction) -> float:
    line = _mandibular_line(construction)
    up = construction.frankfort().normal
    return _lateral_angle_deg(
        construction, np.cross(construction.leftward(), up) * np.linalg.norm(line), line
    )


def _mandibular_to_sn(construction: Construction) -> float:
    return _lateral_angle_deg(construction, construction.vector("S", "N"), _mandibular_line(construction))


def _upper_incisor(construction: Construction) -> float:
    return _lateral_angle_deg(
        construction, construction.vector("UR1R", "UR1O"), construction.vector("N", "S")
    )


def _lower_incisor(construction: Construction) -> float:
    return _lateral_angle_deg(
        construction, -_mandibular_line(construction), construction.vector("LR1R", "LR1O")
    )


def _interincisal(construction: Construction) -> float:
    return (
        _lateral_angle_deg(
            construction, construction.vector("LR1O", "LR1R"), construction.vector("UR1O", "UR1R")
        )
        % 360
    )


def _along_occlusal(start: str, end: str, construction: Construction) -> float:
    """Return how far ``end`` is in front of ``start``, along the occlusal plane."""
    vector = construction.vector(start, end)
    forward = np.cross(construction.leftward(), construction.occlusal().normal)
    return float(vector @ forward / np.linalg.norm(forward))


def _overbite(construction: Construction) -> float:
    return float(construction.vector("UR1O", "LR1O") @ construction.occlusal().normal)


def _cant(construction: Construction) -> float:
    rise = direction(construction.vector("UR6MB", "UL6MB")) @ construction.frankfort().normal
    return -float(np.degrees(np.arcsin(np.clip(rise, -1, 1))))


def _chin_deviation(construction: Construction) -> float:
    return construction.midsagittal().height_mm(construction.middle("Me"))


def _length(start: str, end: str, construction: Construction) -> float:
    return float(np.linalg.norm(construction.vector(start, end)))


def _body_length(side: str, construction: Construction) -> float:
    length_mm = _length(f"{side[0]}Go", "Me", construction)
    construction.rests_on(f"{side} body")
    return length_mm


def _condyle(label: str, volume: CondyleVolume | None, construction: Construction) -> float:
    top = construction.middle(label)
    up = construction.frankfort().normal
    if volume is None:
        raise Undefined("lacks the segmentation")
    back = np.cross(up, construction.leftward())
    back /= np.linalg.norm(back)
    return volume(top, np.array([np.cross(back, up), back, up]))


def measure_landmarks(
    landmarks: Landmarks, condyle_volume: CondyleVolume | None = None, result: Result | None = None
) -> Measurements:
    """Every measurement, always under the same keys and in the same order."""
    rules: dict[str, tuple[str, Callable[[Construction], float]]] = {
        "SNA_deg": ("SNA", partial(_angle_at_nasion, "A", "S")),
        "SNB_deg": ("SNB", partial(_angle_at_nasion, "B", "S")),
        "ANB_deg": ("ANB", partial(_angle_at_nasion, "A", "B")),
        "Wits_mm": ("Wits (+ A in front)", partial(_along_occlusal, "B", "A")),
        "FMA_deg": ("Mandibular plane to Frankfort", _mandibular_to_frankfort),
        "SN_MP_deg": ("Mandibular plane to SN", _mandibular_to_sn),
        "U1_SN_deg": ("Upper incisor to SN", _upper_incisor),
        "IMPA_deg": ("Lower incisor to mandibular plane", _lower_incisor),
        "interincisal_deg": ("Interincisal angle", _interincisal),
        "overjet_mm": ("Overjet", partial(_along_occlusal, "LR1O", "UR1O")),
        "overbite_mm": ("Overbite", _overbite),
        "occlusal_cant_deg": ("Occlusal cant (+ left down)", _cant),
        "chin_deviation_mm": ("Chin deviation (+ to the left)", _chin_deviation),
        "ramus_height_right_mm": ("Ramus height, right", partial(_length, "RCo", "RGo")),
        "ramus_height_left_mm": ("Ramus height, left", partial(_length, "LCo", "LGo")),
        "body_length_right_mm": ("Body length, right", partial(_body_length, "Right")),
        "body_length_left_mm": ("Body length, left", partial(_body_length, "Left")),
        "condylar_volume_right_mm3": ("Condylar volume, right", partial(_condyle, "RCo", condyle_volume)),
        "condylar_volume_left_mm3": ("Condylar volume, left", partial(_condyle, "LCo", condyle_volume)),
    }
    measured = {}
    for key, (name, rule) in rules.items():
        construction = Construction(landmarks, result)
        unit = {"deg": "°", "mm": "mm", "mm3": "mm³"}[key.split("_")[-1]]
        try:
            value = rule(construction)
        except Undefined as cause:
            measured[key] = Measurement(name, unit, None, note=str(cause))
        else:
            note = "; ".join(dict.fromkeys(construction.doubts.values()))
            measured[key] = Measurement(name, unit, value, tuple(construction.doubts), note)
    return measured
