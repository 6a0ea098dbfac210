"""The networks work on cells, which are small cubes of voxels, so that no layer runs at full resolution.

The constants here describe the tissue network. The parting network shares its MARGIN and STRIDE.
"""

import numpy as np

VOXEL_MM = (0.36, 0.6)
"""The range of voxel sizes that the tissue network was trained on."""
MARGIN = 8
"""A network's input extends this many voxels beyond its output, on each side."""
STRIDE = 8
"""The coarsest level has one value for this many voxels, so a block's sides must be multiples of it."""
KNEE = 2.0
"""Above this grey value, which only metal reaches, the input rises at a quarter of the rate."""


def to_cells(voxels: np.ndarray, size: int = 2) -> np.ndarray:
    """(z, y, x) voxels as cells with ``size`` voxels along each edge: (z, y, x, the voxels of a cell)."""
    # The voxels of a cell that lie in one row are copied as one item, which is several times as fast.
    runs = np.ascontiguousarray(voxels).view(f"V{size * voxels.itemsize}")
    cells = np.stack([runs[z::size, y::size] for z, y in np.ndindex(size, size)], axis=-1)
    return cells.view(voxels.dtype)


def to_voxels(cells: np.ndarray) -> np.ndarray:
    """The inverse of :func:`to_cells`, for cells of size 2."""
    voxels = np.empty([2 * n for n in cells.shape[:3]], cells.dtype)
    for number, (z, y, x) in enumerate(np.ndindex(2, 2, 2)):
        voxels[z::2, y::2, x::2] = cells[..., number]
    return voxels


def network_input(grey: np.ndarray, size: int = 2) -> np.ndarray:
    """Convert normalised grey values to a network's input."""
    return to_cells(np.minimum(grey, grey / 4 + np.float32(KNEE * 3 / 4)), size)
