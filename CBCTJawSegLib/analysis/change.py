"""What a comparison of two scans finds."""

from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from numpy.typing import ArrayLike
from scipy.spatial.transform import Rotation

from ..core.result import Result
from ..geometry import apply
from .distances import DistanceMap
from .regions import REGIONS

REFERENCE = "the reference"
"""The ``how`` of the jaw that the scans were superimposed on. Its movement is nil by construction."""


def forward_left_up(axes: np.ndarray, shift_mm: np.ndarray) -> tuple[float, float, float]:
    left, back, up = (axes @ shift_mm).tolist()
    return -back, left, up


@dataclass(frozen=True)
class Movement:
    """How something has moved from the first scan to the second, along the axes of the first scan's head.

    Attributes:
        shift_mm: Forward, to the left and up.
        turn_deg: A jaw's pitch (front up), roll (left side up) and yaw (front to the left).
        how: For a jaw, the point whose shift is given. For a landmark, how it was found in the second scan.
        doubt: Why the figures may mislead, if they may.
    """

    shift_mm: tuple[float, float, float]
    turn_deg: tuple[float, float, float] | None
    how: str
    doubt: str = ""

    @classmethod
    def of_motion(
        cls, motion: np.ndarray, point_mm: ArrayLike, axes: np.ndarray, how: str, doubt: str = ""
    ) -> "Movement":
        """From a rigid 4 x 4 matrix in the first scan's space, and the point whose shift is to be given."""
        about_left, about_back, about_up = (
            axes @ Rotation.from_matrix(motion[:3, :3]).as_rotvec(True)
        ).tolist()
        shift_mm = forward_left_up(axes, apply(motion, point_mm) - point_mm)
        return cls(shift_mm, (-about_left, -about_back, about_up), how, doubt)

    @property
    def distance_mm(self) -> float:
        return float(np.linalg.norm(self.shift_mm))

    @property
    def angle_deg(self) -> float | None:
        """The total angle of the rotation, about its own axis."""
        return None if self.turn_deg is None else float(np.linalg.norm(self.turn_deg))


@dataclass(frozen=True, kw_only=True)
class Change:
    """What :func:`CBCTJawSegLib.compare_scans` finds.

    Attributes:
        first_to_second: The 4 x 4 matrix that takes LPS points of the first scan to the second.
        reference: The key of the region that was registered on, and ``agreement`` its correlation there.
        frame: What forward, left and up refer to: "frankfort", "occlusal" or "head model".
        axes: That frame's left, back and up, as rows of directions in the first scan.
        jaws, landmarks: The movement of each one that lies in both fields of view.
        teeth: That of each numbered tooth that could be followed by itself, by keys such as "tooth_11".
        maps: Each jaw's surface in the second scan, superimposed, with its distances from that in the first.
        first, second: The results, with their cephalometric points.
    """

    first_to_second: np.ndarray
    reference: str
    agreement: float
    frame: str
    axes: np.ndarray
    jaws: dict[str, Movement]
    landmarks: dict[str, Movement]
    teeth: dict[str, Movement]
    maps: dict[str, DistanceMap]
    first: Result
    second: Result
    scans: tuple[sitk.Image, sitk.Image]
    notes: tuple[str, ...]

    def summary(self) -> list[str]:
        lines = [f"Superimposed on {REGIONS[self.reference].name}; agreement {self.agreement:.2f}."]
        for key, movement in self.jaws.items():
            if movement.how == REFERENCE:
                lines.append(f"{key.title()}: the reference, so whether it has moved cannot be told.")
                continue
            forward, left, up = (round(mm, 1) + 0.0 for mm in movement.shift_mm)
            doubt = f" Doubtful: {movement.doubt}." if movement.doubt else ""
            lines.append(
                f"{key.title()} {movement.how}: {forward:+.1f} mm forward, {left:+.1f} left, {up:+.1f} up; "
                f"turned {movement.angle_deg:.1f} degrees.{doubt}"
            )
        doubtful = [
            f"The {which} scan's segmentation is doubtful."
            for which, result in (("first", self.first), ("second", self.second))
            if result.quality.verdict != "good"
        ]
        return [*lines, *self.notes, *doubtful]

    @property
    def transform(self) -> sitk.Transform:
        """The same motion for ITK. Resampling the second scan through it lays that over the first."""
        transform = sitk.Euler3DTransform()
        transform.SetMatrix(self.first_to_second[:3, :3].ravel().tolist(), 1e-6)
        transform.SetTranslation(self.first_to_second[:3, 3].tolist())
        return transform
