"""Traces each mandibular canal as the best path through cross-sections along the model's canal.

The model only says where to look. Whether a stretch counts as seen depends on the scan alone.
"""

from dataclasses import dataclass
from functools import cache
from itertools import product
from pathlib import Path

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage
from scipy.interpolate import CubicSpline

from ..core.intensity import Normalised
from ..core.meshes.surfaces import unit
from ..core.numerics import perceptron
from ..core.numerics.warp import Warp
from ..core.result import Canal
from ..core.sampling import Resampler, sample
from ..core.structures import LOWER_TEETH, MANDIBLE
from ..geometry import Volume
from ..model.coordinates import CANAL_COURSE_MM, MENTAL_FORAMEN_MM, MIRRORS

STEP_MM = 0.8
"""The distance between cross-sections."""
PIXEL_MM = 0.4
"""The pixel size of a cross-section."""
HALF = 20
"""A cross-section extends this many pixels to each side of the model's course."""
WEIGHTS_FILE = Path(__file__).with_name("canals.npz")
"""Made by ``tools/training``."""
PATCH = 7
"""The classifier sees this many pixels to each side."""
ODDS = (-4.0, 4.0)
"""The classifier's log-odds are clipped to this range."""
UNKNOWN = -1.5
"""The log-odds of a pixel outside the bone or the field of view."""
DIRECTIONS = 12
"""The canal's radius is measured in this many directions."""
BENDING = 2.0
"""The cost of each turn of the path, in nats."""
STRAYING_MM = 9.0
"""A pixel this far from the model's course costs one nat."""
SEEN = 2.5
"""A stretch counts as seen only if its mean log-odds are above this."""
LEAD = 14.0
"""It must also beat every rival path by this many nats."""
RIVAL_MM = 1.8
"""A rival path is one that passes at least this far away."""
SHORTEST_MM = 4.0
"""A shorter stretch does not count as seen."""
LEAST_SEEN = 0.2
"""A canal is not drawn if a smaller share of it is seen."""
COARSEST_VOXEL_MM = 1.6
RADII_MM = (1.0, 2.0)
POINT_EVERY = 3
"""The canal's curve gets one point for this many cross-sections."""
_SLOPES = tuple(product((-1, 0, 1), repeat=2))


@dataclass(frozen=True)
class Sections:
    """Arrays (section, row, column) from the back to the front. ``depth_mm`` is 0 outside the bone."""

    points_mm: np.ndarray
    grey: np.ndarray
    depth_mm: np.ndarray
    measured: np.ndarray

    def candidates(self) -> np.ndarray:
        return (self.depth_mm > 0) & self.measured

    def patches(self, pixels: np.ndarray, *, flipped: bool = False) -> np.ndarray:
        """Return the classifier's features, one row for each pixel.

        They are the contrast of the surrounding pixels with this one, and how the grey values change along
        the course.
        """
        grey = self.grey.clip(-0.4, 1.3)
        smooth = ndimage.gaussian_filter1d(grey, 1.3, axis=0)
        rough = ndimage.uniform_filter(np.abs(grey - ndimage.gaussian_filter1d(grey, 2.5, axis=0)), 3)
        near, texture = (
            sliding_window_view(
                np.pad(a, ((0, 0), (PATCH, PATCH), (PATCH, PATCH)), "edge"), (2 * PATCH + 1,) * 2, (1, 2)
            )
            for a in (smooth, rough)
        )
        at = tuple(pixels.T)
        way = -1 if flipped else 1
        lumen = ndimage.uniform_filter(smooth, (1, 3, 3))[at][:, None]
        contrast = near[:, :, :, ::way][at].reshape(len(pixels), (2 * PATCH + 1) ** 2) - lumen
        changes = texture[..., 1::3, 1::3][:, :, :, ::way][at].reshape(len(pixels), 25)
        # The contrast is compressed, so that a faint wall still counts beside a bright cortex.
        return np.concatenate([np.arcsinh(contrast * 12), 20 * changes, 4 * lumen], axis=1, dtype=np.float32)


