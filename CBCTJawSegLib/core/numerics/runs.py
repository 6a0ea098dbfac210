"""The connected pieces of a large mask, found from its runs of voxels along the last axis.

A bone has few runs for its voxels. So this is several times as fast as ``ndimage.label``, and needs no array
of numbers as large as the mask.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from scipy import sparse


@dataclass(frozen=True)
class Runs:
    """The runs of a mask whose outermost voxels are all False, and the piece that each belongs to.

    Attributes:
        starts, stops: Flat indices of each run's first voxel, and of the voxel after its last.
        pieces: The number of each run's piece. They count from 0, in the order of their first voxels.
    """

    starts: np.ndarray
    stops: np.ndarray
    pieces: np.ndarray

    @classmethod
    def of(cls, mask: np.ndarray) -> "Runs":
        """Voxels that share a face, an edge or a corner are connected."""
        starts, stops = _changes(mask).reshape(-1, 2).T
        steps = [z * mask[0].size + y * mask.shape[2] for z, y in product((0, 1), (-1, 0, 1))]
        return cls(starts, stops, _pieces(starts, stops, [step for step in steps if step > 0], reach=1))

    @classmethod
    def of_background(cls, mask: np.ndarray) -> "Runs":
        """The runs of what the mask leaves out, which is connected by faces only. Piece 0 is the outside."""
        starts, stops = np.concatenate([[0], _changes(mask), [mask.size]]).reshape(-1, 2).T
        return cls(starts, stops, _pieces(starts, stops, [mask.shape[2], mask[0].size], reach=0))

    def sizes(self) -> np.ndarray:
        """Return how many voxels each piece has."""
        return np.bincount(self.pieces, self.stops - self.starts)

    def pieces_at(self, flat_indices: np.ndarray) -> np.ndarray:
        """Return the pieces of voxels that lie in runs."""
        return self.pieces[np.searchsorted(self.stops, flat_indices, "right")]

    def voxels(self, is_chosen: np.ndarray) -> np.ndarray:
        """Return the flat indices of the voxels in the chosen runs."""
        run, rank = expand_counts((self.stops - self.starts)[is_chosen])
        return self.starts[is_chosen][run] + rank


def without_cavities(mask: np.ndarray) -> np.ndarray:
    """Return a copy of a mask in which all that it encloses is True. Its outermost voxels must be False."""
    empty = Runs.of_background(mask)
    solid = mask.copy()
    solid.flat[empty.voxels(empty.pieces > 0)] = True
    return solid


def expand_counts(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Repeats each index as often as its count says, and numbers the repeats.

    The counts 2, 3 give the indices 0, 0, 1, 1, 1 and the ranks 0, 1, 0, 1, 2.
    """
    item = np.repeat(np.arange(len(counts)), counts)
    return item, np.arange(len(item)) - (np.cumsum(counts) - counts)[item]


def _changes(mask: np.ndarray) -> np.ndarray:
    """Return the flat indices of the voxels that differ from the one before."""
    flat = mask.ravel()
    return np.flatnonzero(flat[1:] != flat[:-1]) + 1


def _pieces(starts: np.ndarray, stops: np.ndarray, steps: list[int], reach: int) -> np.ndarray:
    """Join the runs that overlap when one is moved by any of the ``steps`` and lengthened by ``reach``."""
    pairs = []
    for step in steps:
        first = np.searchsorted(stops, starts + step - reach, "right")
        run, rank = expand_counts(np.searchsorted(starts, stops + step + reach) - first)
        pairs.append((run, first[run] + rank))
    one, other = np.concatenate(pairs, axis=1)
    graph = sparse.coo_array((np.ones(len(one), bool), (one, other)), (len(starts),) * 2)
    return sparse.csgraph.connected_components(graph, directed=False)[1]
