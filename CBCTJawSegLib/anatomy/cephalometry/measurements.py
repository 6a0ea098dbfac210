"""Cephalometric measurements from landmarks. docs/measurements.md has the definitions' sources."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ...core.landmark_types import Landmarks
from .planes import Construction, Undefined, direction

CondyleVolume = Callable[[np.ndarray, np.ndarray], float]
"""Takes condylion and the head's axes (rows: left, back, up), and gives mm³ or raises Undefined."""


@dataclass(frozen=True)
class Measurement:
    """One measurement of one case.

    Attributes:
        value: In ``unit``. None when it cannot be given; ``note`` then says why.
        doubtful: The doubtful landmarks that it rests on.
    """

    name: str
    unit: str
    value: float | None
    doubtful: tuple[str, ...] = ()
    note: str = ""

    @property
    def text(self) -> str:
        """Such as "82.1°" or "-1.4 mm"."""
        if self.value is None:
            return "not given"
        digits = 0 if self.unit == "mm³" else 1
        return f"{round(self.value, digits) + 0.0:.{digits}f}{'' if self.unit == '°' else ' '}{self.unit}"

    @property
    def remark(self) -> str:
        return f"doubtful: {', '.join(self.doubtful)}" if self.doubtful else self.note


Measurements = dict[str, Measurement]
"""By key, such as "SNA_deg"."""


def _turn_deg(drawing: Construction, start: np.ndarray, end: np.ndarray) -> float:
    """The angle in the lateral view. It is positive from forward to down, and from down to back."""
    left = drawing.leftward()
    start, end = (direction(way - (way @ left) * left) for way in (start, end))
    return float(np.degrees(np.arctan2(np.cross(start, end) @ left, start @ end)))


def _at_nasion(first: str, second: str, drawing: Construction) -> float:
    drawing.points(first, "N", second)
    return _turn_deg(drawing, drawing.way("N", first), drawing.way("N", second))


def _mandibular_line(drawing: Construction) -> np.ndarray:
    """Forward, from between the gonions to menton."""
    menton, right, left = drawing.points("Me", "RGo", "LGo")
    return menton - (right + left) / 2


def _mandibular_to_frankfort(drawing: Construction) -> float:
    line = _mandibular_line(drawing)
    up = drawing.frankfort().normal
    return _turn_deg(drawing, np.cross(drawing.leftward(), up) * np.linalg.norm(line), line)


def _mandibular_to_sn(drawing: Construction) -> float:
    return _turn_deg(drawing, drawing.way("S", "N"), _mandibular_line(drawing))


def _upper_incisor(drawing: Construction) -> float:
    return _turn_deg(drawing, drawing.way("UR1R", "UR1O"), drawing.way("N", "S"))


def _lower_incisor(drawing: Construction) -> float:
    return _turn_deg(drawing, -_mandibular_line(drawing), drawing.way("LR1R", "LR1O"))


def _interincisal(drawing: Construction) -> float:
    return _turn_deg(drawing, drawing.way("LR1O", "LR1R"), drawing.way("UR1O", "UR1R")) % 360


def _along_occlusal(start: str, end: str, drawing: Construction) -> float:
    """How far ``end`` is in front of ``start``."""
    way = drawing.way(start, end)
    forward = np.cross(drawing.leftward(), drawing.occlusal().normal)
    return float(way @ forward / np.linalg.norm(forward))


def _overbite(drawing: Construction) -> float:
    return float(drawing.way("UR1O", "LR1O") @ drawing.occlusal().normal)


def _cant(drawing: Construction) -> float:
    rise = direction(drawing.way("UR6MB", "UL6MB")) @ drawing.frankfort().normal
    return -float(np.degrees(np.arcsin(np.clip(rise, -1, 1))))


def _chin_deviation(drawing: Construction) -> float:
    return drawing.midsagittal().height_mm(drawing.middle("Me"))


def _length(start: str, end: str, drawing: Construction) -> float:
    return float(np.linalg.norm(drawing.way(start, end)))


def _condyle(label: str, volume: CondyleVolume | None, drawing: Construction) -> float:
    top = drawing.middle(label)
    up = drawing.frankfort().normal
    if volume is None:
        raise Undefined("lacks the segmentation")
    back = np.cross(up, drawing.leftward())
    back /= np.linalg.norm(back)
    return volume(top, np.array([np.cross(back, up), back, up]))


def measure_landmarks(landmarks: Landmarks, condyle_volume: CondyleVolume | None = None) -> Measurements:
    """Every measurement, always under the same keys and in the same order."""
    rules: dict[str, tuple[str, Callable[[Construction], float]]] = {
        "SNA_deg": ("SNA", partial(_at_nasion, "A", "S")),
        "SNB_deg": ("SNB", partial(_at_nasion, "B", "S")),
        "ANB_deg": ("ANB", partial(_at_nasion, "A", "B")),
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
        "body_length_right_mm": ("Body length, right", partial(_length, "RGo", "Me")),
        "body_length_left_mm": ("Body length, left", partial(_length, "LGo", "Me")),
        "condylar_volume_right_mm3": ("Condylar volume, right", partial(_condyle, "RCo", condyle_volume)),
        "condylar_volume_left_mm3": ("Condylar volume, left", partial(_condyle, "LCo", condyle_volume)),
    }
    measured = {}
    for key, (name, rule) in rules.items():
        drawing = Construction(landmarks)
        unit = {"deg": "°", "mm": "mm", "mm3": "mm³"}[key.split("_")[-1]]
        try:
            value = rule(drawing)
        except Undefined as cause:
            measured[key] = Measurement(name, unit, None, note=str(cause))
        else:
            doubtful = tuple(label for label in drawing.used if landmarks[label].status == "doubtful")
            measured[key] = Measurement(name, unit, value, doubtful)
    return measured
