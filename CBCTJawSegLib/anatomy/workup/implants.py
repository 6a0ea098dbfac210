"""A cylinder's distances from the canal, the roots and the bone's surface.

Slicer's own process uses this while the cylinder is dragged, so it loads no numba.
"""

from dataclasses import dataclass

import numpy as np

from ...core.errors import InputError
from ...core.numerics.labels import mask_of
from ...core.result import Result
from ...core.structures import MANDIBLE, MAXILLA
from ...geometry import Volume, apply, indices_of
from ..cephalometry.field import Field
from ..cephalometry.measurements import Measurement, Measurements
from ..reliability import Caveats
from ..tubes import NEAR_MM, centre_line
from .types import Site

DIAMETERS_MM = (2.0, 8.0)
LENGTHS_MM = (4.0, 20.0)
COLLAR_MM = 2.0
"""The top of an implant lies at the crest, so the bone's surface counts only from this depth on."""
AROUND_MM = 35.0
"""The surfaces within this distance of a site's crest are kept."""
_EDGE_MM = 1.0
_AXIS_MM = 0.4


@dataclass(frozen=True)
class Cylinder:
    """``top_mm`` is the middle of its upper face, and ``axis`` the unit direction from there to its tip."""

    top_mm: np.ndarray
    axis: np.ndarray
    diameter_mm: float
    length_mm: float

    def __post_init__(self) -> None:
        for name, value, (low, high) in (
            ("diameter", self.diameter_mm, DIAMETERS_MM),
            ("length", self.length_mm, LENGTHS_MM),
        ):
            if not low <= value <= high:
                raise InputError(
                    f"The cylinder's {name} is {value:g} mm; it must be from {low:g} to {high:g} mm."
                )

    @classmethod
    def at(cls, site: Site, diameter_mm: float, length_mm: float) -> "Cylinder":
        """Return the cylinder on the ridge's axis whose top is level with the crest."""
        return cls(site.middle.crest_mm, site.middle.axis, diameter_mm, length_mm)

    @property
    def tip_mm(self) -> np.ndarray:
        return self.top_mm + self.length_mm * self.axis

    def distances_mm(self, points_mm: np.ndarray) -> np.ndarray:
        """Return each point's distance from the cylinder's surface, which is negative inside it."""
        offsets_mm = points_mm - self.top_mm
        depths_mm = offsets_mm @ self.axis
        aside_mm = np.linalg.norm(offsets_mm - np.outer(depths_mm, self.axis), axis=1) - self.diameter_mm / 2
        beyond_mm = np.maximum(-depths_mm, depths_mm - self.length_mm)
        return np.hypot(aside_mm.clip(0), beyond_mm.clip(0)) + np.minimum(np.maximum(aside_mm, beyond_mm), 0)


class Surroundings:
    """The surfaces around one site. A negative distance says how far the cylinder cuts into one."""

    def __init__(self, result: Result, site: Site) -> None:
        self._site = site
        self._field = Field.of_result(result)
        labels = Volume.view_of(result.labels)
        box = labels.grid.box_around(site.middle.crest_mm, AROUND_MM)
        part = labels.crop(box)
        self._jaw = part.with_array(mask_of(part.array, MAXILLA if site.place.jaw == "upper" else MANDIBLE))
        teeth = (Volume.view_of(result.extras["teeth"]).array[box] > 0) & self._jaw.array
        self._roots_mm = _faces_mm(part.with_array(teeth), ~teeth)
        self._bone_mm = _faces_mm(part.with_array(self._jaw.array & ~teeth), ~self._jaw.array)
        self._canal = next((one for one in result.anatomy.canals if one.side == site.place.side), None)

    def distances(self, cylinder: Cylinder) -> Measurements:
        figures = {"to_canal_mm": self._to_canal(cylinder)} if self._site.place.jaw == "lower" else {}
        below_collar = (self._bone_mm - cylinder.top_mm) @ cylinder.axis > COLLAR_MM
        middle_mm = (cylinder.top_mm + cylinder.tip_mm) / 2
        to_bone = Caveats(("the cylinder lies outside the bone",) * (not self._is_in_jaw(middle_mm)))
        return figures | {
            "to_roots_mm": self._figure("To the roots", cylinder, cylinder.distances_mm(self._roots_mm)),
            "to_surface_mm": self._figure(
                "To the bone's surface", cylinder, cylinder.distances_mm(self._bone_mm[below_collar]), to_bone
            ),
        }

    def _is_in_jaw(self, point_mm: np.ndarray) -> bool:
        index = np.rint(apply(self._jaw.grid.mm_to_index, point_mm)).astype(int)
        return bool(((index >= 0) & (index < self._jaw.grid.shape)).all() and self._jaw.array[tuple(index)])

    def _to_canal(self, cylinder: Cylinder) -> Measurement:
        if self._canal is None:
            return Measurement("To the canal", "mm", None, note="the canal was not found")
        line_mm, seen = centre_line(self._canal)
        seen[[0, -1]] = False  # Beyond either end of its line, the canal may come closer.
        away_mm = cylinder.distances_mm(line_mm)
        inferred = Caveats(marked=("the canal is only inferred there",) * (not seen[away_mm.argmin()]))
        return self._figure("To the canal", cylinder, away_mm, inferred, self._canal.radius_mm)

    def _figure(
        self,
        name: str,
        cylinder: Cylinder,
        away_mm: np.ndarray,
        caveats: Caveats | None = None,
        radius_mm: float = 0.0,
    ) -> Measurement:
        """``away_mm`` are the distances of points on a surface, or on the axis of a tube of this radius."""
        least_mm = float(away_mm.min(initial=np.inf)) - radius_mm
        ends_mm = np.array([cylinder.top_mm, cylinder.tip_mm])
        room_mm = self._field.depth_mm(ends_mm).min() - cylinder.diameter_mm / 2
        withheld = {
            "the cylinder has left its site": np.linalg.norm(
                ends_mm - self._site.middle.crest_mm, axis=1
            ).max()
            > AROUND_MM - NEAR_MM,
            f"none was found within {NEAR_MM:.0f} mm": least_mm > NEAR_MM,
        }
        marked = {
            "the scan ends nearby, so something closer may lie outside it": room_mm < least_mm + _EDGE_MM,
            # No point can lie deeper in the cylinder than its axis.
            "it may cut in further than this": least_mm + radius_mm < _AXIS_MM - cylinder.diameter_mm / 2,
        }
        own = Caveats(tuple(filter(withheld.get, withheld))[:1], tuple(filter(marked.get, marked)))
        return Measurement.with_caveats(
            name, "mm", least_mm, self._site.caveats + own + (caveats or Caveats())
        )


def _faces_mm(inside: Volume, outside: np.ndarray) -> np.ndarray:
    """Return the middle of each face between a voxel of one mask and a voxel of the other."""
    faces = []
    for axis in range(3):
        first, second = ((slice(None),) * axis + (part,) for part in (slice(-1), slice(1, None)))
        is_face = (inside.array[first] & outside[second]) | (outside[first] & inside.array[second])
        faces.append(indices_of(is_face) + np.eye(3)[axis] / 2)
    return apply(inside.grid.index_to_mm, np.concatenate(faces))
