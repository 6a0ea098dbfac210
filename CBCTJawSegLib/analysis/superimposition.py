"""Rigid registration of two scans of one patient, on the grey values of one part of the head.

It matches *detail*, which is a voxel's grey value minus the mean of its surroundings. So the scanners, their
grey scales and their shading may differ. Places that disagree, such as a new plate, get little weight.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from scipy.spatial.transform import Rotation

from ..anatomy.cephalometry.field import Field
from ..core.filters import blur, downsample
from ..core.result import Result
from ..core.sampling import sample
from ..geometry import Volume, about, apply

BLURS_MM = (2.0, 1.0, 0.6)
"""The blurs of the pyramid. The first corrects a start that is 5 mm off, and the last is as sharp
as a scan.
"""
TEXTURE_MM = (1.0, 2.0)
"""Agreement is judged on the band between these two blurs, which has little noise and tells people apart."""
CUBE_MM = 20.0
"""The side of the cubes in which the agreement is measured."""
SURROUNDINGS_MM = 4.0
"""The blur that gives the mean of a voxel's surroundings."""
EDGE_MM = 3.0
"""Nearer to the edge of a field, blurring mixes the padding in."""
METAL = 0.5
"""Metal is brighter than the densest bone and teeth, by this share of their contrast with air."""
MIN_POINTS = 200
CONVERGED_MM = 0.003
_STEPS = 25
_CAUCHY = 2.385 * 1.4826
"""The scale of the Cauchy weights, in median residuals. It gives 95% efficiency on Gaussian noise."""


class Detail:
    """One scan, prepared for matching."""

    def __init__(self, scan: sitk.Image, result: Result) -> None:
        self.scan = scan
        self.field = Field.of_result(result, scan)
        fine = downsample(Volume.view_of(scan), BLURS_MM[-1])
        np.nan_to_num(fine.array, copy=False)
        coarse = downsample(fine, SURROUNDINGS_MM / 2)
        inside = self.field.holds(coarse.grid.points_mm().reshape(-1, 3), SURROUNDINGS_MM / 2)
        inside = inside.reshape(coarse.grid.shape)
        is_metal = np.zeros(fine.grid.shape, bool)
        if inside.any():
            # Padding and metal are clipped, because their values can lie far outside the range from air to
            # bone.
            air, bone = np.percentile(coarse.array[inside], (0.5, 99))
            is_metal = fine.array > bone + METAL * (bone - air)
            fine.array.clip(air, 2 * bone - air, out=fine.array)
            coarse = downsample(fine, SURROUNDINGS_MM / 2)
        total, weight = (blur(coarse.with_array(a), SURROUNDINGS_MM) for a in (coarse.array * inside, inside))
        self._surroundings = total.with_array(total.array / np.maximum(weight.array, 1e-3))
        self._metal = downsample(fine.with_array(is_metal), TEXTURE_MM[0], sigma_mm=TEXTURE_MM[1])
        self._levels = {mm: downsample(fine, 0.75 * mm, sigma_mm=mm) for mm in BLURS_MM}

    def at(self, points_mm: np.ndarray, blur_mm: float) -> np.ndarray:
        return sample(self._levels[blur_mm], points_mm) - sample(self._surroundings, points_mm)

    def texture(self, points_mm: np.ndarray) -> np.ndarray:
        fine, coarse = (sample(self._levels[mm], points_mm) for mm in TEXTURE_MM)
        return fine - coarse

    def is_by_metal(self, points_mm: np.ndarray) -> np.ndarray:
        return sample(self._metal, points_mm) > 0.005

    def gradient(self, points_mm: np.ndarray, blur_mm: float) -> np.ndarray:
        steps = np.eye(3) * blur_mm / 2
        level = self._levels[blur_mm]
        rises = [sample(level, points_mm + step) - sample(level, points_mm - step) for step in steps]
        return np.column_stack(rises) / blur_mm


@dataclass(frozen=True)
class Match:
    """``first_to_second`` is a 4 x 4 matrix. ``agreement`` is a correlation, so at most 1."""

    first_to_second: np.ndarray
    agreement: float

    @cached_property
    def second_to_first(self) -> np.ndarray:
        return np.linalg.inv(self.first_to_second)


