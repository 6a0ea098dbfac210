"""Two scans of one patient with their results, and the registration of one region between them."""

from dataclasses import dataclass, replace

import numpy as np

from ..anatomy.cephalometry.placement import Placement
from ..core.result import Result
from ..model.coordinates import CEPHALOMETRIC_POINTS_MM
from .regions import Region, Sampled, first_guess, sample_region
from .superimposition import Detail, Match, in_both, superimpose

MIN_CRANIAL_BASE_MM3 = 10_000.0
"""Both scans must hold this much cranial base. It is far from the teeth, so its errors are
magnified there.
"""
MIN_BONE_MM3 = 1_000.0
"""A region is registered only if both scans hold this much of it."""
UNCHANGED_AGREEMENT = 0.85
"""A bone that agrees less has changed its shape, or has moved in pieces."""


@dataclass(frozen=True)
class Fit:
    """The registration of one region, and its sample points that lie in both fields of view."""

    match: Match
    shared: Sampled

    @property
    def volume_mm3(self) -> float:
        return len(self.shared.points_mm) * self.shared.each_mm3


@dataclass(frozen=True)
class Pair:
    """The two scans, each with its result and its grey values prepared for matching."""

    first: Result
    second: Result
    first_detail: Detail
    second_detail: Detail

    def share_cranial_base(self, base: Fit | None) -> bool:
        """Return whether both scans hold enough of the cranial base, including the sella."""
        if base is None or base.volume_mm3 < MIN_CRANIAL_BASE_MM3:
            return False
        sella = Placement.of(self.first).to_scan(CEPHALOMETRIC_POINTS_MM["S"])[None]
        return bool(in_both(self.first_detail, self.second_detail, sella, base.match.first_to_second)[0])

    def fit(self, region: Region, *, mirrored: bool = False) -> Fit | None:
        """Register one region, or its mirror image. Returns None unless both scans hold enough of it."""
        sampled = sample_region(self.first, region)
        details = (self.first_detail, self.second_detail)
        points = sampled.points_mm
        if len(points) * sampled.each_mm3 < MIN_BONE_MM3:
            return None
        start = first_guess(self.first, self.second, region.bone, points)
        if mirrored:
            from_model = Placement.of(self.second, region.bone).similarity
            start = from_model @ np.diag([-1, 1, 1, 1]) @ np.linalg.inv(from_model) @ start
        match = superimpose(*details, points, start)
        if match is None:
            return None
        fit = Fit(match, replace(sampled, points_mm=points[in_both(*details, points, match.first_to_second)]))
        return fit if fit.volume_mm3 >= MIN_BONE_MM3 else None
