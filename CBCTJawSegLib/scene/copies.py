"""A node of ours holds a compressed copy of an array on its scan's grid, which is saved with the scene."""

import zlib
from base64 import b64decode, b64encode
from collections.abc import Callable

import numpy as np

from ..core.voxels import blank_voxels
from ..geometry import Grid, Volume, bounding_box
from . import references, results
from .volumes import Node, ijk_to_ras, voxels_of

_COPY = "CBCTJawSeg.Delivered"


def store_copy(node: Node, array: np.ndarray) -> None:
    """Only the box that holds anything is stored."""
    upright = _upright(array, node)
    box = bounding_box(upright) or (slice(0, 0),) * 3
    references.update_record(node, copied_box=[(side.start, side.stop) for side in box])
    compressor = zlib.compressobj(1)
    data = b"".join(compressor.compress(plane.copy().data) for plane in upright[box]) + compressor.flush()
    node.SetAttribute(_COPY, b64encode(data).decode())


def has_copy(node: Node) -> bool:
    """Whether the node holds a copy, and its scan is still the one that the copy was made for."""
    return node.GetAttribute(_COPY) is not None and references.fits(node, results.scan_of(node))


def stored_copy(node: Node, convert: Callable[[np.ndarray], np.ndarray] = np.asarray) -> np.ndarray | None:
    """``convert`` is applied to the stored voxels alone, as one row, so it must leave 0 as it is."""
    stored = stored_bytes(node)
    if stored is None or not has_copy(node):
        return None
    array = blank_voxels(voxels_of(results.scan_of(node)).shape, np.uint8)
    # Scenes of format 1 name no box, and hold the whole array.
    box = tuple(slice(*ends) for ends in references.record(node).get("copied_box", ()))
    view = _upright(array, node)[box]
    view[...] = convert(stored).reshape(view.shape)
    return array


def stored_bytes(node: Node) -> np.ndarray | None:
    """Return the stored voxels as one row, which can be read even if the scan has been moved since."""
    text = node.GetAttribute(_COPY)
    return None if text is None else np.frombuffer(zlib.decompress(b64decode(text)), np.uint8)


def drop_copy(node: Node) -> None:
    node.RemoveAttribute(_COPY)


def _upright(array: np.ndarray, node: Node) -> np.ndarray:
    """Return a view whose voxel order survives saving. Slicer may reverse a scan's slices on loading it."""
    grid = Grid(array.shape, ijk_to_ras(results.scan_of(node))[:, [2, 1, 0, 3]])
    return Volume(array, grid).upright().array
