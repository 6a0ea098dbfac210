"""Each mandibular canal's centre line as a curve node, whose points the user can drag."""

import numpy as np

from ..core.result import Canal
from ..core.structures import CANALS, EXTRAS
from . import references
from .volumes import Node, moved_point

_ROLES = {side: f"{side}Canal" for side in CANALS}
_GLYPH_PERCENT = 1.2


def curves_of(volume: Node) -> list[Node]:
    return [node for role in _ROLES.values() if (node := references.current(volume, role))]


def points_of(curve: Node) -> list[list[float]]:
    """Return a row for each point: its RAS position, and whether the canal is seen there.

    A point counts as seen while it is "selected" in Slicer's Markups module.
    """
    rows = []
    for index in range(curve.GetNumberOfControlPoints()):
        position = [round(mm, 2) for mm in curve.GetNthControlPointPositionVector(index)]
        rows.append([*position, curve.GetNthControlPointSelected(index)])
    return rows


def is_edited(curve: Node) -> bool:
    return references.record(curve)["found"] != points_of(curve)


def dragged_canals(volume: Node, to_lps: np.ndarray) -> dict[str, Canal]:
    """Return, by side, the canals whose curves have changed since their tubes were drawn."""
    canals = {canal.side: canal for canal in canals_of(volume, to_lps)}
    for side in list(canals):
        curve = references.current(volume, _ROLES[side])
        record = references.record(curve)
        if record.get("drawn", record["found"]) == points_of(curve):
            del canals[side]
    return canals


def mark_as_drawn(volume: Node) -> None:
    for curve in curves_of(volume):
        references.update_record(curve, drawn=points_of(curve))


def canals_of(volume: Node, to_lps: np.ndarray, *, edited: bool = False) -> tuple[Canal, ...]:
    """Return the canals as their curves run now; with ``edited``, only those that the user has changed."""
    canals = []
    for side, role in _ROLES.items():
        curve = references.current(volume, role)
        if curve is not None and len(rows := points_of(curve)) > 1 and (is_edited(curve) or not edited):
            points = tuple(moved_point(to_lps, row[:3]) for row in rows)
            seen = tuple(bool(row[3]) for row in rows)
            canals.append(Canal(side, points, seen, references.record(curve)["radius_mm"]))
    return tuple(canals)


def show_canals(volume: Node, canals: tuple[Canal, ...], to_lps: np.ndarray) -> None:
    """Replace the scan's curves. The ``canals`` must include the user's corrections."""
    traced = {canal.side: canal for canal in canals}
    for side, role in _ROLES.items():
        if (earlier := references.current(volume, role)) is not None:
            references.remove(earlier)
        if side in traced:
            _add_curve(volume, traced[side], np.linalg.inv(to_lps))


def _add_curve(volume: Node, canal: Canal, to_node: np.ndarray) -> None:
    side = canal.side
    curve = references.add_node(volume, "vtkMRMLMarkupsCurveNode", _ROLES[side], f"{side.lower()} canal")
    curve.SetCurveTypeToLinear()
    for point_mm, seen in zip(canal.points_mm, canal.seen, strict=True):
        index = curve.AddControlPoint(moved_point(to_node, point_mm))
        curve.SetNthControlPointSelected(index, seen)
    seen_part, inferred_part = (EXTRAS["canals"][value] for value in CANALS[side])
    display = curve.GetDisplayNode()
    display.SetSelectedColor(seen_part.colour)
    display.SetColor(inferred_part.colour)
    display.SetGlyphScale(_GLYPH_PERCENT)
    display.SetPropertiesLabelVisibility(False)
    display.SetVisibility3D(False)  # There the tube shows it, and a drag is meant to turn the skull.
    curve.SetLocked(True)
    references.update_record(curve, found=points_of(curve), radius_mm=canal.radius_mm)
