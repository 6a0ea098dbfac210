"""The step that finds the pose of the head. The rest of the method calls only :func:`find_pose`."""

from dataclasses import dataclass, field

import numpy as np

from ..core.errors import AnatomyError
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.structures import JAWS
from ..geometry import apply
from ..networks.tissues import Tissues
from .by_tissues import search_pose
from .locate import pose_jaws
from .matching import Anchors
from .prepare import NormalisedScan
from .refusal import HeaderError, check_scale
from .templates import templates


@dataclass(frozen=True)
class HeadPose:
    """Where the head lies in a scan.

    Attributes:
        matrices: An affine matrix from the model to the scan for each jaw. Empty if no jaws were found.
        tissues: Whatever the search has classified already, so that it need not be classified again.
    """

    matrices: dict[str, np.ndarray] = field(default_factory=dict)
    tissues: Tissues | None = None

    @property
    def region_mm(self) -> np.ndarray:
        """Scan points (n, 3) that span the jaws."""
        spans = [apply(matrix, templates().jaws[jaw].span_mm) for jaw, matrix in self.matrices.items()]
        return np.concatenate(spans) if spans else np.empty((0, 3))


def find_pose(
    scan: NormalisedScan, parameters: Parameters, *, guided: bool = False, progress: Progress = SILENT
) -> HeadPose:
    """Find the position, tilt and size of each jaw.

    Args:
        guided: Whether the user's landmarks can place the model. Then a failed search gives an empty pose.

    Raises:
        AnatomyError: No jaws were found, or the head contradicts the scan's header.
    """
    try:
        check_scale(scan.targets[1.0].feature.grid, guided=False)
        pose, tissues = search_pose(scan, scan.targets, progress)
    except AnatomyError as refusal:
        if guided and not isinstance(refusal, HeaderError):
            return HeadPose()
        raise
    matrices = pose.matrices if parameters.use_landmarks else dict.fromkeys(JAWS, pose.matrices["upper"])
    return HeadPose(matrices, tissues if scan.uses_network else None)


def pose_near(scan: NormalisedScan, matrix: np.ndarray, anchors: dict[str, Anchors]) -> HeadPose:
    """Find the pose of each jaw from a rough ``matrix`` for the whole head, and the user's landmarks."""
    return HeadPose(pose_jaws(scan.targets, matrix, anchors).matrices)
