"""Applies painted strokes.

Each is a small convex problem of its own, on the labels as they were before any.
"""

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from ..core.bone_level import CorrectedGrey
from ..core.filters import dilate, distance_mm
from ..core.numerics.labels import marks_on
from ..core.structures import BACKGROUND, JAW_OF, MAXILLA, NOT_BONE_STROKE, STROKES, TEETH_OF, TOOTH_STROKE
from ..geometry import Volume, indices_of
from .band import Band
from .refine import CERTAIN, Segmentation
from .solver import solve_memberships

REACH_MM = 15.0
"""A stroke changes nothing that is further away than this."""
SPREAD_MM = 7.5
"""A stroke spreads about this far along bone that it contradicts."""
SLOW = 0.35
"""It spreads only this share as far if it removes a tooth, makes one, or fills in dim tissue."""
FULL_SHARE = 0.3
"""If a smaller share of a stroke lies on a piece, the stroke has only grazed it, and spreads less."""
CUT_MM = 0.55
"""The cost of cutting through dense bone. It makes a change end at a narrow neck or at a joint."""
RELUCTANCE = 0.12
"""The cost of changing a voxel beyond the spread, where changing one at the stroke gains 1."""
AIR = -0.45
"""A stroke that adds bone never spreads into tissue that is darker than this."""
DIM = 0.3
"""It spreads into tissue that is darker than this only if it was painted on such tissue."""
AROUND_ROOT_MM = (2.5, 4.5)
"""The bone between these distances from a tooth stroke is taken to lie around the root."""
LEAST_ROOT_CONTRAST = 0.15
PAINTED_CONFIDENCE = 48
"""The confidence that a corrected voxel gets."""


def wanted_labels(labels: np.ndarray, stroke: int, teeth: np.ndarray | int) -> np.ndarray:
    """Return what a stroke turns each label into. A tooth stroke turns background into ``teeth``."""
    jaws = np.array(JAW_OF, np.uint8)[labels]
    if stroke == NOT_BONE_STROKE:
        return np.zeros_like(labels)
    if stroke == TOOTH_STROKE:
        return np.select([jaws == jaw for jaw in TEETH_OF], list(TEETH_OF.values()), teeth).astype(np.uint8)
    return np.where(labels == jaws, stroke, TEETH_OF[stroke]).astype(np.uint8)


def obey_strokes(labels: Segmentation, whole_grey: CorrectedGrey, strokes: Volume) -> Segmentation:
    """Return the labels after each stroke has acted on the piece that it touches."""
    out = labels.copy()
    box = labels.grid.box_around(strokes.grid.corners_mm(), REACH_MM)
    before = labels.array[box]
    grey = whole_grey.crop(box)
    if not before.size:
        return out
    painted = marks_on(strokes, grey.grid)
    reach = np.ceil(REACH_MM / grey.grid.spacing_mm).astype(int)
    after = out.array[box]
    confidence = out.confidence[box]
    for value in STROKES:
        numbers, _ = ndimage.label(painted == value, np.ones((3, 3, 3)))
        for number, tight in enumerate(ndimage.find_objects(numbers), 1):
            near = tuple(
                slice(max(part.start - n, 0), min(part.stop + n, size))
                for part, n, size in zip(tight, reach, before.shape, strict=True)
            )
            others = (painted[near] > 0) & (painted[near] != value)
            changed, wanted = _act(before[near], grey.crop(near), numbers[near] == number, value, others)
            after[near][changed] = wanted[changed]
            confidence[near][changed] = PAINTED_CONFIDENCE
    return out


