"""Corrects a canal with the mouse: dragging one of its points, or drawing it anew."""

import numpy as np
import slicer.util
from numpy.typing import ArrayLike

from ..anatomy.courses import dragged_course, drawn_canal
from ..case.corrections import Corrections
from ..core.errors import InputError
from ..geometry import apply
from . import cases, curves, extras, references, reruns, results
from .volumes import Node, node_to_lps


class SmoothDrag:
    """Makes a curve's points follow their neighbour while that one is dragged."""

    def __init__(self, curve: Node) -> None:
        self._curve = curve
        self._before = slicer.util.arrayFromMarkupsControlPoints(curve)
        self._index: int | None = None
        self._is_following = False

    def follow(self) -> None:
        """Call this whenever a point has changed. The first one to move is the one that is dragged."""
        now = slicer.util.arrayFromMarkupsControlPoints(self._curve)
        if self._is_following or now.shape != self._before.shape or (now == self._before).all():
            return
        if self._index is None:
            self._index = int(np.linalg.norm(now - self._before, axis=1).argmax())
        self._is_following = True
        try:
            with slicer.util.NodeModify(self._curve):
                for index, point in enumerate(dragged_course(self._before, self._index, now[self._index])):
                    if index != self._index and (point != now[index]).any():
                        self._curve.SetNthControlPointPosition(index, *point)
        finally:
            self._is_following = False


def draw_canal(volume: Node, points_ras: ArrayLike) -> None:
    """Replace or add a canal, from a few points (n, 3) in it, in the RAS coordinates of the views."""
    jaws = references.current(volume, results.ROLE)
    if jaws is None:
        raise InputError("The scan has no result. Press Segment first.")
    own = np.array(points_ras, float).reshape(-1, 3)
    for point in own:
        volume.TransformPointFromWorld(point.copy(), point)
    to_lps = node_to_lps(volume)
    before = cases.case_of(jaws)
    canal = drawn_canal(before.result, apply(to_lps, own))
    after = before.corrected(Corrections(canals={canal.side: canal}))
    if "canals" not in extras.current(volume):
        reruns.tie_to_run(jaws, [extras.add_map(volume, "canals", after.result)])
    curves.show_canals(volume, after.result.anatomy.canals, to_lps)
    cases.show_case(jaws, after, ["canals"])
