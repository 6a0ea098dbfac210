"""The label values of a generated scan: the product's own, and those that only training knows."""

from dataclasses import dataclass

import numpy as np

from CBCTJawSegLib.geometry import Box, Grid, apply

AIR, FOREIGN, CANAL, UNKNOWN, IMPLANT, SINUS, PHARYNX = range(6, 13)
"""CANAL is the mandibular canal, a part of the mandible. SINUS is the air in a maxillary sinus, and AIR is
all air that has no label of its own. Nothing is learned from UNKNOWN voxels."""
AIRS = (AIR, SINUS, PHARYNX)
NOT_SOLID = (0, *AIRS)


@dataclass(frozen=True)
class Canvas:
    """A head being painted: Hounsfield units, labels, and each tooth's FDI number."""

    grid: Grid
    hu: np.ndarray
    labels: np.ndarray
    teeth: np.ndarray

    @classmethod
    def blank(cls, grid: Grid) -> "Canvas":
        return cls(grid, np.zeros(grid.shape, np.float32), *np.zeros((2, *grid.shape), np.uint8))

    @property
    def voxel_mm(self) -> float:
        return float(self.grid.spacing_mm[0])

    def crop(self, box: Box) -> "Canvas":
        """A view: painting on it paints on this."""
        return Canvas(self.grid.crop(box), self.hu[box], self.labels[box], self.teeth[box])

    def inside(self, distance_mm: np.ndarray) -> np.ndarray:
        """The share of each voxel that lies inside a surface, from its signed distance."""
        return np.clip(0.5 - distance_mm / np.float32(self.voxel_mm), 0, 1)

    def paint(
        self, at: tuple[np.ndarray, ...], distance_mm: np.ndarray, hu: np.ndarray | float, label: int
    ) -> None:
        """Lay a solid over the voxels ``at``, with partial volume at its surface."""
        self.hu[at] += self.inside(distance_mm) * (hu - self.hu[at])
        self.labels[at] = np.where(distance_mm < 0, label, self.labels[at])


def points_at(grid: Grid, at: tuple[np.ndarray, ...]) -> np.ndarray:
    """The centres of the voxels that ``np.nonzero`` has listed."""
    return apply(grid.index_to_mm, np.stack(at, axis=1, dtype=np.float32))
