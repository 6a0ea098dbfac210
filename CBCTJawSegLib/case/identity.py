"""Tells whether a scan is the one that a result was made from, even if it has been saved again since.

Another voxel type, window, crop or voxel size leaves the grey values around the bones as they were. Another
patient does not, and neither does an operation on any part of the jaws.
"""

from dataclasses import dataclass
from hashlib import sha256
from itertools import product

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import KDTree

from ..core.numerics.labels import mask_of
from ..core.structures import TEETH_OF
from ..geometry import Arrays, Grid, Volume, apply

PROBES_PER_JAW = 3000
SCATTER_MM = 1.5
"""The probes are scattered this far around the bone, so that many lie beside it."""
PROBE_MM = 0.6 * np.array(list(product((-1, 1), repeat=3)))
"""A probe is the mean of the scan at these offsets, which resampling hardly changes."""
LEAST_PROBES = 200
CHANGED = 0.6
"""A probe has changed if it differs by this many standard deviations of all the probes."""
NEIGHBOURS = 30
MOST_CHANGED = 0.4
"""It is another scan if a larger share of the probes has changed, among any NEIGHBOURS that lie together."""
LOCALLY = 0.06
"""If a smaller share of all the probes has changed, the message speaks of a part of the bone."""
TRIAL_SHIFT_MM = 2.0
MOST_BRIGHTENING = 0.02
"""Shifting correct labels by TRIAL_SHIFT_MM always lowers the mean grey value under them. If a shift raises
it by more than this share of the contrast, the labels are another scan's."""
MOST_CROPPED_MM = 5.0


@dataclass(frozen=True)
class ScanIdentity:
    """``digest`` covers the scan's voxels and their positions. ``probes`` has rows (x, y, z, grey value).

    Results of releases 0.1.0 and 0.2.0 have no probes, and those of 0.1.0 no digest either.
    """

    digest: str = ""
    probes: np.ndarray | None = None

    @classmethod
    def of(cls, scan: Volume, digest: str, labels: Volume) -> "ScanIdentity":
        """From the upright scan, its :func:`scan_digest`, and the labels of its jaws."""
        rng = np.random.default_rng(0)
        jaws_mm = [points for points in _points_in_jaws(labels) if len(points)]
        points_mm = np.vstack([np.empty((0, 3)), *(rng.choice(jaw, PROBES_PER_JAW) for jaw in jaws_mm)])
        points_mm += rng.normal(0, SCATTER_MM, points_mm.shape)
        probes = np.column_stack([points_mm, _probed(scan, points_mm)])
        return cls(digest, probes[np.isfinite(probes[:, 3])].astype(np.float32))

    @classmethod
    def from_state(cls, state: Arrays) -> "ScanIdentity":
        return cls(str(state.get("scan_digest", "")), state.get("scan_probes"))

    def to_state(self) -> dict[str, np.ndarray]:
        probes = {} if self.probes is None else {"scan_probes": self.probes}
        return {"scan_digest": np.array(self.digest), **probes}

    def mismatch(self, scan: sitk.Image, labels: sitk.Image) -> str:
        """Say in a few words how a scan differs from this one, or return "" if it is the same scan.

        ``labels`` are the result's. They stand in for the probes that an older result lacks.
        """
        grey = Volume.view_of(scan)
        if self.probes is None or len(self.probes) < LEAST_PROBES:
            return _mismatch_with_labels(grey, Volume.view_of(labels))
        greys = _probed(grey, self.probes[:, :3])
        shared = np.isfinite(greys)
        if shared.sum() < LEAST_PROBES:
            return "their fields differ in place or size"
        changed = np.abs(_standardised(greys[shared]) - _standardised(self.probes[shared, 3])) > CHANGED
        points_mm = self.probes[shared, :3]
        if changed[KDTree(points_mm).query(points_mm, NEIGHBOURS)[1]].mean(axis=1).max() > MOST_CHANGED:
            if changed.mean() < LOCALLY:
                return "a part of the bone differs, as it does after an operation"
            return "its labels do not lie on the scan's bone"
        return ""


def scan_digest(scan: Volume) -> str:
    """Return the digest of an upright scan's voxels and of their positions. Stored results rely on it."""
    place = (scan.grid.shape, scan.array.dtype.str, (scan.grid.index_to_mm.round(3) + 0.0).tolist())
    total = sha256(repr(place).encode())
    for plane in scan.array:
        total.update(np.ascontiguousarray(plane).data)
    return total.hexdigest()


def _points_in_jaws(labels: Volume) -> list[np.ndarray]:
    coarse = labels.subsampled(TRIAL_SHIFT_MM)
    return [coarse.with_array(mask_of(coarse.array, bone)).nonzero_mm() for bone in TEETH_OF]


def _sampled(scan: Volume, points_mm: np.ndarray) -> np.ndarray:
    """Interpolate the scan at points (..., 3). Those outside it get NaN."""
    index = np.moveaxis(apply(scan.grid.mm_to_index, points_mm), -1, 0)
    return ndimage.map_coordinates(scan.array, index, np.float32, order=1, cval=np.nan)


def _probed(scan: Volume, points_mm: np.ndarray) -> np.ndarray:
    return _sampled(scan, points_mm[:, None] + PROBE_MM).mean(axis=1)


def _standardised(greys: np.ndarray) -> np.ndarray:
    """Air and enamel are clipped first, because a new window may have done the same."""
    clipped = greys.clip(*np.percentile(greys, (15, 85)))
    return (clipped - clipped.mean()) / (clipped.std() + 1e-12)


def _mismatch_with_labels(scan: Volume, labels: Volume) -> str:
    if furthest_corner_mm(labels.grid, scan.grid) > MOST_CROPPED_MM:
        return "their fields differ in place or size"
    shifts_mm = TRIAL_SHIFT_MM * np.vstack([np.zeros(3), np.eye(3), -np.eye(3)])
    for points_mm in _points_in_jaws(labels):
        greys = _sampled(scan, points_mm + shifts_mm[:, None])
        greys = greys[:, np.isfinite(greys).all(axis=0)]
        if greys.shape[1] > 500:
            dark, bright = np.percentile(greys, (5, 95))
            means = greys.clip(dark, bright).mean(axis=1)
            if means.max() - means[0] > MOST_BRIGHTENING * (bright - dark):
                return "its labels do not lie on the scan's bone"
    return ""


def furthest_corner_mm(one: Grid, other: Grid) -> float:
    """How far a corner of one grid lies from the nearest corner of the other, at most."""
    return float(np.linalg.norm(one.corners_mm()[:, None] - other.corners_mm(), axis=2).min(axis=1).max())
