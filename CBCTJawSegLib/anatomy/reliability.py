"""The one rule for all figures: each is only as good as the regions that it rests on.

If one of those is outside the scan or missing, the figure is not given. If one is doubtful, it is marked.
Slicer's own process uses this module, so it loads no numba.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from ..core.landmark_types import ALL_DEFINITIONS, Landmark, Landmarks, doubted
from ..core.numerics.labels import mask_of
from ..core.result import Quality
from ..core.structures import MANDIBLE, MAXILLA
from ..geometry import Volume, apply, indices_of
from .tooth_points import LANDMARKS

MAXILLAE = ("Right maxilla", "Left maxilla")
REGIONS_OF_POINTS: dict[str, tuple[str, ...]] = {
    "RCo": ("Right condyle",),
    "LCo": ("Left condyle",),
    "RGo": ("Right ramus",),
    "LGo": ("Left ramus",),
    "ROr": ("Right maxilla",),
    "LOr": ("Left maxilla",),
    **dict.fromkeys(("Me", "Gn", "Pog", "B"), ("Chin",)),
    **dict.fromkeys(("A", "ANS", "PNS"), MAXILLAE),
    **{label: (f"{ALL_DEFINITIONS[label].jaw.capitalize()} teeth",) for label in LANDMARKS},
}
"""The regions of the verdict that each landmark lies in. The others lie on the skull's base."""
OFF_BONE_MM = 4.0
"""A point that the user has placed further than this from its jaw is marked."""
IN_THE_OPEN = ("S", "RPo", "LPo")
"""These lie in a hollow, or on bone that is often too thin to be labelled."""


@dataclass(frozen=True)
class Caveats:
    """Why a figure is withheld or marked. Each reason is a clause, such as "the left condyle is missing"."""

    withheld: tuple[str, ...] = ()
    marked: tuple[str, ...] = ()

    def __add__(self, other: "Caveats") -> "Caveats":
        """A reason that both give is kept once."""
        both = self.withheld + other.withheld, self.marked + other.marked
        return Caveats(*(tuple(dict.fromkeys(reasons)) for reasons in both))


def caveats_of(regions: Iterable[str], quality: Quality) -> Caveats:
    """Apply the rule to a figure that rests on these regions of the verdict."""
    by_name = {region.name: region for region in quality.regions}
    withheld = []
    marked = []
    for region in (by_name[name] for name in regions if name in by_name):
        subject = f"the {region.name.lower()} {'are' if region.name.endswith('teeth') else 'is'}"
        if region.status == "absent":
            withheld.append(f"{subject} outside the scan")
        elif region.figures == "withheld":
            withheld.append(f"{subject} missing, wholly or in part")
        elif region.figures == "marked":
            marked.append(f"{subject} to be checked")
    return Caveats(tuple(withheld), tuple(marked))


def with_region_doubts(landmarks: Landmarks, quality: Quality, labels: Volume) -> Landmarks:
    """Apply the rule to each landmark. Every plane and measurement inherits from its landmarks."""
    return {label: _with_doubts(label, mark, quality, labels) for label, mark in landmarks.items()}


def _with_doubts(label: str, mark: Landmark, quality: Quality, labels: Volume) -> Landmark:
    if mark.position_mm is None:
        return mark
    if mark.status == "edited":
        is_off = label not in IN_THE_OPEN and _is_off_the_bone(label, mark, labels)
        return replace(mark, note=f"it lies over {OFF_BONE_MM:.0f} mm from the bone" * is_off)
    regions = REGIONS_OF_POINTS.get(label, ())
    # Whether a point is in the field has been decided for the point itself, which is more exact.
    held = [one.name for one in quality.regions if one.name in regions and one.status != "absent"]
    caveats = caveats_of(held, quality)
    if caveats.withheld:
        return Landmark(None, "absent", 0.0, caveats.withheld[0])
    return doubted(mark, caveats.marked[0]) if caveats.marked else mark


def _is_off_the_bone(label: str, mark: Landmark, labels: Volume) -> bool:
    """A point outside the scan is the user's estimate, and cannot be checked."""
    position_mm = np.array(mark.position_mm)
    if not labels.grid.contains(position_mm):
        return False
    part = labels.crop(labels.grid.box_around(position_mm, OFF_BONE_MM))
    bone = MAXILLA if ALL_DEFINITIONS[label].jaw == "upper" else MANDIBLE
    points_mm = apply(part.grid.index_to_mm, indices_of(mask_of(part.array, bone)))
    reach_mm = OFF_BONE_MM + labels.grid.spacing_mm.max() / 2
    return not (np.linalg.norm(points_mm - position_mm, axis=1) < reach_mm).any()


def doubt_about(label: str, mark: Landmark) -> str:
    """Say why a figure that uses a landmark must be marked, or return "" if it need not be."""
    if mark.status != "doubtful" and not (mark.status == "edited" and mark.note):
        return ""
    if mark.note.endswith("to be checked"):
        return mark.note
    return f"{_named(label)} is uncertain" + f", as {mark.note}" * bool(mark.note)


def absence_of(label: str, mark: Landmark | None) -> str:
    """Say in a clinician's words why a landmark has no position."""
    if mark is None or not (mark.note or mark.status == "skipped"):
        return f"{_named(label)} was not found"
    if mark.status == "skipped":
        return f"you have left out {_named(label)}"
    if label in LANDMARKS:
        place = (
            f"the root of tooth {LANDMARKS[label][0]}" if label[-1] == "R" else f"tooth {LANDMARKS[label][0]}"
        )
    elif label.endswith("Co"):
        place = f"the {REGIONS_OF_POINTS[label][0].lower()}"
    else:
        place = _named(label)
    if mark.note.startswith("the "):
        return mark.note
    return {
        "outside the field": f"{place} is outside the scan",
        "tooth missing": f"{place.removeprefix('the root of ')} is missing",
        "jaw missing": f"the {'maxilla' if ALL_DEFINITIONS[label].jaw == 'upper' else 'mandible'} is missing",
    }.get(mark.note, f"{_named(label)} was not found: {mark.note}")


def _named(label: str) -> str:
    name = ALL_DEFINITIONS[label].name
    return f"point {label}" if name == f"Point {label}" else f"the {name.lower()} ({label})"
