"""What a segmentation returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk

from ..geometry import apply, bounding_box
from .landmark_types import Landmarks, Point, as_point
from .parameters import Parameters
from .structures import EXTRAS, STRUCTURES, Structures


@dataclass(frozen=True)
class Doubt:
    """A place that the user should look at, in LPS millimetres."""

    position_mm: Point
    reason: str


@dataclass(frozen=True)
class Region:
    """The verdict on one part of the jaws. "absent" means that the scan does not hold it.

    ``figures`` says what becomes of the figures that rest on it. They are withheld if a piece is missing.
    ``is_cut`` if the scan holds only a part of it.
    """

    name: str
    status: Literal["fine", "check", "absent"]
    reason: str = ""
    figures: Literal["given", "marked", "withheld"] = "given"
    is_cut: bool = False

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Region":
        """Before format 3, only the reason told a mere caution from a fault."""
        region = cls(**stored)
        if "figures" in stored or region.status != "check" or region.reason.startswith("Metal"):
            return region
        return replace(region, figures="withheld" if "missing" in region.reason else "marked")

    @property
    def text(self) -> str:
        return _REGION_WORDS[self.status] + (f": {self.reason}" if self.reason else "")


_REGION_WORDS = {"fine": "fine", "check": "to be checked", "absent": "not in the scan"}


@dataclass(frozen=True)
class Quality:
    """The outcome of the automatic checks. ``concerns`` say in plain words why a verdict is "doubtful"."""

    verdict: Literal["good", "doubtful"]
    scores: dict[str, float] = field(default_factory=dict)
    concerns: tuple[str, ...] = ()
    doubts: tuple[Doubt, ...] = ()
    regions: tuple[Region, ...] = ()

    def warning(self) -> list[str]:
        """The lines that go with anything made from a doubtful result. A good one has none."""
        if self.verdict == "good":
            return []
        return ["The verdict on this result is doubtful:", *(f"  - {concern}" for concern in self.concerns)]

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Quality":
        """Rebuilds it from the output of :func:`dataclasses.asdict`, after a round trip through JSON."""
        return cls(
            stored["verdict"],
            {name: math.nan if score is None else score for name, score in stored["scores"].items()},
            tuple(stored["concerns"]),
            tuple(Doubt(tuple(doubt["position_mm"]), doubt["reason"]) for doubt in stored["doubts"]),
            tuple(map(Region.from_dict, stored.get("regions", ()))),
        )


@dataclass(frozen=True)
class Tooth:
    """One tooth or implant. ``value`` is its label in the map of teeth.

    Attributes:
        guess: True if another number is nearly as likely.
        canal_mm: For a lower tooth near a canal, the distance between the surfaces of the two.
        canal_seen: Whether the canal is seen there, rather than inferred.
        canal_at_mm: The middle of that gap.
        root_doubt: Why the root's surface is uncertain there, if it is.
        tip_mm: The edge or the highest cusp.
        axes: Unit vectors: along the arch toward the patient's left, outward, and from crown to root.
    """

    value: int
    centre_mm: Point
    guess: bool = False
    canal_mm: float | None = None
    canal_seen: bool | None = None
    canal_at_mm: Point | None = None
    root_doubt: str = ""
    tip_mm: Point | None = None
    axes: tuple[Point, Point, Point] | None = None

    def moved(self, matrix: np.ndarray) -> "Tooth":
        return replace(
            self,
            centre_mm=_moved_point(matrix, self.centre_mm),
            canal_mm=self.canal_mm and round(self.canal_mm * _scale_of(matrix), 6),
            canal_at_mm=self.canal_at_mm and _moved_point(matrix, self.canal_at_mm),
            tip_mm=self.tip_mm and _moved_point(matrix, self.tip_mm),
            axes=self.axes
            and (_turned(matrix, self.axes[0]), _turned(matrix, self.axes[1]), _turned(matrix, self.axes[2])),
        )

    @property
    def canal_doubts(self) -> tuple[str, ...]:
        """Why ``canal_mm`` must be marked, if it must."""
        doubts = ("the canal is only inferred there" * (self.canal_seen is False), self.root_doubt)
        return tuple(filter(None, doubts))


@dataclass(frozen=True)
class Canal:
    """A mandibular canal's centre line, from back to front. ``seen`` is false where it is only inferred."""

    side: str
    points_mm: tuple[Point, ...]
    seen: tuple[bool, ...]
    radius_mm: float

    def moved(self, matrix: np.ndarray) -> "Canal":
        points_mm = tuple(_moved_point(matrix, point) for point in self.points_mm)
        return replace(self, points_mm=points_mm, radius_mm=round(self.radius_mm * _scale_of(matrix), 6))

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Canal":
        return cls(**_with_tuples(stored))


