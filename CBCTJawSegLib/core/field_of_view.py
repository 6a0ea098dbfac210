"""The field of view: the part of a scan's grid that the scanner has reconstructed."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import ArrayLike

from ..geometry import Grid, Volume, bounding_box
from .filters import dilate, enlarged, in_slabs
from .sampling import Resampler, sample

BLANKED_WEIGHT = 0.3
"""The weight of blanked voxels in the registration. They look like air, but may hide tissue."""


@dataclass(frozen=True, eq=False)
class FieldOfView:
    """Two masks on a grid of about 1.5 mm.

    Attributes:
        inside: The field of view, which is usually a cylinder. The rest of the grid is padding.
        measured: The same without its blanked voxels, which have the padding's value. Air often has.
        bones: Set only if the grey window hides soft tissue: the convex prism around what it does show.
            The field is then only estimated, but no bone lies beyond this prism.
    """

    grid: Grid
    inside: np.ndarray
    measured: np.ndarray
    bones: np.ndarray | None = None

    @classmethod
    def filling(cls, grid: Grid) -> "FieldOfView":
        """Return the field of view of a scan without any padding."""
        everywhere = np.ones(grid.shape, bool)
        return cls(grid, everywhere, everywhere)

    def contains(self, points_mm: ArrayLike) -> np.ndarray:
        return sample(Volume(self.inside.view(np.uint8), self.grid), points_mm, outside=0) > 0.5

    def contains_voxels(self, onto: Resampler) -> np.ndarray:
        """Return :meth:`contains` for each voxel of the resampler's grid."""
        return self._resampled(self.inside, onto)

    def is_measured(self, points_mm: ArrayLike) -> np.ndarray:
        return sample(Volume(self.measured.view(np.uint8), self.grid), points_mm, outside=0) > 0.5

    def measured_voxels(self, onto: Resampler) -> np.ndarray:
        """Return :meth:`is_measured` for each voxel of the resampler's grid."""
        return self._resampled(self.measured, onto)

    def clear_of_the_rim(self, onto: Resampler) -> np.ndarray:
        """Return the voxels that are surely no padding. The rim is known only to one voxel of the masks."""
        padding = ~self.inside
        padding[:, [0, -1]] = True
        padding[:, :, [0, -1]] = True
        return self._resampled(~dilate(padding, (0, 1, 1)), onto)

    def including_the_rim(self, grid: Grid) -> np.ndarray:
        """Return the voxels in which the scan may show bone, on a finer grid with the scan's axes."""
        return enlarged(self._with_the_rim, grid)

    def clear_outside(self, labels: Volume) -> None:
        """Set to 0, in place, the labels that lie beyond :meth:`including_the_rim`."""

        def slab(start: int, stop: int) -> None:
            part = labels.crop(labels.grid.box_of_planes(start, stop))
            if (box := bounding_box(part.array)) is not None:
                part.array[box] *= self.including_the_rim(part.grid.crop(box))

        in_slabs(slab, labels.grid.shape)

    @cached_property
    def _with_the_rim(self) -> Volume:
        return Volume(dilate(self.inside if self.bones is None else self.bones, 1), self.grid)

    @cached_property
    def weight(self) -> Volume:
        """How much each voxel counts in the registration, from 0 to 1."""
        return Volume(np.where(self.measured, 1, BLANKED_WEIGHT * self.inside).astype(np.float32), self.grid)

    def _resampled(self, mask: np.ndarray, onto: Resampler) -> np.ndarray:
        return onto.values(Volume(mask, self.grid), outside=0).array > 0.5
