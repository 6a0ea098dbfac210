"""Cone-beam projection on a circular orbit, and Feldkamp's reconstruction (FDK).

Lengths are in voxels, and the detector is a virtual one through the axis, with pixels as large as the voxels.
Volumes are (y, x, z) and projections (view, u, v), so that the inner loops run along memory. Columns are
taken a tile at a time, with one vertical magnification for the tile.
"""

from dataclasses import dataclass

import numpy as np

from CBCTJawSegLib.core.system.threads import kernel

TILE = 12
STRIP = 2 * TILE + 8
"""No tile casts a wider shadow than this."""


@dataclass(frozen=True)
class Orbit:
    """The source circles the axis at ``distance``, in the plane z = 0.

    Attributes:
        width: The detector's columns, centred on the axis.
        rows: The heights of its first and last row.
    """

    distance: float
    views: int
    width: int
    rows: tuple[int, int]

    def poses(self) -> np.ndarray:
        """For each view: its angle, and the object's shift in x, y and z."""
        poses = np.zeros((self.views, 4))
        poses[:, 0] = np.arange(self.views) * 2 * np.pi / self.views
        return poses

    def coverage(self, radius: np.ndarray, z: np.ndarray) -> np.ndarray:
        """The share of the views whose detector rows see a point."""
        edge = np.where(z > 0, self.rows[1], self.rows[0])
        nearest = self.distance * (np.abs(z) / np.maximum(np.abs(edge), 1e-3) - 1)
        return np.arccos(np.clip(nearest / np.maximum(radius, 1), -1, 1)) / np.pi


def project(
    volume: np.ndarray, first: np.ndarray, orbit: Orbit, motion: np.ndarray | float = 0.0
) -> np.ndarray:
    """Line integrals of a volume that starts at ``first`` (y, x, z). ``motion`` adds to its poses."""
    out = np.zeros((orbit.views, orbit.width, orbit.rows[1] - orbit.rows[0] + 1), np.float32)
    _project(volume, first, orbit.poses() + motion, orbit.distance, orbit.rows[0], out)
    return out


def ramp_filter(width: int, extension: int) -> np.ndarray:
    """The matrix that extends a cut-off row, fading over ``extension`` pixels, and ramp-filters it."""
    places = np.arange(-extension, width + extension)
    beyond = np.maximum(np.abs(places - (width - 1) / 2) - (width - 1) / 2, 0)
    extend = (
        np.eye(width)[places.clip(0, width - 1)] * np.cos(beyond / (extension + 1) * np.pi / 2)[:, None] ** 2
    )
    apart = np.arange(width)[:, None] - places
    ramp = np.where(apart == 0, 0.25, -(apart % 2) / (np.pi * np.maximum(np.abs(apart), 1)) ** 2)
    return (ramp @ extend).astype(np.float32)


def reconstruct(
    views: np.ndarray, orbit: Orbit, shape: tuple[int, ...], first: np.ndarray, *, extension: int
) -> np.ndarray:
    """FDK. Where a view's rows do not reach a voxel, its last row stands in, as in many scanners."""
    u = np.arange(orbit.width) - (orbit.width - 1) / 2
    slant = (orbit.distance / np.hypot(orbit.distance, u)).astype(np.float32)
    filtered = (ramp_filter(orbit.width, extension) * slant) @ views
    out = np.zeros(shape, np.float32)
    _back_project(filtered, first, orbit.poses(), orbit.distance, orbit.rows[0], out)
    return out * np.float32(np.pi / orbit.views)


@kernel
def _resample_row(source: np.ndarray, low: np.ndarray, share: np.ndarray, out: np.ndarray) -> None:
    for k in range(len(out)):
        below = source[low[k]]
        out[k] += below + share[k] * (source[low[k] + np.uint32(1)] - below)


@kernel
def _taps(start: float, step: float, size: int, low: np.ndarray, share: np.ndarray) -> None:
    for k in range(len(low)):
        at = min(
            max(np.float32(start) + np.float32(step) * np.float32(k), np.float32(0)), np.float32(size - 1.001)
        )
        low[k] = np.uint32(at)
        share[k] = at - np.float32(low[k])


