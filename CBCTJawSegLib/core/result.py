"""What a segmentation returns."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np
import SimpleITK as sitk

from .landmark_types import Landmarks, Point
from .parameters import Parameters
from .structures import EXTRAS, STRUCTURES, Structures


@dataclass(frozen=True)
class Doubt:
    """A place that the user should look at, in LPS millimetres."""

    position_mm: Point
    reason: str


@dataclass(frozen=True)
class Region:
    """The verdict on one part of the jaws. "absent" means that the scan does not hold it."""

    name: str
    status: Literal["fine", "check", "absent"]
    reason: str = ""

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

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Quality":
        """Rebuilds it from the output of :func:`dataclasses.asdict`, after a round trip through JSON."""
        return cls(
            stored["verdict"],
            {name: math.nan if score is None else score for name, score in stored["scores"].items()},
            tuple(stored["concerns"]),
            tuple(Doubt(tuple(doubt["position_mm"]), doubt["reason"]) for doubt in stored["doubts"]),
            tuple(Region(**region) for region in stored.get("regions", ())),
        )


@dataclass(frozen=True)
class Tooth:
    """One tooth or implant. ``value`` is its label in the map of teeth.

    Attributes:
        guess: True if another number is nearly as likely.
        canal_mm: For a lower tooth near a canal, the distance between the surfaces of the two.
        canal_seen: Whether the canal is seen there, rather than inferred.
    """

    value: int
    centre_mm: Point
    guess: bool = False
    canal_mm: float | None = None
    canal_seen: bool | None = None


@dataclass(frozen=True)
class Canal:
    """A mandibular canal's centre line, from back to front. ``seen`` is false where it is only inferred."""

    side: str
    points_mm: tuple[Point, ...]
    seen: tuple[bool, ...]
    radius_mm: float


@dataclass(frozen=True)
class Anatomy:
    """The findings that go with the further label maps. ``notes`` say what could not be found, and why.

    The pharynx's narrowest horizontal section is given by its area and its centre.
    """

    teeth: tuple[Tooth, ...] = ()
    canals: tuple[Canal, ...] = ()
    narrowest_mm2: float | None = None
    narrowest_at_mm: Point | None = None
    notes: tuple[str, ...] = ()

    @classmethod
    def from_dict(cls, stored: Mapping[str, Any]) -> "Anatomy":
        """Rebuilds it from the output of :func:`dataclasses.asdict`, after a round trip through JSON."""
        at_mm = stored.get("narrowest_at_mm")
        return cls(
            tuple(Tooth(**{**one, "centre_mm": tuple(one["centre_mm"])}) for one in stored.get("teeth", ())),
            tuple(
                Canal(one["side"], tuple(map(tuple, one["points_mm"])), tuple(one["seen"]), one["radius_mm"])
                for one in stored.get("canals", ())
            ),
            stored.get("narrowest_mm2"),
            at_mm and tuple(at_mm),
            tuple(stored.get("notes", ())),
        )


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
        state: The user's corrections and what a rerun reuses, as plain arrays. Only the pipeline reads it.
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
        return self.strokes or "edits" in self.state or placed

    def volumes_mm3(self) -> dict[str, float]:
        """The volume of each structure that is present, by its key."""
        volumes = volumes_of(self.labels, STRUCTURES)
        for name, image in self.extras.items():
            volumes |= volumes_of(image, EXTRAS[name])
        return volumes


def volumes_of(labels: sitk.Image, structures: Structures) -> dict[str, float]:
    """Returns the volume of each structure that is present, in cubic millimetres, by its key."""
    counts = sum(np.bincount(plane[plane > 0], minlength=256) for plane in sitk.GetArrayViewFromImage(labels))
    volumes = np.asarray(counts) * float(np.prod(labels.GetSpacing()))
    return {structure.key: float(volumes[value]) for value, structure in structures.items() if volumes[value]}
