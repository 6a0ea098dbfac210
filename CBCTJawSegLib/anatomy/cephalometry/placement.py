"""Where the head model lies in a segmented scan."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike
from scipy.spatial.distance import cdist

from ...core.errors import InputError
from ...core.landmark_types import DEFINITIONS
from ...core.numerics.rotations import fit_rigid
from ...core.result import Result
from ...core.structures import MAXILLA, STRUCTURES
from ...geometry import Volume, apply
from ...model.coordinates import POSE_SPHERES_MM
from ...model.head_model import head_model

HEAD_SIZES = (0.45, 1.6)
"""The plausible sizes of a head relative to the model, from an infant's to well over any adult's."""
_NEIGHBOURHOOD_MM = 5.0
"""The radius within which pairs of points correct the similarity. It is about their spacing."""


class Unplaced(InputError):
    """The result does not say where the head lies."""


@dataclass(frozen=True)
class Placement:
    """Where one jaw of the model lies in a scan, given by pairs of corresponding points (n, 3)."""

    model_mm: np.ndarray
    scan_mm: np.ndarray

    @classmethod
    def of(cls, result: Result, bone: int = MAXILLA) -> "Placement":
        """Take the pairs from the result's displacement field for that bone or, without one, its
        landmarks.
        """
        placement = cls._paired(result, bone)
        if not HEAD_SIZES[0] <= placement.size <= HEAD_SIZES[1]:
            raise Unplaced("The head's position is not known: its landmarks do not lie as on a head.")
        return placement

    @classmethod
    def _paired(cls, result: Result, bone: int) -> "Placement":
        structure = STRUCTURES[bone]
        if structure.key in result.transforms:
            field = Volume.of(result.transforms[structure.key])
            scan = field.grid.points_mm().reshape(-1, 3).astype(float)
            model = scan + field.array.reshape(-1, 3)
            centre, radius = POSE_SPHERES_MM[structure.jaw]
            near = np.linalg.norm(model - centre, axis=1) < radius + 15
            if near.sum() >= 3:
                return cls(model[near], scan[near])
        placed = {
            n: p for n, point in result.landmarks.items() if n in DEFINITIONS and (p := point.position_mm)
        }
        own = [label for label in placed if DEFINITIONS[label].jaw == structure.jaw]
        labels = own if len(own) >= 4 else list(placed)
        if len(labels) < 3:
            raise Unplaced("The head's position is not known: segment the scan, or place three landmarks.")
        return cls(
            np.array([head_model().landmarks_mm[n] for n in labels]), np.array([placed[n] for n in labels])
        )

    @cached_property
    def similarity(self) -> np.ndarray:
        """The 4 x 4 matrix from the model to the scan that only rotates, translates and scales."""
        return fit_rigid(self.model_mm, self.scan_mm, scaled=True)

    @property
    def size(self) -> float:
        """The size of this head relative to the model."""
        return float(np.linalg.norm(self.similarity[:3, 0]))

    @property
    def axes(self) -> np.ndarray:
        """Rows: the model's left, back and up, as directions in the scan."""
        return self.similarity[:3, :3].T / self.size

    def to_scan(self, model_mm: ArrayLike) -> np.ndarray:
        """Map one point of the model into the scan, by the similarity and the residuals of the
        pairs near it.
        """
        squares_mm2 = cdist(np.reshape(model_mm, (1, 3)), self.model_mm, "sqeuclidean")[0]
        weights = 1 / np.square(np.square(1 + squares_mm2 / _NEIGHBOURHOOD_MM**2))
        return apply(self.similarity, model_mm) + weights @ self._residuals_mm / weights.sum()

    def to_model(self, scan_mm: ArrayLike) -> np.ndarray:
        """Map any number of points of the scan into the model, by the similarity alone."""
        return apply(np.linalg.inv(self.similarity), scan_mm)

    @cached_property
    def _residuals_mm(self) -> np.ndarray:
        return self.scan_mm - apply(self.similarity, self.model_mm)