def trace_canal(labels: Volume, scan: Normalised, warp: Warp, side: str) -> Canal | None:
    """Trace the canal on one side. Returns None if too little of it can be seen."""
    sections = cut_sections(labels, scan, warp, side)
    if np.count_nonzero(sections.depth_mm > 1) < 1000:
        return None
    evidence = _evidence(sections)
    path, lead = best_path(evidence - _prior_cost(sections))
    at = (np.arange(len(path)), *path.T)
    smooth = ndimage.gaussian_filter1d(sections.points_mm[at], 1.5, axis=0, mode="nearest")
    seen = (ndimage.uniform_filter1d(evidence[at], 5) > SEEN) & (lead > LEAD)
    seen = ndimage.binary_opening(seen, np.ones(round(SHORTEST_MM / STEP_MM)))
    inside = ndimage.binary_closing(sections.depth_mm[at] > 0, np.ones(7)) & sections.measured[at]
    if not inside.any():
        return None
    first, last = np.flatnonzero(inside)[[0, -1]]
    foramen_mm = _mental_foramen(
        labels, scan, warp.to_scan(MENTAL_FORAMEN_MM * MIRRORS[side]), smooth[first : last + 1]
    )
    if foramen_mm is not None:
        # The canal turns outward a little behind the foramen.
        last = min(last, int(np.linalg.norm(smooth - foramen_mm, axis=1).argmin()) - 2)
    if last - first < 2 * SHORTEST_MM / STEP_MM or seen[first : last + 1].mean() < LEAST_SEEN:
        return None
    kept = np.linspace(first, last, (last - first) // POINT_EVERY + 1).round().astype(int)
    points = smooth[kept].tolist()
    flags = seen[kept].tolist()
    if foramen_mm is not None:
        points = [*points, foramen_mm.tolist()]
        flags = [*flags, False]
    course = tuple((round(x, 2), round(y, 2), round(z, 2)) for x, y, z in points)
    return Canal(side, course, tuple(flags), _radius_mm(sections.grey, path, seen))


def cut_sections(labels: Volume, scan: Normalised, warp: Warp, side: str) -> Sections:
    knots = warp.to_scan(CANAL_COURSE_MM * MIRRORS[side]).astype(float)
    lengths = np.cumsum([0, *np.linalg.norm(np.diff(knots, axis=0), axis=1)])
    course = CubicSpline(lengths, knots, bc_type="natural")(np.arange(0, lengths[-1], STEP_MM))
    forward = unit(ndimage.gaussian_filter1d(np.gradient(course, axis=0), 8, axis=0, mode="nearest"))
    outward = unit(np.cross(forward, np.cross(warp.matrix[:3, 0], forward)))
    offsets = PIXEL_MM * np.arange(-HALF, HALF + 1)
    points = course[:, None, None] + offsets[:, None] * outward[:, None, None]
    points = points + offsets[:, None, None] * np.cross(forward, outward)[:, None, None]
    box = labels.grid.box_around(points, 1)
    if not labels.array[box].size:
        nothing = np.zeros(points.shape[:3])
        return Sections(points, nothing, nothing, nothing > 0)
    part = labels.crop(box)
    measured = scan.field.is_measured(points)
    bone = sample(part.with_array((part.array == MANDIBLE).astype(np.float32)), points, outside=0) > 0.5
    tooth = sample(part.with_array((part.array == LOWER_TEETH).astype(np.float32)), points, outside=0) > 0.5
    depth_mm = ndimage.distance_transform_edt(bone & ~tooth, (1e3, PIXEL_MM, PIXEL_MM)).clip(0, 10)
    return Sections(
        points,
        sample(scan.grey.crop(scan.grey.grid.box_around(points, 1)), points, outside=0),
        depth_mm,
        measured,
    )


def _evidence(sections: Sections) -> np.ndarray:
    """Return the log-odds that each pixel is the canal's centre."""
    evidence = np.full(sections.grey.shape, UNKNOWN, np.float32)
    candidates = sections.candidates()
    odds = perceptron.log_odds(_classifier(), sections.patches(np.argwhere(candidates)))
    evidence[candidates] = odds.clip(*ODDS)
    return evidence


@cache
def _classifier() -> perceptron.Layers:
    with np.load(WEIGHTS_FILE) as stored:
        return list(stored.values())


def _prior_cost(sections: Sections) -> np.ndarray:
    """Return the cost of straying from the course and of leaving the bone.

    At the back, leaving it is free.
    """
    offsets = PIXEL_MM * np.arange(-HALF, HALF + 1)
    straying = (np.square(offsets) + np.square(offsets[:, None])) / STRAYING_MM**2
    entered = np.clip(np.arange(len(sections.grey)) * STEP_MM / 8 - 1.5, 0, 1)[:, None, None]
    return straying + 3 * entered * np.clip(1.5 - sections.depth_mm, 0, 1) * sections.measured


def best_path(gains: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the best path's pixel (row, column) in each section, and its lead there over the best rival."""
    turns = BENDING * np.square(np.array(_SLOPES)[:, None] - _SLOPES).sum(axis=-1)

    def swept(stack: np.ndarray, way: int) -> np.ndarray:
        """Return the best total of the earlier sections, for each (section, slope, row, column)."""
        totals = np.zeros((len(stack), len(_SLOPES), *stack.shape[1:]), np.float32)
        for n in range(1, len(stack)):
            leaving = (totals[n - 1, :, None] - turns[..., None, None]).max(axis=0) + stack[n - 1]
            edged = np.pad(leaving, ((0, 0), (1, 1), (1, 1)), constant_values=-1e6)
            for slope, (row, column) in enumerate(way * np.array(_SLOPES)):
                totals[n, slope] = edged[slope, 1 - row :, 1 - column :][: stack.shape[1], : stack.shape[2]]
        return totals

    behind = swept(gains, 1)
    ahead = swept(gains[::-1], -1)[::-1]
    through = np.max(
        [(behind - turn[:, None, None]).max(axis=1) + ahead[:, n] for n, turn in enumerate(turns)], 0
    )
    through += gains
    path = np.array([np.unravel_index(section.argmax(), section.shape) for section in through])
    away_mm = PIXEL_MM * np.hypot(*(np.indices(gains.shape[1:])[:, None] - path.T[..., None, None]))
    return path, through.max() - np.where(away_mm > RIVAL_MM, through, -np.inf).max(axis=(1, 2))


def _mental_foramen(
    labels: Volume, scan: Normalised, expected_mm: np.ndarray, path_mm: np.ndarray
) -> np.ndarray | None:
    """Return the darkest spot of the cortex near the expected place, or None if the path ends before it."""
    box = labels.grid.box_around([expected_mm], 9)
    if np.linalg.norm(path_mm - expected_mm, axis=1).min() > 9 or min(labels.array[box].shape) < 3:
        return None
    grid = labels.grid.crop(box).scaled(0.5 / labels.grid.spacing_mm)
    jaw = np.isin(Resampler(grid).labels(labels.crop(box)).array, (MANDIBLE, LOWER_TEETH))
    # Closing bridges the foramen itself, which may be left out of the bone.
    closed = ndimage.gaussian_filter(jaw.astype(np.float32), 3)
    shell = (closed > 0.55) & (closed < 0.8)
    if not shell.any():
        return None
    grey = Resampler(grid).values(scan.grey.crop(box)).array
    cortex = ndimage.gaussian_filter(grey * shell, 2) / (ndimage.gaussian_filter(shell * 1.0, 2) + 1e-6)
    points = grid.points_mm()[shell]
    costs = cortex[shell] + np.square(np.linalg.norm(points - expected_mm, axis=1) / 11)
    return points[costs.argmin()].astype(float)


def _radius_mm(grey: np.ndarray, path: np.ndarray, seen: np.ndarray) -> float:
    """Return the radius at which the grey value rises fastest, over the stretches that are seen."""
    radii = np.arange(0.6, 2.5, 0.2)
    turns = np.exp(2j * np.pi * np.arange(DIRECTIONS) / DIRECTIONS) * radii[:, None] / PIXEL_MM
    places = (path[seen] @ (1, 1j))[:, None, None] + turns
    index = np.broadcast_arrays(np.flatnonzero(seen)[:, None, None], places.real, places.imag)
    profile = np.median(ndimage.map_coordinates(grey, index, order=1, mode="nearest"), axis=(0, 2))
    return round(float(np.clip(radii[np.diff(profile).argmax()] + 0.1, *RADII_MM)), 1)
