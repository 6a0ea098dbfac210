"""What the network reads and writes. It works on cells of 2 x 2 x 2 voxels, so no layer runs at full size."""

import numpy as np

SOFT, AIR, BONE, TOOTH, FOREIGN = TISSUES = range(5)
"""It scores these for each voxel. FOREIGN is braces, plates, implants, bite blocks and the like."""
JAW_CLASSES = 3
"""For each cell, it scores whether bone or tooth there is the skull's, the mandible's or neither's."""
VOXEL_MM = (0.36, 0.6)
"""The voxel sizes that it is trained on."""
MARGIN = 8
"""It reads this many voxels beyond those that it scores, on each side."""
STRIDE = 8
"""The coarsest level has one value for this many voxels, so a block's sides must be multiples of it."""
KNEE = 2.0
"""Grey values above this, which only metal has, are pressed to a quarter."""


def to_cells(voxels: np.ndarray) -> np.ndarray:
    """(z, y, x) voxels as (z / 2, y / 2, x / 2, 8) cells."""
    z, y, x = (n // 2 for n in voxels.shape)
    return voxels.reshape(z, 2, y, 2, x, 2).transpose(0, 2, 4, 1, 3, 5).reshape(z, y, x, 8)


def to_voxels(cells: np.ndarray) -> np.ndarray:
    """The inverse of :func:`to_cells`."""
    z, y, x, _ = cells.shape
    return cells.reshape(z, y, x, 2, 2, 2).transpose(0, 3, 1, 4, 2, 5).reshape(2 * z, 2 * y, 2 * x)


def network_input(grey: np.ndarray) -> np.ndarray:
    """Normalised grey values as the network's cells."""
    return to_cells(np.minimum(grey, grey / 4 + np.float32(KNEE * 3 / 4)))
