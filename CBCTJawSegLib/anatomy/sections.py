"""Cross-sections along the dental arch and along a canal. Slicer imports this, so it loads no numba."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from scipy.interpolate import CubicSpline

from ..core.result import Canal, Result
from ..core.structures import MANDIBLE, MAXILLA
from ..model.coordinates import PANORAMA_CURVE_MM
from .cephalometry.placement import Placement
from .cephalometry.planes import head_axes

ARCH_STEP_MM = 1.0


@dataclass(frozen=True)
class Route:
    """Stations (n, 3) from the patient's right toward their left, and the head's upward direction."""

    stations_mm: np.ndarray
    up: np.ndarray

    def nearest(self, point_mm: ArrayLike) -> int:
        """Return the number of the station that is nearest to a point."""
        return int(np.linalg.norm(self.stations_mm - point_mm, axis=1).argmin())

    def section(self, station: int) -> np.ndarray:
        """Return the section at right angles to the route, as a 4 x 4 matrix.

        Its columns are the picture's right and up, the way along the route, and the station. The cheek or
        the lip is always on the left of the picture.
        """
        ends = np.clip([station - 2, station + 2], 0, len(self.stations_mm) - 1)
        along = self.stations_mm[ends[1]] - self.stations_mm[ends[0]]
        along /= np.linalg.norm(along)
        inward = np.cross(self.up, along)
        inward /= np.linalg.norm(inward)
        matrix = np.eye(4)
        matrix[:3] = np.column_stack([inward, np.cross(along, inward), along, self.stations_mm[station]])
        return matrix


def arch_route(result: Result, step_mm: float = ARCH_STEP_MM) -> Route:
    """Return the arch from the right joint to the left one, level with the bite of the upper teeth."""
    half = np.array(PANORAMA_CURVE_MM, float)
    skull = Placement.of(result, MAXILLA)
    mandible = Placement.of(result, MANDIBLE)
    up = head_axes(result, skull.axes)[1][2]
    in_model = (*half[:0:-1] * (-1, 1, 1), *half)
    knots = np.array([(skull.to_scan(point) + mandible.to_scan(point)) / 2 for point in in_model])
    knots -= np.outer((knots - skull.to_scan((0, 0, 0))) @ up, up)
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(knots, axis=0), axis=1)])
    return Route(CubicSpline(lengths, knots, bc_type="natural")(np.arange(0, lengths[-1], step_mm)), up)


def canal_route(result: Result, canal: Canal) -> Route:
    """Return a route whose stations are the canal's own points, so that each section holds one of them."""
    points_mm = np.array(canal.points_mm)
    up = head_axes(result, Placement.of(result).axes)[1][2]
    return Route(points_mm if canal.side == "Right" else points_mm[::-1], up)
