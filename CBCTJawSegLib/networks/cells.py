"""The layout of the networks' inputs and outputs.

They work on cells of 2 x 2 x 2 voxels, so that no layer has to run at full resolution.
"""

import numpy as np

SOFT, AIR, BONE, TOOTH, FOREIGN = TISSUES = range(5)
"""The tissue network scores these for each voxel. FOREIGN is braces, plates, implants and bite blocks."""
JAW_CLASSES = 3
"""For each cell, it also scores whether dense tissue belongs to the skull, to the mandible or to neither."""
VOXEL_MM = (0.36, 0.6)
"""The range of voxel sizes that it was trained on."""
MARGIN = 8
"""A network's input extends this many voxels beyond its output, on each side."""
STRIDE = 8
"""The coarsest level has one value for this many voxels, so a block's sides must be multiples of it."""
KNEE = 2.0
"""Above this grey value, which only metal reaches, the input rises at a quarter of the rate."""


def to_cells(voxels: np.ndarray) -> np.ndarray:
    """(z, y, x) voxels as (z / 2, y / 2, x / 2, 8) cells."""
    z, y, x = (n // 2 for n in voxels.shape)
    return voxels.reshape(z, 2, y, 2, x, 2).transpose(0, 2, 4, 1, 3, 5).reshape(z, y, x, 8)


def to_voxels(cells: np.ndarray) -> np.ndarray:
    """The inverse of :func:`to_cells`."""
    z, y, x, _ = cells.shape
    return cells.reshape(z, y, x, 2, 2, 2).transpose(0, 3, 1, 4, 2, 5).reshape(2 * z, 2 * y, 2 * x)


def network_input(grey: np.ndarray) -> np.ndarray:
    """Convert normalised grey values to the tissue network's input."""
    return to_cells(np.minimum(grey, grey / 4 + np.float32(KNEE * 3 / 4)))
