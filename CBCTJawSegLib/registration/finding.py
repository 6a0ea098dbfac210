"""The steps that find the head in a scan: the locating network reads it, and each jaw's pose is fitted."""

from dataclasses import dataclass, field

import numpy as np

from ..core.errors import AnatomyError
from ..core.parameters import Parameters
from ..core.structures import JAWS
from ..geometry import apply
from ..networks.locating import Location, locate
from ..networks.tissues import PosedScan
from .header_check import LEAST_PLAUSIBILITY, check_header, plausibility
from .poses import fitted_poses
from .prepare import NormalisedScan
from .refusal import HeaderError, check_field_size
from .templates import templates


@dataclass(frozen=True, kw_only=True)
class LocatedScan(NormalisedScan, PosedScan):
    """A normalised scan, with what the locating network says of it."""

    location: Location


@dataclass(frozen=True)
class HeadPose:
    """An affine matrix from the model to the scan for each jaw. There are none if no jaws were found."""

    matrices: dict[str, np.ndarray] = field(default_factory=dict)

    @property
    def region_mm(self) -> np.ndarray:
        """Scan points (n, 3) that span the jaws."""
        spans = [apply(matrix, templates()[jaw].span_mm) for jaw, matrix in self.matrices.items()]
        return np.concatenate(spans) if spans else np.empty((0, 3))


def locate_head(scan: NormalisedScan) -> LocatedScan:
    """Have the locating network say where in the head each part of the scan lies, and in which bone."""
    location = locate(scan.grey)
    poses = fitted_poses(location) if plausibility(location) >= LEAST_PLAUSIBILITY else {}
    return LocatedScan(**vars(scan), location=location, poses=poses)


def find_pose(scan: LocatedScan, parameters: Parameters, *, guided: bool = False) -> HeadPose:
    """Find the position, tilt and size of each jaw.

    Args:
        guided: Whether the user's landmarks can place the model. If so, finding no jaws gives an empty pose.

    Raises:
        AnatomyError: No jaws were found, or the head contradicts the scan's header.
    """
    try:
        check_field_size(scan.grey.grid)
        check_header(scan.grey, scan.location)
    except AnatomyError as refusal:
        if guided and not isinstance(refusal, HeaderError):
            return HeadPose()
        raise
    matrices = dict(scan.poses)
    return HeadPose(matrices if parameters.use_landmarks else dict.fromkeys(JAWS, matrices["upper"]))
