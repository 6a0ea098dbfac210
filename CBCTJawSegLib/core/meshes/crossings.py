"""Finds the triangles of two surfaces that pass through each other, and moves them apart."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations

import numpy as np

from ..numerics.runs import expand_counts
from .surfaces import Surface, triangle_normals, unit

RETREAT = 0.07
"""In each round, a vertex of a crossing triangle moves this share of the way to its anchor."""
SIDEWAYS = 0.8
"""The vertex also moves straight away from the other triangle, by this multiple of its step to the anchor.

It is under 1, so that the vertex always gets nearer to its anchor.
"""
ROUNDS = 60
"""After this many rounds, a vertex has almost reached its anchor."""
_PAIRS_AT_ONCE = 1 << 17


def crossing_triangles(one: Surface, other: Surface) -> np.ndarray:
    """Returns the (n, 2) indices of the triangles that cross. Pass one surface twice to test it alone."""
    return _crossing_pairs(one, other, _near_pairs(one, other))


def drawn_apart(surfaces: Sequence[Surface]) -> tuple[list[Surface], np.ndarray]:
    """Returns copies of the surfaces in which the vertices of crossing triangles have moved inward.

    Each moves toward its anchor, the centre of its voxel. That always separates surfaces as they were built
    from voxels, but not always decimated ones. The second value holds the corners (n, 3) of any triangles
    that still cross.
    """
    moved = [replace(surface, vertices_mm=surface.vertices_mm.copy()) for surface in surfaces]
    couples = list(combinations(range(len(moved)), 2))
    near = {(a, b): _near_pairs(moved[a], moved[b]) for a, b in couples}
    changed = [np.ones(len(surface.triangles), bool) for surface in moved]
    unsearched = [~flags for flags in changed]
    for _ in range(ROUNDS):
        pushes = [np.zeros_like(surface.vertices_mm) for surface in moved]
        for (a, b), pairs in near.items():
            crossing = _crossing_pairs(
                moved[a], moved[b], pairs[changed[a][pairs[:, 0]] | changed[b][pairs[:, 1]]]
            )
            corners = moved[a].triangles[crossing[:, 0]], moved[b].triangles[crossing[:, 1]]
            outward = unit(triangle_normals(moved[a].vertices_mm, corners[0]))
            outward -= unit(triangle_normals(moved[b].vertices_mm, corners[1]))
            np.add.at(pushes[a], corners[0], -outward[:, None])
            np.add.at(pushes[b], corners[1], outward[:, None])
        for number, (surface, push) in enumerate(zip(moved, pushes, strict=True)):
            moving = np.asarray(push.any(axis=1))
            home = surface.anchors_mm[moving] - surface.vertices_mm[moving]
            sideways = SIDEWAYS * np.linalg.norm(home, axis=1, keepdims=True) * unit(push[moving])
            surface.vertices_mm[moving] += RETREAT * (home + sideways)
            changed[number] = moving[surface.triangles].any(axis=1)
            unsearched[number] |= changed[number]
        if not any(flags.any() for flags in changed):
            if not any(flags.any() for flags in unsearched):
                break
            # What has moved may now be near triangles that it was clear of.
            for a, b in couples:
                forth = _near_pairs_of(moved[a], unsearched[a], moved[b])
                back = _near_pairs_of(moved[b], unsearched[b], moved[a])[:, ::-1]
                near[a, b] = np.concatenate([near[a, b], forth, back])
            changed, unsearched = unsearched, changed
    stuck = [s.vertices_mm[s.triangles[flags]] for s, flags in zip(moved, changed, strict=True)]
    return moved, np.concatenate([np.empty((0, 3, 3)), *stuck]).reshape(-1, 3)


def _near_pairs_of(one: Surface, chosen: np.ndarray, other: Surface) -> np.ndarray:
    """Returns what :func:`_near_pairs` does, but only for the ``chosen`` triangles of the first surface."""
    numbers = np.flatnonzero(chosen)
    pairs = _near_pairs(replace(one, triangles=one.triangles[numbers]), other)
    return np.column_stack([numbers[pairs[:, 0]], pairs[:, 1]])


def _near_pairs(one: Surface, other: Surface) -> np.ndarray:
    """Returns the (n, 2) pairs of triangles whose bounding boxes overlap, found through a grid of cells."""
    if not (len(one.triangles) and len(other.triangles)):
        return np.empty((0, 2), int)
    boxes = [_boxes(surface) for surface in (one, other)]
    start = np.max([b[0].min(axis=0) for b in boxes], 0)
    end = np.min([b[1].max(axis=0) for b in boxes], 0)
    if (end < start).any():
        return np.empty((0, 2), int)
    cell_mm = float(np.mean([np.mean(high - low) for low, high in boxes]))
    shape = ((end - start) / cell_mm).astype(int) + 1

    def cell_of(points: np.ndarray) -> np.ndarray:
        return ((points - start) / cell_mm).astype(int).clip(0, shape - 1)

    entries = []
    for low, high in boxes:
        numbers = np.flatnonzero(((high >= start) & (low <= end)).all(axis=1))
        first = cell_of(low[numbers])
        sizes = cell_of(high[numbers]) - first + 1
        item, rank = expand_counts(sizes.prod(axis=1))
        rank, x = np.divmod(rank, sizes[item, 0])
        z, y = np.divmod(rank, sizes[item, 1])
        cells = np.ravel_multi_index((first[item] + np.column_stack([x, y, z])).T, shape)
        order = np.argsort(cells)
        entries.append((cells[order], numbers[item[order]]))
    (cells, numbers), (other_cells, other_numbers) = entries
    begin, stop = (np.searchsorted(other_cells, cells, side) for side in ("left", "right"))
    (lows, highs), (other_lows, other_highs) = ([ends.T.copy() for ends in box] for box in boxes)
    found = [np.empty((0, 2), int)]
    for part in np.array_split(np.arange(len(cells)), 1 + (stop - begin).sum() // _PAIRS_AT_ONCE):
        item, rank = expand_counts((stop - begin)[part])
        a = numbers[part][item]
        b = other_numbers[begin[part][item] + rank]
        for axis in range(3):
            overlap = (lows[axis][a] <= other_highs[axis][b]) & (other_lows[axis][b] <= highs[axis][a])
            a = a[overlap]
            b = b[overlap]
            item = item[overlap]
        # Two boxes may share several cells. Only the cell with the low corner of their overlap reports the
        # pair.
        corners = np.maximum(lows.take(a, axis=1), other_lows.take(b, axis=1)).T
        keep = np.ravel_multi_index(cell_of(corners).T, shape) == cells[part][item]
        found.append(np.column_stack([a[keep], b[keep]]))
    pairs = np.concatenate(found)
    if one is other:
        pairs = pairs[pairs[:, 0] < pairs[:, 1]]
        shared = one.triangles[pairs[:, 0], :, None] == one.triangles[pairs[:, 1], None]
        return pairs[~shared.any(axis=(1, 2))]
    return pairs


def _boxes(surface: Surface) -> tuple[np.ndarray, np.ndarray]:
    a, b, c = (surface.vertices_mm.take(corner, axis=0) for corner in surface.triangles.T)
    return np.minimum(np.minimum(a, b), c), np.maximum(np.maximum(a, b), c)


def _crossing_pairs(one: Surface, other: Surface, pairs: np.ndarray) -> np.ndarray:
    found = [pairs[:0]]
    for part in np.array_split(pairs, 1 + len(pairs) // _PAIRS_AT_ONCE):
        first = one.vertices_mm[one.triangles[part[:, 0]]].astype(float)
        second = other.vertices_mm[other.triangles[part[:, 1]]].astype(float)
        above = _above(first, second)
        astride = above.any(axis=1) & ~above.all(axis=1)
        first = first[astride]
        second = second[astride]
        found.append(part[astride][_pierces(first, second) | _pierces(second, first)])
    return np.concatenate(found)


def _above(corners: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Tells for each corner whether it lies on the outer side of its face's plane."""
    normals = np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0])
    return np.einsum("nij,nj->ni", corners - faces[:, :1], normals) > 0


def _pierces(edges: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """Whether an edge of each triangle of ``edges`` passes through its triangle of ``faces``."""
    above = _above(edges, faces)
    rows, corners = np.nonzero(above != np.roll(above, -1, axis=1))
    start = edges[rows, corners]
    along = edges[rows, (corners + 1) % 3] - start
    around = faces[rows] - start[:, None]
    turns = np.einsum("nij,nj->ni", np.cross(around, np.roll(around, -1, axis=1)), along)
    pierced = np.zeros(len(edges), bool)
    pierced[rows[(turns > 0).all(axis=1) | (turns < 0).all(axis=1)]] = True
    return pierced
