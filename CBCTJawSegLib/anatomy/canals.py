"""Traces each mandibular canal as the best path through the canal network's evidence for it.

The path runs through cross-sections along the model's canal, which only says where to look.
"""

from dataclasses import dataclass
from itertools import pairwise, product

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ..core.intensity import Normalised
from ..core.numerics.warp import Warp
from ..core.result import Canal
from ..core.sampling import Resampler, sample
from ..core.structures import LOWER_TEETH, MANDIBLE
from ..core.system.onnx_runtime import Session
from ..geometry import Volume, six_around
from ..model.coordinates import CANAL_COURSE_MM, MENTAL_FORAMEN_MM, MIRRORS
from ..networks.canal import OFFSETS_MM, PIXEL_MM, corners_of, middles_of, read_canal, section_points_mm
from ..networks.odds import STRONGEST

CENTRING_MM = 0.6
"""The log-odds are blurred this much within a section, so that they are highest at the canal's centre."""
UNKNOWN = -5.0
"""The log-odds of a pixel outside the field of view."""
RIM_MM = 3.0
"""Nothing counts as seen this near the field's edge, since the network may take that for a canal's wall."""
BENDING = 1.5
"""The cost of each turn of the path, in nats."""
STRAYING_MM = 9.0
"""A pixel this far from the model's course costs one nat."""
FAINTEST = -3.0
"""Lower log-odds count as this, so that the path bridges a hidden stretch and does not follow its noise."""
SEEN = 40.0
"""A stretch is seen if the path's lead over every rival, plus its weighted log-odds, exceeds this."""
ODDS_WEIGHT = 8.0
"""The weight of the log-odds in that sum. Both values were chosen on generated scans."""
RIVAL_MM = 2.2
"""A rival path is one that passes at least this far away. Anything nearer may be the same canal."""
SHORTEST_MM = 8.0
"""A shorter stretch does not count as seen, since the shape of the bone alone can suggest one."""
UNLIKELY = -1.0
"""Ends with lower log-odds are cut off."""
COARSEST_VOXEL_MM = 1.6
RADII_MM = (0.9, 2.2)
FORAMEN_REACH_MM = 9.0
"""The mental foramen is looked for this far around its place in the model."""
POINT_EVERY = 3
"""The canal's curve gets one point for this many cross-sections."""
_SLOPES = tuple(product((-1, 0, 1), repeat=2))


@dataclass(frozen=True)
class Sections:
    """Arrays (section, row, column) from the back to the front. ``depth_mm`` is 0 outside the bone."""

    points_mm: np.ndarray
    log_odds: np.ndarray
    depth_mm: np.ndarray
    measured: np.ndarray

    @property
    def step_mm(self) -> float:
        """The distance between sections, which follows the size of the jaw."""
        return float(np.linalg.norm(np.diff(middles_of(self.points_mm), axis=0), axis=1).mean())


def trace_canal(network: Session, scan: Normalised, labels: Volume, warp: Warp, side: str) -> Canal | None:
    """Trace the canal on one side of a labelled mandible. Returns None if no stretch of it is seen."""
    knots_mm = warp.to_scan(CANAL_COURSE_MM * MIRRORS[side]).astype(float)
    points_mm = section_points_mm(knots_mm, warp.matrix[:3, 0] * MIRRORS[side][0])
    sections = _cut_sections(network, scan, labels, points_mm)
    if sections is None:
        return None
    evidence = ndimage.gaussian_filter(sections.log_odds, CENTRING_MM / PIXEL_MM, axes=(1, 2))
    path, lead = best_path(np.logaddexp(evidence, FAINTEST) - _prior_cost(sections))
    at = (np.arange(len(path)), *path.T)
    along = ndimage.uniform_filter1d(evidence[at], 5)
    centres_mm, areas_mm2 = _lumens(sections, path)
    line_mm = ndimage.gaussian_filter1d(centres_mm, 1.5, axis=0, mode="nearest")
    is_in_field = scan.field.is_measured(six_around(line_mm, RIM_MM)).all(axis=1)
    is_clear = (lead + ODDS_WEIGHT * along > SEEN) & is_in_field
    seen = ndimage.binary_opening(is_clear, np.ones(round(SHORTEST_MM / sections.step_mm)))
    inside = ndimage.binary_closing(sections.depth_mm[at] > 0, np.ones(7)) & sections.measured[at]
    likely = np.flatnonzero(inside & (along > UNLIKELY))
    if not len(likely):
        return None
    first, last = likely[[0, -1]]
    expected_mm = warp.to_scan(MENTAL_FORAMEN_MM * MIRRORS[side])
    foramen_mm = _mental_foramen(sections, labels, expected_mm, line_mm[first : last + 1])
    if foramen_mm is not None:
        # The canal turns outward a little behind the foramen.
        last = min(last, int(np.linalg.norm(line_mm - foramen_mm, axis=1).argmin()) - 2)
    if last - first < SHORTEST_MM / sections.step_mm or not seen[first : last + 1].any():
        return None
    kept = first + _sections_to_keep(seen[first : last + 1])
    points = line_mm[kept].tolist()
    flags = seen[kept].tolist()
    if foramen_mm is not None:
        points = [*points, foramen_mm.tolist()]
        flags = [*flags, False]
    course = tuple((round(x, 2), round(y, 2), round(z, 2)) for x, y, z in points)
    radius_mm = np.sqrt(np.median(areas_mm2[along >= min(0, along.max())]) / np.pi)
    return Canal(side, course, tuple(flags), round(float(np.clip(radius_mm, *RADII_MM)), 1))


