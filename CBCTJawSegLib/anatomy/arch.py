"""Measures a tooth's position and shape against the dental arch of the head model."""

from dataclasses import dataclass, field
from functools import cache, cached_property, partial

import numpy as np
from scipy.interpolate import CubicSpline

from ..core.meshes.surfaces import unit
from ..core.numerics.warp import Warp
from ..model.coordinates import ARCH_MM
from . import tooth_points
from .tooth_points import CROWN_MM

FEATURES = ("volume", "width", "depth", "length")
"""Width is along the arch, and depth across it."""


@cache
def arch_curve(jaw: str) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return points along the arch: their arc length from the midline, their (x, y) and their tangents.

    The arc length is negative on the patient's right.
    """
    half = np.array(ARCH_MM[jaw], float)
    knots = np.concatenate([half[:0:-1] * (-1, 1), half])
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(knots, axis=0), axis=1)])
    spline = CubicSpline(lengths - lengths[-1] / 2, knots, bc_type="natural")
    along_mm = np.linspace(-lengths[-1] / 2, lengths[-1] / 2, 801)
    return along_mm, spline(along_mm), spline(along_mm, 1)


def along_arch_mm(jaw: str, in_model_mm: np.ndarray) -> float:
    """Return the arc length from the midline to where the arch passes a point of the model."""
    return float(arch_curve(jaw)[0][_nearest_on_arch(jaw, in_model_mm)])


def _nearest_on_arch(jaw: str, in_model_mm: np.ndarray) -> int:
    return int(np.linalg.norm(arch_curve(jaw)[1] - in_model_mm[:2], axis=1).argmin())


@dataclass(frozen=True, eq=False)
class Shape:
    """One tooth, or what may be one: the centres (n, 3) of its voxels in the scan.

    ``kinds`` are the network's log-probabilities, from the central incisor to the wisdom tooth.
    """

    points_mm: np.ndarray
    voxel_mm3: float
    jaw: str
    warp: Warp
    kinds: np.ndarray = field(default_factory=partial(np.zeros, 8))

    @property
    def volume_mm3(self) -> float:
        return len(self.points_mm) * self.voxel_mm3

    @cached_property
    def _deeper(self) -> np.ndarray:
        """The direction from the bite into this jaw."""
        return unit(self.warp.matrix[None, :3, 2])[0] * (1 if self.jaw == "upper" else -1)

    @cached_property
    def crown_mm(self) -> np.ndarray:
        depth = self.points_mm @ self._deeper
        return self.points_mm[depth < depth.min() + CROWN_MM]

    @cached_property
    def in_model_mm(self) -> np.ndarray:
        """The centre of the crown, in model coordinates."""
        return self.warp.to_model(self.crown_mm.mean(axis=0))

    @cached_property
    def _place(self) -> int:
        return _nearest_on_arch(self.jaw, self.in_model_mm)

    @property
    def along_mm(self) -> float:
        """The crown's arc length from the midline. It is negative on the patient's right."""
        return along_arch_mm(self.jaw, self.in_model_mm)

    @property
    def off_arch_mm(self) -> float:
        """How far the crown stands inside or outside the arch."""
        return float(np.linalg.norm(arch_curve(self.jaw)[1][self._place] - self.in_model_mm[:2]))

    @cached_property
    def frame(self) -> np.ndarray:
        """The tooth's axes as rows: along the arch toward the left, outward, and from crown to root."""
        depth = self.points_mm @ self._deeper
        root = self.points_mm[depth >= np.percentile(depth, 70)].mean(axis=0) - self.crown_mm.mean(axis=0)
        axis = unit((root + 2 * self._deeper)[None])[0]
        tangent = self.warp.matrix[:3, :2] @ arch_curve(self.jaw)[2][self._place]
        tangent = unit((tangent - (tangent @ axis) * axis)[None])[0]
        return np.array([tangent, np.cross(tangent, axis) * (1 if self.jaw == "upper" else -1), axis])

    @cached_property
    def features(self) -> np.ndarray:
        """The logarithms of FEATURES. The volume enters as its cube root."""
        local = self.points_mm @ self.frame.T
        upper_part = local[local[:, 2] < local[:, 2].min() + CROWN_MM + 3]
        width, depth = np.ptp(np.percentile(upper_part[:, :2], (2, 98), axis=0), axis=0)
        return np.log(np.maximum([np.cbrt(self.volume_mm3), width, depth, np.ptp(local[:, 2])], 0.5))

    @property
    def length_mm(self) -> float:
        return float(np.exp(self.features[3]))

    def edge_mm(self) -> np.ndarray:
        return tooth_points.edge_mm(self.points_mm, self.frame)

    def apex_mm(self) -> np.ndarray:
        return tooth_points.apex_mm(self.points_mm, self.frame)
