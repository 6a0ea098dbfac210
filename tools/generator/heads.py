"""The public head CTs as sources. All labels made here are model-labelled."""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from CBCTJawSegLib.core.filters import blur, dilate, distance_mm, downsample
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import MANDIBLE, MAXILLA, OTHER_DENSE
from CBCTJawSegLib.geometry import Grid, Volume, apply
from CBCTJawSegLib.model.distances import model_distances_mm
from CBCTJawSegLib.model.head_model import head_model
from CBCTJawSegLib.model.render import occlusal_height_mm

from ..head_model.subjects import solid
from .source import DEEPEST_MM, STEP_MM, Source, in_steps, stored_distances
from .truth import AIR, UNKNOWN

HEAD_VOXEL_MM = 0.6
SOFT_HU = 150
"""Soft tissue is stored in 8 bits, as its Hounsfield units plus this."""


def head_source(scan: Volume, rough: Volume, warps: dict[str, Warp]) -> Source:
    """From a CT in Hounsfield units, its ``rough`` labels, and the warps from the model to it."""
    corners = warps["upper"].to_scan(Grid.spanning((-88, -58, -72), (88, 165, 118), 2).corners_mm())
    low = scan.grid.corners_mm().min(axis=0)
    high = scan.grid.corners_mm().max(axis=0)
    grid = Grid.spanning(
        corners.min(axis=0).clip(low, high), corners.max(axis=0).clip(low, high), HEAD_VOXEL_MM
    )
    like = Volume(np.zeros(grid.shape, np.uint8), grid).to_image()
    cubic = sitk.Resample(scan.to_image(), like, sitk.Transform(), sitk.sitkBSpline, -1000, sitk.sitkFloat32)
    hu = Volume(sitk.GetArrayFromImage(cubic).clip(-1000, 4000).astype(np.int16), grid)
    coarse = grid.scaled(2)
    x, y, z = np.moveaxis(apply(np.linalg.inv(warps["upper"].matrix), coarse.points_mm()), -1, 0)
    in_model = Resampler(coarse, warps["upper"].to_model)
    hollows = in_model.values(model_distances_mm()["hollows"], outside=50)

    def fine(mask: np.ndarray) -> np.ndarray:
        return Resampler(grid).labels(Volume(mask.view(np.uint8), coarse)).array > 0

    labels, doubtful = _bones(hu, rough, fine((hollows.array < 1) & (np.abs(x) < 45) & (y < 50) & (z > 18)))
    labels[fine(_streaked(coarse, warps))] = 0
    bone = labels > 0
    # The cadavers have gas in the brain, which no patient has.
    brain = (np.abs(x) < 75) & (y > -8) & (z > np.interp(y, (-8, 5, 45, 58, 75), (80, 72, 66, 50, 42)))
    brain &= (np.abs(x) < 30) | (z > 68)
    air = (hu.array < -450) & ~fine(
        brain
        & (
            ndimage.binary_fill_holes(hollows.array < 4)
            | (hollows.array < 45) & (y < 140) & (np.hypot(x / 62, (z - 70) / 60) < 1)
        )
    )
    parts, _ = ndimage.label(~air)
    air |= parts != np.bincount(parts[~air]).argmax()  # The table and the pillows.
    beside_nose = (
        (np.abs(x) > np.interp(z, (15, 40, 50), (19, 15, 4))) & (np.abs(x) < 46) & (y > -12) & (y < 32)
    )
    sinus = air & fine(
        (hollows.array < 0.5)
        & (z > 12)
        & (z < 95)
        & (beside_nose | (z > 42) & (y > 25) & (y < 60) & (np.abs(x) < 25))
    )

    maps = {
        name: stored_distances(hu.with_array(labels == value), 0.3)
        for name, value in (("upper", MAXILLA), ("lower", MANDIBLE), ("spine", OTHER_DENSE))
    }
    maps["air"] = stored_distances(hu.with_array(air), 0.5)
    maps["sinus"] = stored_distances(hu.with_array(sinus), 0.6)
    maps["thickness"] = blur(
        downsample(maps["upper"].with_array(255 - dilate(255 - maps["upper"].array, 2)), 1.2), 0.6
    )
    maps["thickness"] = maps["thickness"].with_array(maps["thickness"].array.astype(np.uint8))
    maps["hollows"] = in_steps(hollows)
    soft = np.where(dilate(bone | (hu.array < -250), 2), 30, hu.array).clip(-SOFT_HU, 105) + SOFT_HU
    maps["soft"] = hu.with_array(soft.astype(np.uint8))

    wall = Resampler(grid).values(maps["sinus"], outside=255).array < (DEEPEST_MM + 1.2) / STEP_MM
    labels[air] = AIR
    labels[_faint(hu.array, labels)] = UNKNOWN
    labels[(doubtful | wall) & (labels == 0)] = UNKNOWN
    labels[fine(_by_teeth(hu, coarse, warps))] = UNKNOWN
    maps["labels"] = hu.with_array(labels)
    maps["hu"] = hu.with_array(np.where(air, np.minimum(hu.array, -450), hu.array))
    return Source(maps, warps)


