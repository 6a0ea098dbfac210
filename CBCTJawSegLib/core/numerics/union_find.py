"""Union-find for compiled loops. Each item points to a parent, and the root of a set points to itself."""

import numpy as np

from ..system.threads import subroutine


@subroutine
def find_root(parents: np.ndarray, item: int) -> int:
    """Returns the root of the item's set, and shortens the path to it for the next search."""
    while parents[item] != item:
        parents[item] = parents[parents[item]]
        item = parents[item]
    return item