def in_both(first: Detail, second: Detail, points_mm: np.ndarray, first_to_second: np.ndarray) -> np.ndarray:
    """Which points of the first scan lie well inside both fields."""
    return first.field.holds(points_mm, EDGE_MM) & second.field.holds(
        apply(first_to_second, points_mm), EDGE_MM
    )


def superimpose(
    first: Detail,
    second: Detail,
    points_mm: np.ndarray,
    start: np.ndarray,
    *,
    turning: bool = True,
    blurs_mm: tuple[float, ...] = BLURS_MM,
) -> Match | None:
    """Refines the matrix ``start`` on points of the first scan. None if the fields share too few of them.

    If ``blurs_mm`` is empty, it only measures the agreement at the start.
    """
    matrix = start
    shared = points_mm[in_both(first, second, points_mm, start)]
    for blur_mm in blurs_mm:
        if len(shared) >= MIN_POINTS:
            # A blurred image has few independent samples, so fewer points are needed.
            some = shared[:: max(1, min(round(blur_mm**2), len(shared) // (10 * MIN_POINTS)))]
            matrix = _refine(first.at(some, blur_mm), second, some, matrix, blur_mm, turning)
            shared = points_mm[in_both(first, second, points_mm, matrix)]
    if len(shared) < MIN_POINTS:
        return None
    # A new implant or plate says nothing about whose bone it is in.
    is_clear = ~first.is_by_metal(shared) & ~second.is_by_metal(apply(matrix, shared))
    shared = shared[is_clear] if is_clear.sum() >= MIN_POINTS else shared
    return Match(matrix, _agreement(first.texture(shared), second.texture(apply(matrix, shared)), shared))


def _agreement(here: np.ndarray, there: np.ndarray, points_mm: np.ndarray) -> float:
    """Return the median correlation in small cubes, so that surgery in under half of them has no effect.

    Each cube is weighted by the amount of texture that it has in the first scan.
    """
    cubes = ((points_mm - points_mm.min(axis=0)) / CUBE_MM).astype(int)
    cubes = np.ravel_multi_index(cubes.T, cubes.max(axis=0) + 1)
    own = np.bincount(cubes, here * here)
    other = np.bincount(cubes, there * there)
    correlations = np.bincount(cubes, here * there) / np.maximum(np.sqrt(own * other), 1e-20)
    weights = np.sqrt(own * np.bincount(cubes)) + 1e-20
    return float(np.quantile(correlations, 0.5, weights=weights, method="inverted_cdf"))


def _refine(
    fixed: np.ndarray,
    second: Detail,
    points_mm: np.ndarray,
    matrix: np.ndarray,
    blur_mm: float,
    turning: bool,
) -> np.ndarray:
    """Gauss-Newton steps on the motion, with a gain and an offset between the two grey scales."""
    basis = np.column_stack([fixed, np.ones(len(fixed))])
    weights = np.ones(len(fixed))
    for _ in range(_STEPS):
        moved = apply(matrix, points_mm)
        moving = second.at(moved, blur_mm)
        gradient = second.gradient(moved, blur_mm)
        centre = moved.mean(axis=0)
        residuals = moving - basis @ _solve(basis, moving, weights)
        weights = 1 / (1 + (residuals / (_CAUCHY * np.median(np.abs(residuals)) + 1e-20)) ** 2)
        design = np.column_stack([gradient, np.cross(moved - centre, gradient) * turning, basis])
        shift, turn = _solve(design, -residuals, weights)[:6].reshape(2, 3)
        step = about(centre, Rotation.from_rotvec(turn).as_matrix(), shift)
        matrix = step @ matrix
        if (
            np.abs(apply(step, moved[::50]) - moved[::50]).max()
            < CONVERGED_MM * (blur_mm / BLURS_MM[-1]) ** 2
        ):
            break
    return matrix


def _solve(design: np.ndarray, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weighted = design.T * weights
    return np.linalg.lstsq(weighted @ design, weighted @ values, rcond=None)[0]