def _act(
    labels: np.ndarray, grey: Volume, stroke: np.ndarray, value: int, others: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the voxels that one stroke changes, and their new labels.

    Voxels nearer to ``others`` are left.
    """
    away_mm = distance_mm(grey.with_array(stroke))
    nearest = labels[labels > 0][away_mm[labels > 0].argmin()] if labels.any() else MAXILLA
    wanted = wanted_labels(labels, value, TEETH_OF[JAW_OF[nearest]])
    changed = stroke & (labels != wanted)
    if not changed.any():
        return changed, wanted
    # Carrying the labels to the scan's own voxels can move a change by a voxel.
    free = away_mm < np.minimum(
        REACH_MM - 2 * grey.grid.spacing_mm.max(), distance_mm(grey.with_array(others))
    )
    for wrong, count in zip(*np.unique(labels[changed], return_counts=True), strict=True):
        piece = labels == wrong
        seeds = stroke & (labels == wrong)
        pace = np.sqrt(min(count / np.count_nonzero(stroke) / FULL_SHARE, 1))
        if wrong == BACKGROUND:
            dim = np.median(grey.array[seeds]) < DIM
            piece &= (grey.array > (AIR if dim else DIM)) | seeds
            pace *= SLOW if dim or value == TOOTH_STROKE else 1
        elif value == TOOTH_STROKE:
            piece &= _like_the_root(grey.array, seeds, piece, away_mm)
            pace *= SLOW
        elif value == NOT_BONE_STROKE and wrong in TEETH_OF.values():
            pace *= SLOW
        changed |= _spread(grey, piece, seeds, free, pace)
        if wrong != BACKGROUND and value != TOOTH_STROKE:
            changed |= piece & _cut_loose(np.array(JAW_OF)[labels] == JAW_OF[wrong], changed, free)
    return changed, wanted


def _like_the_root(grey: np.ndarray, seeds: np.ndarray, bone: np.ndarray, away_mm: np.ndarray) -> np.ndarray:
    """Return the voxels that may be the root under a tooth stroke: those nearer to its grey than to marrow's.

    If the root does not stand out from the bone around it, the stroke itself is all that is known of it.
    """
    around = grey[bone & (away_mm > AROUND_ROOT_MM[0]) & (away_mm < AROUND_ROOT_MM[1])]
    # A stroke along a root runs partly through its dark pulp.
    dentine = np.percentile(grey[bone & (away_mm < 1)], 75)
    if not around.size or dentine - np.median(around) < LEAST_ROOT_CONTRAST:
        return seeds
    return seeds | (grey > (dentine + np.median(around)) / 2)


def _spread(grey: Volume, piece: np.ndarray, seeds: np.ndarray, free: np.ndarray, pace: float) -> np.ndarray:
    """Return the part of a piece that changes with the seeds.

    Distances run along the piece, so gaps stop it.
    """
    march = sitk.FastMarchingImageFilter()
    march.SetTrialPoints(indices_of(seeds)[:, ::-1].tolist())
    march.SetStoppingValue(REACH_MM)
    speed = grey.with_array(np.where(piece & free, np.float32(pace), np.float32(1e-6)))
    along_mm = sitk.GetArrayFromImage(march.Execute(speed.to_image()))
    reached = piece & (along_mm < REACH_MM)
    band = Band.where(grey.grid, piece & dilate(reached, 1))
    costs = np.zeros((len(band), 2), np.float32)
    costs[:, 0] = np.maximum(1 - band.of(np.minimum(along_mm, REACH_MM)) / SPREAD_MM, -RELUCTANCE)
    costs[band.of(seeds), 0] = CERTAIN
    costs[~band.of(reached), 0] = -CERTAIN
    weights = CUT_MM * pace * np.clip(band.of(grey.array), DIM, 1.5)
    return band.spread(solve_memberships(costs, band, weights, iterations=100).memberships[:, 1] > 0.5)


def _cut_loose(jaw: np.ndarray, changed: np.ndarray, free: np.ndarray) -> np.ndarray:
    """Return the pieces that were attached only through the changed voxels, and lie wholly within reach."""
    parts, count = ndimage.label(jaw & ~changed)
    loose = np.zeros(count + 1, bool)
    loose[parts[ndimage.binary_dilation(changed & jaw)]] = True
    loose[parts[~free]] = loose[0] = False
    return loose[parts]