def _sections_to_keep(seen: np.ndarray) -> np.ndarray:
    """Choose the sections that become the curve's points. Each seen stretch begins and ends with one."""
    ends = np.unique([0, *np.flatnonzero(seen & ~ndimage.binary_erosion(seen)), len(seen) - 1])
    between = [np.linspace(a, b, max((b - a) // POINT_EVERY, 2) + 1) for a, b in pairwise(ends)]
    return np.unique(np.concatenate(between).round().astype(int))


def _cut_sections(network: Session, scan: Normalised, labels: Volume, points: np.ndarray) -> Sections | None:
    """Returns None if the sections hold hardly any mandible."""
    part = labels.crop(labels.grid.box_around(corners_of(points), 1))
    bone = sample(part.with_array(part.array == MANDIBLE), points, outside=0) > 0.5
    depth_mm = ndimage.distance_transform_edt(bone, (1e3, PIXEL_MM, PIXEL_MM)).clip(0, 10)
    if np.count_nonzero(depth_mm > 1) < 1000:
        return None
    measured = scan.field.is_measured(points)
    log_odds = read_canal(network, scan.grey, points).clip(-STRONGEST, STRONGEST)
    return Sections(points, np.where(measured, log_odds, UNKNOWN), depth_mm, measured)


def _prior_cost(sections: Sections) -> np.ndarray:
    """Return the cost of straying from the course and of leaving the bone, which is free at the back."""
    straying = (np.square(OFFSETS_MM) + np.square(OFFSETS_MM[:, None])) / STRAYING_MM**2
    entered = np.clip(np.arange(len(sections.depth_mm)) * sections.step_mm / 8 - 1.5, 0, 1)[:, None, None]
    return straying + 3 * entered * np.clip(1.5 - sections.depth_mm, 0, 1) * sections.measured


def _lumens(sections: Sections, path: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the centre and the area of what the network takes for canal around the path, in each section."""
    weights = expit(sections.log_odds) * (
        _away_from_path_mm(path, sections.log_odds.shape) < RADII_MM[1] + 0.4
    )
    areas_mm2 = np.count_nonzero(weights > 0.5, axis=(1, 2)) * PIXEL_MM**2
    # Where the network sees nothing, the path itself is the centre.
    weights[np.arange(len(path)), path[:, 0], path[:, 1]] += 1
    centres_mm = np.einsum("src,srcd->sd", weights, sections.points_mm) / weights.sum(axis=(1, 2))[:, None]
    return centres_mm, areas_mm2


def _away_from_path_mm(path: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    return PIXEL_MM * np.hypot(*(np.indices(shape[1:])[:, None] - path.T[..., None, None]))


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
    is_rival = _away_from_path_mm(path, gains.shape) > RIVAL_MM
    return path, through.max() - np.where(is_rival, through, -np.inf).max(axis=(1, 2))


def _mental_foramen(
    sections: Sections, labels: Volume, expected_mm: np.ndarray, path_mm: np.ndarray
) -> np.ndarray | None:
    """Return where the network's canal meets the bone's surface, or None if the path ends before there."""
    box = labels.grid.box_around([expected_mm], FORAMEN_REACH_MM)
    is_reached = np.linalg.norm(path_mm - expected_mm, axis=1).min() <= FORAMEN_REACH_MM
    if not is_reached or min(labels.array[box].shape) < 3:
        return None
    grid = labels.grid.crop(box).scaled(0.5 / labels.grid.spacing_mm)
    jaw = np.isin(Resampler(grid).labels(labels.crop(box)).array, (MANDIBLE, LOWER_TEETH))
    # Blurring bridges the foramen itself, which may be left out of the bone.
    closed = ndimage.gaussian_filter(jaw.astype(np.float32), 3)
    # The foramen lies in the front sections.
    front = slice(-round(3 * FORAMEN_REACH_MM / sections.step_mm), None)
    share = sample(Volume(closed, grid), sections.points_mm[front], outside=0)
    shell = (share > 0.55) & (share < 0.8) & sections.measured[front]
    if not shell.any():
        return None
    evidence = ndimage.gaussian_filter(sections.log_odds[front], (1, 2, 2))
    points = sections.points_mm[front][shell]
    gains = evidence[shell] - np.square(np.linalg.norm(points - expected_mm, axis=1) / 4)
    return points[gains.argmax()].astype(float)
