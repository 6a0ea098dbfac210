"""The volume of a condyle: the process above the lowest point of the sigmoid notch."""

from functools import lru_cache

import numpy as np
from scipy import ndimage

from ...core.result import Result
from ...core.structures import MANDIBLE
from ...geometry import Volume
from .measurements import CondyleVolume, Measurements, measure_landmarks
from .planes import Undefined
from .probing import Block, heights_mm

_CENTRE_MM = (0.0, -11.0, -17.0)
_REACH_MM = (19.0, 25.0, 21.0)
"""The centre, relative to condylion, and the half-sides of the box that is measured, along left, back and up.

The box holds the condylar process, the sigmoid notch and the rear slope of the coronoid process.
"""
_STEP_MM = 0.6
NOTCH_WIDTH_MM = 1.5
"""The rim of the notch is thin and ragged, so its outline is smoothed over this much."""
MIN_RISE_MM = 1.5
"""A dip in the outline counts as the notch only if the outline rises this much on both sides of it."""


def measure_result(result: Result) -> Measurements:
    """Every measurement of a result's landmarks as they are, the condyles' volumes included."""
    return measure_landmarks(result.landmarks, condyle_volumes(Volume.view_of(result.labels)), result)


def condyle_volumes(labels: Volume) -> CondyleVolume:
    """Return a function that measures a condyle on these labels. It caches, so dragging other points is
    quick.
    """

    @lru_cache(maxsize=4)
    def volume(pose: bytes) -> float:
        rows = np.frombuffer(pose).reshape(4, 3)
        return _volume_mm3(labels, rows[0], rows[1:])

    return lambda top_mm, axes: volume(np.vstack([top_mm, axes]).tobytes())


def _volume_mm3(labels: Volume, top_mm: np.ndarray, axes: np.ndarray) -> float:
    block = Block(top_mm + _CENTRE_MM @ axes, axes, _REACH_MM, _STEP_MM)
    occupancy = block.occupancy(labels, MANDIBLE)
    outline = heights_mm(block, occupancy.max(axis=0))
    back = block.offsets_mm(1)
    seen = np.flatnonzero(np.isfinite(outline) & (back <= -_CENTRE_MM[1]))
    if len(seen) < 3 or back[seen[-1]] < -_CENTRE_MM[1] - 3:
        raise Undefined("condylion is not on the mandible")
    smooth = ndimage.gaussian_filter1d(outline[seen], NOTCH_WIDTH_MM / _STEP_MM, mode="nearest")
    rise = np.minimum(np.maximum.accumulate(smooth), np.maximum.accumulate(smooth[::-1])[::-1]) - smooth
    notch = int(rise.argmax())
    if rise[notch] < MIN_RISE_MM:
        raise Undefined("no sigmoid notch was found")
    above = np.clip((block.offsets_mm(2) - smooth[notch]) / _STEP_MM + 0.5, 0, 1)
    return float((occupancy[:, seen[notch] :] * above).sum() * _STEP_MM**3)
