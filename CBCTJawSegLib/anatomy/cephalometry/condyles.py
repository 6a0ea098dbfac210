"""The volume of a condyle: the process above the lowest point of the sigmoid notch."""

from functools import lru_cache

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ...core.landmark_types import Landmarks
from ...core.numerics.labels import label_array
from ...core.structures import MANDIBLE
from ...geometry import Grid, Volume
from .measurements import CondyleVolume, Measurements, measure_landmarks
from .planes import Undefined
from .probing import Block, heights_mm

_CENTRE_MM = (0.0, -11.0, -17.0)
_REACH_MM = (19.0, 25.0, 21.0)
"""From condylion, along left, back and up: room for the process, the notch and the coronoid's rear slope."""
_STEP_MM = 0.6
NOTCH_WIDTH_MM = 1.5
"""The rim of the notch is thin and ragged, so its outline is smoothed over this much."""
LEAST_RISE_MM = 1.5
"""The outline rises this much again toward the coronoid process, or it shows no notch."""


def measure_labels(landmarks: Landmarks, labels: sitk.Image) -> Measurements:
    """Every measurement, the condyles' volumes included."""
    return measure_landmarks(landmarks, condyle_volumes(Volume(label_array(labels), Grid.of(labels))))


def condyle_volumes(labels: Volume) -> CondyleVolume:
    """Measures on these labels. It remembers, so that dragging another point costs nothing."""

    @lru_cache(maxsize=4)
    def volume(pose: bytes) -> float:
        rows = np.frombuffer(pose).reshape(4, 3)
        return _volume_mm3(labels, rows[0], rows[1:])

    return lambda top_mm, axes: volume(np.vstack([top_mm, axes]).tobytes())


def _volume_mm3(labels: Volume, top_mm: np.ndarray, axes: np.ndarray) -> float:
    block = Block(top_mm + _CENTRE_MM @ axes, axes, _REACH_MM, _STEP_MM)
    share = block.share(labels, MANDIBLE)
    outline = heights_mm(block, share.max(axis=0))
    back = block.offsets_mm(1)
    seen = np.flatnonzero(np.isfinite(outline) & (back <= -_CENTRE_MM[1]))
    if len(seen) < 3 or back[seen[-1]] < -_CENTRE_MM[1] - 3:
        raise Undefined("condylion is not on the mandible")
    smooth = ndimage.gaussian_filter1d(outline[seen], NOTCH_WIDTH_MM / _STEP_MM, mode="nearest")
    rise = np.minimum(np.maximum.accumulate(smooth), np.maximum.accumulate(smooth[::-1])[::-1]) - smooth
    notch = int(rise.argmax())
    if rise[notch] < LEAST_RISE_MM:
        raise Undefined("no sigmoid notch was found")
    above = np.clip((block.offsets_mm(2) - smooth[notch]) / _STEP_MM + 0.5, 0, 1)
    return float((share[:, seen[notch] :] * above).sum() * _STEP_MM**3)