def _bones(hu: Volume, rough: Volume, face: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Sharpen a ``rough`` labelling to half of the local peak, and add the thin walls of the ``face``.

    Also gives what is too faint to call.
    """
    grid = hu.grid
    values = hu.array
    peak = dilate(values, 2)
    ridge = values - dilate(-dilate(-values, 2), 2)
    dense = values > np.clip(np.where(peak < 700, 0.65, 0.45) * peak, 140, 520)
    owners = rough.array.copy()
    for _ in range(3):
        owners = np.where(owners > 0, owners, dilate(owners, 1))
    owner = Resampler(grid).labels(rough.with_array(owners)).array
    thin = (ridge > 110) & (values > 110) & (values > 0.6 * dilate(values, 1))
    owner[(owner == 0) & face & thin] = MAXILLA
    inner = Resampler(grid).values(blur(rough.with_array(rough.array > 0), 0.8), outside=0).array > 0.8
    labels = owner * (dense | thin & face | inner & (values > -200))
    for value, reach_mm in ((MANDIBLE, 14.0), (OTHER_DENSE, 14.0), (MAXILLA, 8.0)):
        own = downsample(hu.with_array(labels == value), 1.2)
        blocked = (
            downsample(hu.with_array((values < -400) | (labels > 0) & (labels != value)), 1.2).array > 0.3
        )
        filled = solid(own.with_array(own.array > 0.3), reach_mm=reach_mm, blocked=blocked)
        marrow = Resampler(grid).values(own.with_array(filled.astype(np.float32))).array > 0.95
        added = (
            Resampler(grid)
            .values(own.with_array(dilate(filled & (own.array <= 0.3), 1).astype(np.float32)))
            .array
            > 0.5
        )
        labels[marrow & added & (labels == 0) & (values > -250)] = value
    parts, _ = ndimage.label(labels > 0, np.ones((3, 3, 3)))
    labels[(np.bincount(parts.ravel()) < 150)[parts]] = 0
    return labels, (values > 130) & ~dilate(labels > 0, 1) | (ridge > 70) & (values > 70) & face


def _streaked(grid: Grid, warps: dict[str, Warp]) -> np.ndarray:
    """The planes of the crowns, away from the model's bones. What is bright there is streaks."""
    points = apply(np.linalg.inv(warps["upper"].matrix), grid.points_mm())
    streaked = (np.abs(occlusal_height_mm(head_model(), points)) < 17) & (points[..., 1] < 52)
    for jaw, warp in warps.items():
        away_mm = Resampler(grid, warp.to_model).values(model_distances_mm()[jaw], outside=50).array
        streaked &= away_mm > 2.5
    return streaked


def _faint(hu: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Thick "bone" with no cortex near it. In a CT with contrast it is mostly vessels."""
    bone = (labels > 0) & (labels < AIR)
    return bone & dilate(~dilate(~bone, 1), 2) & (dilate(hu, 4) < 450)


def _by_teeth(hu: Volume, grid: Grid, warps: dict[str, Warp]) -> np.ndarray:
    """Around what teeth a head has left. The CTs show them too poorly to part them from the bone."""
    arch = np.zeros(grid.shape, bool)
    for jaw, warp in warps.items():
        arch |= (
            Resampler(grid, warp.to_model).values(model_distances_mm()[f"{jaw}_teeth"], outside=50).array < 5
        )
    enamel = arch & (Resampler(grid).values(hu).array > 1900)
    return dilate(arch, 2) & (distance_mm(Volume(enamel, grid)) < 20) if enamel.sum() > 30 else enamel & False
