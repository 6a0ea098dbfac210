"""The outcome of the registration, which all later steps work from."""

from dataclasses import dataclass, replace

from ..core.bone_level import CorrectedGrey
from ..core.field_of_view import FieldOfView
from ..core.landmark_types import Landmarks, placed_by_hand
from ..geometry import Box
from ..networks.tissues import Tissues
from .finding import LocatedScan
from .jaws import Warps

LEAST_FIT = {"upper": 0.42, "lower": 0.33}
"""A jaw counts as missing if its correlation is under this share of the better jaw's."""


@dataclass(frozen=True)
class Alignment:
    """Warps from the model to the scan, for the "upper" and the "lower" jaw.

    Attributes:
        head: The warps that pass through the user's landmarks.
        automatic: The warps without the user's landmarks; None if the jaws were not found.
        fit: Each jaw's correlation with the scan, and the share of the jaw that the scan covers.
        contradicted: The user's landmarks that were not followed, because the model then fits the scan worse.
    """

    head: Warps
    automatic: Warps | None
    fit: dict[str, tuple[float, float]]
    contradicted: tuple[str, ...] = ()

    @property
    def jaws(self) -> tuple[str, ...]:
        """The jaws that fit the scan, and those of which it covers too little to tell."""
        best = max(correlation for correlation, coverage in self.fit.values() if coverage > 0.02)
        return tuple(
            jaw for jaw, (fit, coverage) in self.fit.items() if fit > LEAST_FIT[jaw] * best or coverage < 0.03
        )


@dataclass(frozen=True)
class HeadScan:
    """The normalised scan, cropped to the head, with dense bone at 1. The rest is as in the whole scan."""

    grey: CorrectedGrey
    field: FieldOfView
    uses_network: bool = True


@dataclass(frozen=True)
class AlignedHead:
    """A scan with the head model registered to it.

    Attributes:
        scan: The part of the scan that holds the head.
        whole_scan: The uncropped scan, with the first estimate of the level of bone.
        alignment: The warps from the model to the scan.
        landmarks: The 15 landmarks, as the registration or the user has placed them.
        tissues: All that the tissue network has classified so far.
    """

    scan: HeadScan
    whole_scan: LocatedScan
    alignment: Alignment
    landmarks: Landmarks
    tissues: Tissues | None

    @property
    def placed(self) -> Landmarks:
        """The landmarks that the user has edited or skipped."""
        return placed_by_hand(self.landmarks)

    def crop(self, box: Box) -> "AlignedHead":
        """Return the same head with only a part of its scan."""
        part = replace(self.scan.grey, estimated=self.scan.grey.estimated.crop(box))
        return replace(self, scan=replace(self.scan, grey=part))