@dataclass(frozen=True)
class Anatomy:
    """The findings that go with the further label maps. ``notes`` say what could not be found, and why.

    The pharynx's narrowest horizontal section is given by its area and its centre. ``midsagittal`` is a point
    and the leftward normal of the upper face's plane of symmetry, if the scan holds the upper face.
    ``nudge_deg`` is the pitch, roll and yaw by which the user has turned the head in its frame.
    ``is_air_faint`` if a grey window leaves the air spaces only roughly outlined.
    """

    teeth: tuple[Tooth, ...] = ()
    canals: tuple[Canal, ...] = ()
    narrowest_mm2: float | None = None
    narrowest_at_mm: Point | None = None
    notes: tuple[str, ...] = ()
    midsagittal: tuple[Point, Point] | None = None
    nudge_deg: Point = (0.0, 0.0, 0.0)
    is_air_faint: bool = False

    def moved(self, matrix: np.ndarray) -> "Anatomy":
        """Return the same findings in another space, given the 4 x 4 matrix to it."""
        plane = self.midsagittal
        return replace(
            self,
            teeth=tuple(tooth.moved(matrix) for tooth in self.teeth),
            canals=tuple(canal.moved(matrix) for canal in self.canals),
            narrowest_mm2=self.narrowest_mm2 and round(self.narrowest_mm2 * _scale_of(matrix) ** 2, 6),
            narrowest_at_mm=self.narrowest_at_mm and _moved_point(matrix, self.narrowest_at_mm),
            midsagittal=plane and (_moved_point(matrix, plane[0]), _turned(matrix, plane[1])),
        )

    @property
    def guesses(self) -> frozenset[int]:
        """The numbers of the teeth that are guesses."""
        return frozenset(tooth.value for tooth in self.teeth if tooth.guess)

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Anatomy":
        """Rebuilds it from the output of :func:`dataclasses.asdict`, after a round trip through JSON."""
        teeth = tuple(Tooth(**_with_tuples(one)) for one in stored.get("teeth", ()))
        canals = tuple(map(Canal.from_dict, stored.get("canals", ())))
        return replace(cls(**_with_tuples(stored)), teeth=teeth, canals=canals)


def _moved_point(matrix: np.ndarray, point_mm: Point) -> Point:
    return as_point(apply(matrix, point_mm), 6)


def _turned(matrix: np.ndarray, direction: Point) -> Point:
    return as_point(matrix[:3, :3] @ direction / _scale_of(matrix), 6)


def _scale_of(matrix: np.ndarray) -> float:
    return float(np.cbrt(abs(np.linalg.det(matrix))))


def _with_tuples(stored: Mapping[str, Any]) -> dict[str, Any]:
    """JSON has turned the tuples into lists."""

    def as_tuple(value: Any) -> Any:
        return tuple(map(as_tuple, value)) if isinstance(value, list) else value

    return {name: as_tuple(value) for name, value in stored.items()}


@dataclass(frozen=True, kw_only=True)
class Result:
    """A segmented scan.

    Attributes:
        labels: 8-bit, on the scan's own grid; the values are in :mod:`CBCTJawSegLib.core.structures`.
        landmarks: All 15, by label.
        probabilities: The patient-specific atlas for "maxilla" and "mandible": float32 images in the
            scan's physical space, on the coarser grid of the fusion.
        transforms: For "maxilla" and "mandible", a displacement field (float32 vector image, millimetres)
            that takes a point of the scan to the head model.
        quality: How far the result can be trusted, and where to look.
        parameters: The settings that were used.
        atlases: Which atlases were used, in words.
        seconds: Wall-clock time of each stage.
        extras: The further label maps that were asked for, by name, on the scan's own grid.
        anatomy: The findings that go with those maps, such as the teeth and the canals' centre lines.
        model: For a loaded result, the digest of the weights that made it. None for a new result.
        simulated: True when the scan was generated from the model, as the demo's is.
        state: The user's corrections and what a rerun reuses, as plain arrays. Only our own code reads it.
    """

    labels: sitk.Image
    landmarks: Landmarks
    probabilities: dict[str, sitk.Image]
    transforms: dict[str, sitk.Image]
    quality: Quality
    parameters: Parameters
    atlases: str
    seconds: dict[str, float]
    extras: dict[str, sitk.Image] = field(default_factory=dict)
    anatomy: Anatomy = Anatomy()
    model: str | None = None
    simulated: bool = False
    state: dict[str, np.ndarray] = field(default_factory=dict, repr=False)

    @property
    def strokes(self) -> bool:
        """Whether the user's strokes corrected the labels. Format 1 stored only the box around them."""
        return "strokes" in self.state or len(self.state.get("strokes_mm", ())) > 0

    @property
    def guided(self) -> bool:
        """Whether the user helped, by painting strokes, editing labels or placing landmarks."""
        placed = any(mark.status == "edited" for mark in self.landmarks.values())
        corrected = any(key.startswith(("edits", "numbers", "canals")) for key in self.state)
        return self.strokes or corrected or placed

    def volumes_mm3(self) -> dict[str, float]:
        """The volume of each structure that is present, by its key."""
        volumes = volumes_of(self.labels, STRUCTURES)
        for name, image in self.extras.items():
            volumes |= volumes_of(image, EXTRAS[name])
        return volumes


def volumes_of(labels: sitk.Image, structures: Structures) -> dict[str, float]:
    """Returns the volume of each structure that is present, in cubic millimetres, by its key."""
    array = sitk.GetArrayViewFromImage(labels)
    if (box := bounding_box(array)) is None:
        return {}
    counts = sum(np.bincount(plane[plane > 0], minlength=256) for plane in array[box])
    volumes = np.asarray(counts) * float(np.prod(labels.GetSpacing()))
    return {structure.key: float(volumes[value]) for value, structure in structures.items() if volumes[value]}
