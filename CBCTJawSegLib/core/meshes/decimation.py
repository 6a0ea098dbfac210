"""Reduces the number of triangles of a closed surface, within a bound on the error.

VTK's decimators either give no bound or tear a closed surface, and take ten times as long as the rest of the
meshing. Here a vertex is merged into a neighbour only if the mesh keeps its topology, no triangle turns over,
and every vertex removed so far stays within its tolerance of the triangles that replace it.
"""

from functools import partial

import numpy as np
from numpy.typing import ArrayLike

from ..system.threads import in_chunks, inlined, kernel
from .surfaces import Surface

MOST_NEIGHBOURS = 14
"""No vertex may get more neighbours than this, because its triangles would become slivers."""
LEAST_FACING = (0.3, 0.9)
"""Limits on the cosine between a new triangle's normal and the mean normal of those that it replaces.

The first always holds. The second holds too, unless a replaced triangle was already worse, in which case that
one sets the limit. This keeps creases out of flat places.
"""
LEAST_SHAPE = (0.02, 0.09)
"""Limits on a new triangle's shape, applied like those of ``LEAST_FACING``.

The measure is twice the area over the sum of the squared sides, which is 0.29 for an equilateral triangle.
"""
SWEEPS = 5
"""More sweeps over the vertices would remove under 1% of the triangles."""
CHUNK = 120_000
"""This many vertices in a row are swept by one thread. Marching cubes lists them plane by plane."""
_RING = 2 * MOST_NEIGHBOURS
_ZERO, _ONE, _TINY = np.array([0, 1, 1e-30], np.float32)
"""Plain numbers would make numba compute in 64 bits."""
Limits = tuple[tuple[float, float, float], float, float]
"""A unit normal, the least cosine with it, and the least shape."""


def decimate(surface: Surface, tolerance_mm: ArrayLike) -> Surface:
    """Removes vertices of a closed surface, such that each stays within its tolerance of the new one.

    ``tolerance_mm`` is one number, or one for each vertex.
    """
    points = np.ascontiguousarray(surface.vertices_mm, np.float32)
    tolerances = np.broadcast_to(np.asarray(tolerance_mm, np.float32), len(points)).copy()
    triangles = surface.triangles.astype(np.int32)
    around, counts = _triangles_around(triangles, len(points))
    # Each triangle has a linked list of the removed vertices that it must stay close to.
    first = np.full(len(triangles), -1, np.int32)
    following = np.full(len(points), -1, np.int32)
    waiting = np.ones(len(points), bool)
    sweep = partial(_sweep, points, tolerances, triangles, around, counts, first, following, waiting)
    for _ in range(SWEEPS):
        in_chunks(sweep, len(points), CHUNK)
    # Most of the vertices that still wait lie at the seams between the chunks.
    for _ in range(SWEEPS if len(points) > CHUNK else 0):
        sweep(0, len(points))
    return surface.keeping(triangles[triangles[:, 0] >= 0])


