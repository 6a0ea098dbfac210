"""Seeded ways to spoil a real scan: a field of any usual size and place, a tilt, and one further flaw."""

import io
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from PIL import Image
from scipy import ndimage

from CBCTJawSegLib import Result
from CBCTJawSegLib.anatomy.cephalometry.placement import Placement
from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, UPPER_TEETH
from CBCTJawSegLib.geometry import Grid, Volume, about, apply

FIELDS_MM = ((50, 50), (60, 60), (80, 50), (80, 80), (100, 100), (120, 90), (150, 130), (160, 160))
"""Diameters and heights."""
FLAWS = ("none", "padding", "JPEG", "noise", "motion", "tooth removed", "bone removed")
RESECTIONS_MM = {
    "body": ((8, -12, -50), (50, 16, 3)),
    "condyle": ((30, 42, 22), (70, 75, 55)),
    "angle": ((25, 28, -40), (65, 70, 3)),
}
"""Boxes in the left half of the head model."""
COARSEST_VOXEL_MM = 0.8


@dataclass(frozen=True)
class Spoilt:
    """A spoilt scan. ``motion`` takes the source's points to it, and ``removed`` is a mask on the source."""

    scan: Volume
    description: str
    motion: np.ndarray
    removed: Volume

    def shows(self, source_mm: np.ndarray, margin_mm: float) -> np.ndarray:
        """Return whether each of the source's points (n, 3) is still there, and so far inside the field."""
        x, y, z = apply(self.motion, source_mm).T
        radius_mm, _, top_mm = self.scan.grid.corners_mm().max(axis=0) - margin_mm
        index = np.rint(apply(self.removed.grid.mm_to_index, source_mm)).astype(int)
        is_removed = self.removed.array[tuple(index.clip(0, np.array(self.removed.grid.shape) - 1).T)]
        return (np.hypot(x, y) < radius_mm) & (np.abs(z) < top_mm) & ~is_removed


def spoil(source: Volume, result: Result, seed: int) -> Spoilt:
    """``source`` has air at 0, and ``result`` is its result. Seeds in turn run through fields and flaws."""
    rng = np.random.default_rng(seed)
    diameter_mm, height_mm = FIELDS_MM[seed % len(FIELDS_MM)]
    flaw = FLAWS[seed % len(FLAWS)]
    labels = Volume.of(result.labels)
    bone = float(np.median(source.array[labels.array == MANDIBLE]))
    removed = _removed(flaw, labels, result, rng)
    if removed.any():
        source = source.with_array(painted_over(source.array, removed, bone, rng))

    off_centre_mm = rng.uniform(-1, 1, 3) * ((24, 10, 14) if diameter_mm < 70 else (5, 5, 10))
    usual_mm = np.array([0, max(diameter_mm / 2 - 36, 0), max(height_mm / 2 - 50, 0)])
    centre_mm = Placement.of(result).to_scan(usual_mm + off_centre_mm)
    turn = rotation(*rng.uniform(-1, 1, 3) * (20, 12, 12))
    motion = about(np.zeros(3), turn, -turn @ centre_mm)
    half_mm = np.array([diameter_mm, diameter_mm, height_mm]) / 2
    grid = Grid.spanning(-half_mm, half_mm, min(source.grid.spacing_mm.min(), COARSEST_VOXEL_MM))
    grey = moved(source, motion, grid)
    if flaw == "motion":
        jerk = about(np.zeros(3), rotation(*rng.normal(0, 0.4, 3)), rng.normal(0, 0.5, 3))
        grey = (moved(source, jerk @ motion, grid) + moved(source, np.linalg.inv(jerk) @ motion, grid)) / 2
    grey += bone * (0.07 if flaw == "noise" else 0.015) * rng.standard_normal(grey.shape, np.float32)

    y, x = np.indices(grid.shape[1:]) - (grid.shape[1] - 1) / 2
    grey[:, np.hypot(x, y) > grid.shape[1] / 2] = rng.choice([-3024, 5000]) if flaw == "padding" else 0
    stored = _through_jpeg(grey / bone) if flaw == "JPEG" else grey.round().astype(np.int16)
    description = f"{diameter_mm} x {height_mm} mm, {flaw}"
    return Spoilt(Volume(stored, grid), description, motion, labels.with_array(removed))


