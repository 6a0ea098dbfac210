"""Reduces the number of triangles of a closed surface, within a bound on the error.

VTK's decimators either give no bound or tear a closed surface, and take ten times as long as the rest of the
meshing. Here a vertex is merged into a neighbour only if the mesh keeps its topology, no triangle turns over,
and every vertex removed so far stays within its tolerance of the triangles that replace it.
"""

import numpy as np
from numpy.typing import ArrayLike

from ..system.threads import inlined, kernel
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
_TOLERANCE_SHARES = (0.4, 0.4, 1.0, 1.0, 1.0, 1.0, 1.0)
"""The share of the tolerance that each sweep may use. Cheap merges come first, which leaves fewer triangles.
"""
_RING = 2 * MOST_NEIGHBOURS


def decimate(surface: Surface, tolerance_mm: ArrayLike) -> Surface:
    """Removes vertices, such that each removed one stays within its tolerance of the new surface.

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
    before = 0.0
    for share in _TOLERANCE_SHARES:
        waiting |= share != before
        _sweep(points, tolerances * np.float32(share), triangles, around, counts, first, following, waiting)
        before = share
    return surface.keeping(triangles[triangles[:, 0] >= 0])


@kernel
def _triangles_around(triangles: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    around = np.empty((count, _RING), np.int32)
    counts = np.zeros(count, np.int32)
    for number in range(len(triangles)):
        for corner in range(3):
            vertex = triangles[number, corner]
            around[vertex, min(counts[vertex], _RING - 1)] = number
            counts[vertex] += 1
    return around, counts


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
    scale = 1 / (uu * vv - uv * uv)
    s = (pu * vv - pv * uv) * scale
    t = (pv * uu - pu * uv) * scale
    if s < 0:
        s = 0.0
        t = min(max(pv / vv, 0.0), 1.0)
    elif t < 0:
        s = min(max(pu / uu, 0.0), 1.0)
        t = 0.0
    elif s + t > 1:
        t = min(max((pv - pu - uv + uu) / (uu + vv - 2 * uv), 0.0), 1.0)
        s = 1 - t
    return (x - s * ux - t * vx) ** 2 + (y - s * uy - t * vy) ** 2 + (z - s * uz - t * vz) ** 2


@inlined
def _normal(p: np.ndarray, a: int, b: int, c: int) -> tuple[float, float, float, float]:
    """A triangle's normal, as long as twice its area, and the sum of its squared sides."""
    ux, uy, uz = _edge(p, a, b)
    vx, vy, vz = _edge(p, a, c)
    sides = 2 * (ux * (ux - vx) + uy * (uy - vy) + uz * (uz - vz) + vx * vx + vy * vy + vz * vz)
    return uy * vz - uz * vy, uz * vx - ux * vz, ux * vy - uy * vx, sides


@kernel
def _keeps_shape(points: np.ndarray, vertex: int, rim: np.ndarray, count: int, target: int) -> bool:
    """Tells whether merging ``vertex`` into ``target`` leaves no sliver and no crease.

    ``rim`` holds, for each triangle around the vertex, the edge opposite the vertex.
    """
    mx = my = mz = 0.0
    for n in range(count):
        x, y, z, _ = _normal(points, vertex, rim[n, 0], rim[n, 1])
        mx = mx + x
        my = my + y
        mz = mz + z
    scale = 1 / np.sqrt(mx * mx + my * my + mz * mz + 1e-30)
    least_facing = LEAST_FACING[1]
    least_shape = LEAST_SHAPE[1]
    for hub in (vertex, target):
        for n in range(count):
            if rim[n, 0] != hub and rim[n, 1] != hub:
                x, y, z, sides = _normal(points, hub, rim[n, 0], rim[n, 1])
                area = np.sqrt(x * x + y * y + z * z + 1e-30)
                facing = (x * mx + y * my + z * mz) * scale / area
                shape = area / sides
                if hub == vertex:
                    least_facing = min(least_facing, facing)
                    least_shape = min(least_shape, shape)
                elif facing < max(least_facing, LEAST_FACING[0]) or shape < max(least_shape, LEAST_SHAPE[0]):
                    return False
    return True


@kernel
def _keeps_topology(
    triangles: np.ndarray, around: np.ndarray, counts: np.ndarray, rim: np.ndarray, count: int, target: int
) -> bool:
    """Tests the link condition, under which a merge keeps the mesh's topology.

    The two vertices must share exactly two neighbours, and each of those must keep three triangles.
    """
    shared = 0
    for n in range(counts[target]):
        corners = triangles[around[target, n]]
        neighbour = corners[1] if corners[0] == target else corners[2] if corners[1] == target else corners[0]
        for m in range(count):
            if rim[m, 0] == neighbour:
                shared += 1 if counts[neighbour] > 3 else 3
    return shared == 2


@kernel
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
    counts: np.ndarray, first: np.ndarray, following: np.ndarray, waiting: np.ndarray,
) -> None:  # fmt: skip
    """Tries to merge each ``waiting`` vertex into a neighbour. A merge makes its neighbours wait again."""
    rim = np.empty((_RING, 2), np.int64)
    removed = np.empty((len(points), 2), np.int64)
    lengths = np.empty(_RING, np.float32)
    disturbed = np.zeros(len(points), np.bool_)
    for vertex in range(len(points)):
        count = counts[vertex]
        if not waiting[vertex] or disturbed[vertex] or count == 0 or count > MOST_NEIGHBOURS:
            continue
        waiting[vertex] = False
        removed[0, 0] = vertex
        removed[0, 1] = 0
        total = 1
        for n in range(count):
            number = around[vertex, n]
            corner = 0 if triangles[number, 0] == vertex else 1 if triangles[number, 1] == vertex else 2
            rim[n, 0] = triangles[number, (corner + 1) % 3]
            rim[n, 1] = triangles[number, (corner + 2) % 3]
            lengths[n] = 0
            for axis in range(3):
                lengths[n] += (points[rim[n, 0], axis] - points[vertex, axis]) ** 2
            earlier = first[number]
            while earlier >= 0:
                removed[total, 0] = earlier
                removed[total, 1] = n
                earlier = following[earlier]
                total = total + 1
        for _ in range(min(count, 4)):
            nearest = 0
            for n in range(count):
                nearest = n if lengths[n] < lengths[nearest] else nearest
            target = rim[nearest, 0]
            lengths[nearest] = 1e30
            if (
                counts[target] + count - 4 <= MOST_NEIGHBOURS
                and _keeps_shape(points, vertex, rim, count, target)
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
                disturbed[target] = True
                break


@kernel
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