@kernel
def _triangles_around(triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    around = np.empty((count, _RING), np.uint32)
    counts = np.zeros(count, np.int32)
    for number in range(len(triangles)):
        for corner in range(3):
            vertex = triangles[number, corner]
            around[vertex, min(counts[vertex], _RING - 1)] = number
            counts[vertex] += 1
    return around, counts


@inlined
def _opposite(triangles: np.ndarray, number: int, vertex: int) -> tuple[np.uint32, np.uint32]:
    """Returns the two other corners of a triangle, in their order after the vertex."""
    a, b, c = triangles[number, 0], triangles[number, 1], triangles[number, 2]
    first = b if a == vertex else c if b == vertex else a
    return np.uint32(first), np.uint32(a + b + c - vertex - first)


@inlined
def _edge(p: np.ndarray, a: int, b: int) -> tuple[float, float, float]:
    """Returns the vector from point a to point b."""
    return p[b, 0] - p[a, 0], p[b, 1] - p[a, 1], p[b, 2] - p[a, 2]


@inlined
def _squared_distance(p: np.ndarray, a: int, b: int, c: int, x: float, y: float, z: float) -> float:
    """Returns the squared distance from (x, y, z) to the triangle a, b, c.

    It is exact if the point lies over the triangle, and an upper bound otherwise.
    """
    ux, uy, uz = _edge(p, a, b)
    vx, vy, vz = _edge(p, a, c)
    x = x - p[a, 0]
    y = y - p[a, 1]
    z = z - p[a, 2]
    uu = ux * ux + uy * uy + uz * uz
    uv = ux * vx + uy * vy + uz * vz
    vv = vx * vx + vy * vy + vz * vz
    pu = x * ux + y * uy + z * uz
    pv = x * vx + y * vy + z * vz
    scale = _ONE / (uu * vv - uv * uv)
    s = (pu * vv - pv * uv) * scale
    t = (pv * uu - pu * uv) * scale
    if s < 0:
        s = _ZERO
        t = min(max(pv / vv, _ZERO), _ONE)
    elif t < 0:
        s = min(max(pu / uu, _ZERO), _ONE)
        t = _ZERO
    elif s + t > 1:
        t = min(max((pv - pu - uv + uu) / (uu + vv - uv - uv), _ZERO), _ONE)
        s = _ONE - t
    return (x - s * ux - t * vx) ** 2 + (y - s * uy - t * vy) ** 2 + (z - s * uz - t * vz) ** 2


@inlined
def _normal(p: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float, float]:
    """A triangle's normal, as long as twice its area, and the sum of its squared sides."""
    ux, uy, uz = _edge(p, a, b)
    vx, vy, vz = _edge(p, a, c)
    sides = np.float32(2) * (ux * (ux - vx) + uy * (uy - vy) + uz * (uz - vz) + vx * vx + vy * vy + vz * vz)
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx, sides


@inlined
def _facing_and_shape(
    points: np.ndarray, a: int, b: int, c: int, mean: tuple[float, float, float]
) -> tuple[float, float]:
    """Returns the measures of a triangle that LEAST_FACING and LEAST_SHAPE limit."""
    x, y, z, sides = _normal(points, a, b, c)
    area = np.sqrt(x * x + y * y + z * z + _TINY)
    return (x * mean[0] + y * mean[1] + z * mean[2]) / area, area / sides


@inlined
def _limits(points: np.ndarray, vertex: int, rim: np.ndarray, count: int) -> Limits:
    """Returns what is asked of the triangles that replace those around a vertex.

    ``rim`` holds, for each triangle around the vertex, the edge opposite the vertex.
    """
    mx = my = mz = _ZERO
    for n in range(count):
        x, y, z, _ = _normal(points, vertex, rim[n, 0], rim[n, 1])
        mx += x
        my += y
        mz += z
    scale = _ONE / np.sqrt(mx * mx + my * my + mz * mz + _TINY)
    mean = mx * scale, my * scale, mz * scale
    least_facing = LEAST_FACING[1]
    least_shape = LEAST_SHAPE[1]
    for n in range(count):
        facing, shape = _facing_and_shape(points, vertex, rim[n, 0], rim[n, 1], mean)
        least_facing = min(least_facing, facing)
        least_shape = min(least_shape, shape)
    return mean, max(least_facing, LEAST_FACING[0]), max(least_shape, LEAST_SHAPE[0])


@inlined
def _keeps_shape(points: np.ndarray, rim: np.ndarray, count: int, target: int, limits: Limits) -> bool:
    """Tells whether a merge into ``target`` leaves no sliver and no crease."""
    mean, least_facing, least_shape = limits
    is_kept = True
    for n in range(count):
        facing, shape = _facing_and_shape(points, target, rim[n, 0], rim[n, 1], mean)
        is_gone = (rim[n, 0] == target) | (rim[n, 1] == target)
        is_kept &= is_gone | ((facing >= least_facing) & (shape >= least_shape))
    return is_kept


@inlined
def _keeps_topology(
    triangles: np.ndarray, around: np.ndarray, counts: np.ndarray, rim: np.ndarray, count: int, target: int
) -> bool:
    """Tests the link condition, under which a merge keeps the mesh's topology.

    The two vertices must share exactly two neighbours, and each of those must keep three triangles.
    """
    shared = 0
    for n in range(counts[target]):
        neighbour = _opposite(triangles, around[target, n], target)[0]
        # Another thread may be changing this count, but then the neighbour is not in the rim.
        weight = 1 if counts[neighbour] > 3 else 3
        for m in range(count):
            shared += weight * (rim[m, 0] == neighbour)
    return shared == 2


@inlined
def _reassign_removed(
    points: np.ndarray, tolerances: np.ndarray, rim: np.ndarray, count: int, target: int,
    removed: np.ndarray, total: int,
) -> bool:  # fmt: skip
    """Assigns each removed vertex to a new triangle within its tolerance, and tells whether all found one.

    Column 0 of ``removed`` holds the vertex, and column 1 receives the triangle's place in ``rim``.
    """
    for m in range(total):
        vertex = removed[m, 0]
        n = removed[m, 1]
        x = points[vertex, 0]
        y = points[vertex, 1]
        z = points[vertex, 2]
        limit = tolerances[vertex] ** 2
        found = False
        for _ in range(count):
            a = rim[n, 0]
            b = rim[n, 1]
            if a != target and b != target and _squared_distance(points, target, a, b, x, y, z) < limit:
                found = True
                break
            n = n + 1 if n + 1 < count else 0
        if not found:
            return False
        removed[m, 1] = n
    return True


@kernel
def _sweep(
    points: np.ndarray, tolerances: np.ndarray, triangles: np.ndarray, around: np.ndarray,
    counts: np.ndarray, first: np.ndarray, following: np.ndarray, waiting: np.ndarray, start: int, stop: int,
) -> None:  # fmt: skip
    """Tries to merge each ``waiting`` vertex into a neighbour. A merge makes its neighbours wait again.

    It leaves out a vertex with a neighbour outside ``start:stop``, so other ranges can be swept meanwhile.
    """
    rim = np.empty((_RING, 2), np.uint32)
    removed = np.empty((stop - start, 2), np.uint32)
    lengths = np.empty(_RING, np.float32)
    disturbed = np.zeros(stop - start, np.bool_)
    for vertex in range(start, stop):
        count = counts[vertex]
        if not waiting[vertex] or disturbed[vertex - start] or count == 0 or count > MOST_NEIGHBOURS:
            continue
        waiting[vertex] = False
        removed[0, 0] = vertex
        removed[0, 1] = 0
        total = 1
        for n in range(count):
            number = around[vertex, n]
            rim[n, 0], rim[n, 1] = _opposite(triangles, number, vertex)
            waiting[vertex] |= (rim[n, 0] < start) | (rim[n, 0] >= stop)
            x, y, z = _edge(points, vertex, rim[n, 0])
            lengths[n] = x * x + y * y + z * z
            earlier = first[number]
            while earlier >= 0:
                removed[total, 0] = earlier
                removed[total, 1] = n
                earlier = following[earlier]
                total = total + 1
        if waiting[vertex]:
            continue
        limits = _limits(points, vertex, rim, count)
        for _ in range(min(count, 4)):
            nearest = 0
            for n in range(count):
                nearest = n if lengths[n] < lengths[nearest] else nearest
            target = rim[nearest, 0]
            lengths[nearest] = 1e30
            if (
                counts[target] + count - 4 <= MOST_NEIGHBOURS
                and _keeps_shape(points, rim, count, target, limits)
                and _keeps_topology(triangles, around, counts, rim, count, target)
                and _reassign_removed(points, tolerances, rim, count, target, removed, total)
            ):
                for n in range(count):
                    first[around[vertex, n]] = -1
                    waiting[rim[n, 0]] = True
                for m in range(total):
                    number = around[vertex, removed[m, 1]]
                    following[removed[m, 0]] = first[number]
                    first[number] = removed[m, 0]
                _merge(triangles, around, counts, vertex, rim, target)
                disturbed[target - start] = True
                break


@inlined
def _merge(
    triangles: np.ndarray, around: np.ndarray, counts: np.ndarray, vertex: int, rim: np.ndarray, target: int
) -> None:
    for n in range(counts[vertex]):
        number = around[vertex, n]
        if rim[n, 0] != target and rim[n, 1] != target:
            triangles[number, 0] = target
            triangles[number, 1] = rim[n, 0]
            triangles[number, 2] = rim[n, 1]
            around[target, counts[target]] = number
            counts[target] += 1
            continue
        triangles[number, 0] = -1
        for side in range(2):
            corner = rim[n, side]
            counts[corner] -= 1
            for m in range(counts[corner]):
                if around[corner, m] == number:
                    around[corner, m] = around[corner, counts[corner]]
    counts[vertex] = 0