@kernel
def _project(
    volume: np.ndarray, first: np.ndarray, poses: np.ndarray, distance: float, row: int, out: np.ndarray
) -> None:
    ny, nx, nz = volume.shape
    middle = (out.shape[1] - 1) / 2
    strip = np.zeros((STRIP, nz), np.float32)
    low = np.empty(out.shape[2], np.uint32)
    share = np.empty(out.shape[2], np.float32)
    for top in range(0, ny, TILE):
        for left in range(0, nx, TILE):
            if not volume[top : top + TILE, left : left + TILE].any():
                continue
            for view in range(len(poses)):
                c = np.cos(poses[view, 0])
                s = np.sin(poses[view, 0])
                x0 = first[1] + poses[view, 1]
                y0 = first[0] + poses[view, 2]
                x = x0 + left + TILE / 2
                y = y0 + top + TILE / 2
                zoom = distance / (distance - x * s + y * c)
                centre = (x * c + y * s) * zoom
                if abs(centre) > middle + TILE:
                    continue
                # Joseph's footprint, which leaves no moire between the lattice and the detector.
                ray = poses[view, 0] - np.arctan(centre / distance)
                reach = zoom * max(abs(np.cos(ray)), abs(np.sin(ray)))
                start = int(centre + middle) - STRIP // 2
                least = STRIP
                most = 0
                for j in range(top, min(top + TILE, ny)):
                    for i in range(left, min(left + TILE, nx)):
                        x = x0 + i
                        y = y0 + j
                        at = (x * c + y * s) * distance / (distance - x * s + y * c) + middle - start
                        a = max(int(at - reach) + 1, 0)
                        b = min(int(at + reach) + 1, STRIP)
                        least, most, column = min(least, a), max(most, b), volume[j, i]
                        for u in range(a, b):
                            weight = np.float32((1 - abs(u - at) / reach) * zoom / reach)
                            line = strip[u]
                            for k in range(nz):
                                line[k] += weight * column[k]
                _taps(row / zoom - first[2] - poses[view, 3], 1 / zoom, nz, low, share)
                for u in range(least, most):
                    if 0 <= start + u < out.shape[1]:
                        _resample_row(strip[u], low, share, out[view, start + u])
                    strip[u] = 0


@kernel
def _back_project(
    views: np.ndarray, first: np.ndarray, poses: np.ndarray, distance: float, row: int, out: np.ndarray
) -> None:
    ny, nx, nz = out.shape
    middle = (views.shape[1] - 1) / 2
    strip = np.zeros((STRIP, nz), np.float32)
    low = np.empty(nz, np.uint32)
    share = np.empty(nz, np.float32)
    for top in range(0, ny, TILE):
        for left in range(0, nx, TILE):
            tile_x = first[1] + left + TILE / 2
            tile_y = first[0] + top + TILE / 2
            if np.hypot(tile_x, tile_y) > middle + TILE:
                continue
            for view in range(len(poses)):
                c = np.cos(poses[view, 0])
                s = np.sin(poses[view, 0])
                zoom = distance / (distance - tile_x * s + tile_y * c)
                start = int((tile_x * c + tile_y * s) * zoom + middle) - STRIP // 2
                _taps(first[2] * zoom - row, zoom, views.shape[2], low, share)
                half = int(zoom * TILE * (abs(c) + abs(s)) / 2) + 4
                for u in range(max(STRIP // 2 - half, 0), min(STRIP // 2 + half, STRIP)):
                    strip[u] = 0
                    _resample_row(
                        views[view, min(max(start + u, 0), views.shape[1] - 1)], low, share, strip[u]
                    )
                for j in range(top, min(top + TILE, ny)):
                    for i in range(left, min(left + TILE, nx)):
                        x = first[1] + i
                        y = first[0] + j
                        near = distance / (distance - x * s + y * c)
                        at = min(max((x * c + y * s) * near + middle - start, 0.0), STRIP - 1.001)
                        u = int(at)
                        b = np.float32((at - u) * near * near)
                        a = np.float32(near * near) - b
                        one = strip[u]
                        other = strip[u + 1]
                        column = out[j, i]
                        for k in range(nz):
                            column[k] += a * one[k] + b * other[k]