def moved(source: Volume, motion: np.ndarray, grid: Grid) -> np.ndarray:
    """Return a moved scan on a grid. It is interpolated by splines, so that it stays sharp."""
    turned = Volume(source.array, Grid(source.grid.shape, motion @ source.grid.index_to_mm))
    part = turned.crop(turned.grid.box_around(grid.corners_mm(), 3))
    like = Volume(np.zeros(grid.shape, np.uint8), grid).to_image()
    image = sitk.Resample(part.to_image(), like, sitk.Transform(), sitk.sitkBSpline, 0, sitk.sitkFloat32)
    return sitk.GetArrayFromImage(image).clip(0)


def painted_over(grey: np.ndarray, gap: np.ndarray, bone: float, rng: np.random.Generator) -> np.ndarray:
    """Fill a gap with the soft tissue around it, and with grain. ``bone`` is the mandible's grey value."""
    (tight,) = ndimage.find_objects(gap.view(np.uint8))
    box = tuple(slice(max(side.start - 20, 0), side.stop + 20) for side in tight)
    part = grey[box].astype(np.float32)
    soft = np.median(part[(part > 0.2 * bone) & (part < 0.8 * bone) & ~gap[box]])
    is_soft = np.float32((np.abs(part - soft) < soft / 3) & (part < (soft + bone) / 2) & ~gap[box])
    level = ndimage.gaussian_filter(part * is_soft, 8) / (ndimage.gaussian_filter(is_soft, 8) + 1e-9)
    grain = ndimage.gaussian_filter(rng.standard_normal(part.shape), 1)
    share = ndimage.gaussian_filter(gap[box].astype(np.float32), 1)
    painted = grey.copy()
    painted[box] = part + share * (level + 0.015 * bone * grain / grain.std() - part)
    return painted


def _removed(flaw: str, labels: Volume, result: Result, rng: np.random.Generator) -> np.ndarray:
    """Return the mask of one tooth or of a piece of the mandible, with a millimetre around it."""
    margin = np.ceil(1 / labels.grid.spacing_mm)
    if flaw == "tooth removed":
        teeth = sitk.GetArrayViewFromImage(result.extras["teeth"])
        own = teeth == rng.choice([11, 41, 16, 26, 36, 46, 35, 47])
        return dilate(own, margin) & (own | (teeth == 0))
    removed = np.zeros(labels.grid.shape, bool)
    if flaw == "bone removed":
        low_mm, high_mm = RESECTIONS_MM[rng.choice(list(RESECTIONS_MM))]
        near = dilate(np.isin(labels.array, (MANDIBLE, LOWER_TEETH)), margin)
        near &= ~np.isin(labels.array, (MAXILLA, UPPER_TEETH))
        in_model_mm = Placement.of(result, MANDIBLE).to_model(
            apply(labels.grid.index_to_mm, np.argwhere(near))
        )
        in_model_mm[:, 0] *= rng.choice([-1, 1])
        removed[near] = ((in_model_mm > low_mm) & (in_model_mm < high_mm)).all(axis=1)
    return removed


def _through_jpeg(grey: np.ndarray) -> np.ndarray:
    """``grey`` has the mandible at 1. The padding is then no longer constant."""
    planes = (grey.clip(0, 3) / 3 * 243 + 12).astype(np.uint8)
    for plane in planes:
        Image.fromarray(plane).save(file := io.BytesIO(), "JPEG", quality=90)
        plane[:] = Image.open(file)
    return planes
