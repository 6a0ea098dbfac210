"""The step that redraws each tooth with the tooth network, down to the tips of its roots."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from scipy import ndimage
from scipy.special import expit

from ..convex.labelling import Labelled
from ..convex.refine import SMALLEST_TOOTH_MM3, Segmentation
from ..core.bone_level import with_bone_at
from ..core.filters import dilate
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.sampling import Resampler, sample
from ..core.structures import JAW_OF
from ..core.system.onnx_runtime import Session, load_network
from ..core.system.threads import thread_map
from ..geometry import Grid, Volume, apply, indices_of
from ..networks import single_tooth
from ..networks.odds import STEP, logit
from ..networks.single_tooth import ToothOdds, box_to_scan, read_tooth
from ..registration.head import AlignedHead
from .arch import Shape
from .parting import ROWS, teeth_in_row
from .teeth import COARSEST_VOXEL_MM

SAME_BOX_MM = 2.0
"""If the first outline would move either end of the box by more than this, the tooth is read again."""
LEAST_SHARED = 0.5
"""An outline is rejected if it holds less than this share of both the rough tooth and its crown."""
USUAL_GREY = 0.8
"""About the median normalised grey value of the teeth that the network learned from."""
GAINS = (0.8, 2.2)
"""Teeth that seem dimmer or brighter than these multiples of that are probably not teeth, or are metal."""
AROUND_TEETH_MM = 28.0
"""The network's boxes reach this far beyond the rough teeth."""
UNSEEN = -1000.0
"""Stands for the log-odds of a voxel outside a tooth's box."""
SHARPER = 2.0
"""Converts the network's log-odds to a confidence. It gives the share of a voxel that the tooth fills, so it
hedges at the surface even when it is sure."""


@dataclass(frozen=True)
class Outline:
    """The tooth network's answer for one ``rough`` tooth."""

    rough: Shape
    odds: ToothOdds


def outline_teeth(
    head: AlignedHead,
    labelled: Labelled,
    parameters: Parameters,
    *,
    in_place: bool = False,
    progress: Progress = SILENT,
) -> Labelled:
    """Replace the convex step's rough teeth with the tooth network's, and note which voxels are one tooth's.

    The labels are returned as they are if the method is not "full", if the tissue network is not used, or
    if the scan is too coarse. ``in_place`` changes the given labels and their confidence, to save a copy.
    """
    labels = labelled.labels
    is_fine = labels.grid.spacing_mm.max() <= COARSEST_VOXEL_MM
    if parameters.method != "full" or not head.scan.uses_network or not is_fine:
        return labelled
    rows = thread_map(lambda jaw: teeth_in_row(labels, jaw, head.alignment.head[jaw]), head.alignment.jaws)
    shapes = [shape for row in rows for shape in row]
    outlines = _outlines(_grey_around(head, shapes), shapes, progress) if shapes else []
    if not outlines:
        return labelled
    if not in_place:
        labels = labels.copy()
    tooth_map = _redraw(labels, outlines)
    head.scan.field.clear_outside(labels.crop(labels.grid.box_of(tooth_map.grid)))
    return replace(labelled, labels=labels, tooth_map=tooth_map)


def _grey_around(head: AlignedHead, shapes: list[Shape]) -> Volume:
    points_mm = np.concatenate([shape.points_mm for shape in shapes])
    return _with_usual_teeth(head.whole_scan.grey_around(points_mm, single_tooth.VOXEL_MM), shapes)


def _outlines(grey: Volume, shapes: list[Shape], progress: Progress) -> list[Outline]:
    outline = partial(_outline, load_network(single_tooth.WEIGHTS_FILE), grey)
    first = [one for one in thread_map(outline, shapes, progress) if one]
    # A rough tooth may be two, above all a milk tooth and its successor's bud.
    left_over = [shape for one in first if (shape := _left_over(one))]
    return first + [one for one in thread_map(outline, left_over) if one]


def _left_over(outline: Outline) -> Shape | None:
    """Return what of a rough tooth is another tooth or lies beyond the box, if it is as large as a tooth."""
    points_mm = outline.rough.points_mm
    is_other = (sample(outline.odds.any_tooth, points_mm, outside=1) > 0) & ~_holds(outline.odds, points_mm)
    rest = replace(outline.rough, points_mm=points_mm[is_other])
    return rest if rest.volume_mm3 >= SMALLEST_TOOTH_MM3 else None


def _holds(odds: ToothOdds, points_mm: np.ndarray) -> np.ndarray:
    return sample(odds.this_tooth, points_mm, outside=-1) > 0


def _with_usual_teeth(grey: Volume, shapes: list[Shape]) -> Volume:
    """Scale the grey values so that the teeth are as bright as the network expects.

    The scan was normalised by its bone, whose level depends on the field of view and on the patient.
    """
    level = np.median([np.median(sample(grey, shape.points_mm[::20])) for shape in shapes])
    part = grey.crop(
        grey.grid.box_around(np.concatenate([s.points_mm[::20] for s in shapes]), AROUND_TEETH_MM)
    )
    return with_bone_at(part, float(np.clip(level / USUAL_GREY, *GAINS)))


def box_of(shape: Shape) -> np.ndarray:
    """Return the matrix from the tooth network's box to the scan that holds a tooth upright and centred."""
    return box_to_scan(shape.crown_mm.mean(axis=0), shape.frame, is_left=shape.along_mm > 0)


def _outline(network: Session, grey: Volume, rough: Shape) -> Outline | None:
    """Read a tooth in the box of its rough shape, and again if the outline gives a clearly different box."""
    first_box = box_of(rough)
    odds = read_tooth(network, grey, first_box, rough.jaw)
    points_mm = apply(odds.this_tooth.grid.index_to_mm, indices_of(odds.this_tooth.array > 0))
    if len(points_mm):
        second_box = box_of(replace(rough, points_mm=points_mm))
        ends = [(0, 0, 0), (0, 0, 16)]
        if np.linalg.norm(apply(second_box, ends) - apply(first_box, ends), axis=1).max() > SAME_BOX_MM:
            odds = read_tooth(network, grey, second_box, rough.jaw)
    is_shared = _holds(odds, rough.points_mm)
    if max(is_shared.mean(), _holds(odds, rough.crown_mm).mean()) < LEAST_SHARED:
        return None
    return Outline(rough, replace(odds, this_tooth=_attached_to(odds.this_tooth, rough.points_mm[is_shared])))


def _attached_to(log_odds: Volume, points_mm: np.ndarray) -> Volume:
    """Take out the pieces that hold none of the points."""
    pieces = ndimage.label(log_odds.array > 0, np.ones((3, 3, 3)))[0]
    index = np.rint(apply(log_odds.grid.mm_to_index, points_mm)).astype(np.intp)
    held = pieces[tuple(index.clip(0, np.array(pieces.shape) - 1).T)]
    is_loose = (pieces > 0) & ~np.isin(pieces, np.unique(held))
    return log_odds.with_array(np.where(is_loose, -log_odds.array, log_odds.array))


@dataclass(frozen=True)
class _Claim:
    """An outline on a ``grid`` that is a part of the labels'.

    Attributes:
        probability: The probability of this tooth.
        was_tooth: The voxels of the rough tooth that the network has seen.
        is_a_tooth: Those of them that it takes for this tooth or another.
        otherwise: The label of such a voxel if it is no tooth: its jaw's, or background.
    """

    grid: Grid
    probability: np.ndarray
    was_tooth: np.ndarray
    is_a_tooth: np.ndarray
    otherwise: np.ndarray


def _claim(labels: Volume, outline: Outline) -> _Claim:
    odds = outline.odds
    outlined_mm = apply(odds.this_tooth.grid.index_to_mm, indices_of(odds.this_tooth.array > 0)[::4])
    box = labels.grid.box_around(np.concatenate([outlined_mm, outline.rough.points_mm]), 1.5)
    grid = labels.grid.crop(box)
    onto = Resampler(grid)
    log_odds = onto.values(odds.this_tooth, outside=UNSEEN).array

    index = np.rint(apply(grid.mm_to_index, outline.rough.points_mm)).astype(np.intp)
    is_rough = np.zeros(grid.shape, bool)
    is_rough[tuple(index.clip(0, np.array(grid.shape) - 1).T)] = True
    row = ROWS[outline.rough.jaw]
    was_tooth = dilate(is_rough, 1) & (labels.array[box] == row) & (log_odds > UNSEEN)
    is_a_tooth = onto.values(odds.any_tooth, where=was_tooth).array > 0
    is_bone = onto.values(odds.bone, where=was_tooth).array > 0
    return _Claim(grid, expit(log_odds), was_tooth, is_a_tooth, is_bone * np.uint8(JAW_OF[row]))


def _redraw(labels: Segmentation, outlines: list[Outline]) -> Volume:
    """Draw the outlines into the labels, and return a map that holds each outline's number."""
    claims = thread_map(partial(_claim, labels), outlines)
    box = labels.grid.box_around(np.concatenate([claim.grid.corners_mm() for claim in claims]), 1)
    before = labels.crop(box)
    after = before.array.copy()
    total = np.zeros(after.shape, np.float32)
    strongest = np.zeros_like(total)
    numbers = np.zeros_like(after)
    still_tooth = np.zeros(after.shape, bool)
    for number, claim in enumerate(claims, 1):
        own = before.grid.box_of(claim.grid)
        after[own][claim.was_tooth] = claim.otherwise[claim.was_tooth]
        still_tooth[own] |= claim.is_a_tooth
        # Two rough parts of one tooth give the same outline twice. The second keeps the first one's number.
        earlier = (numbers[own] * (strongest[own] > 0.5))[claim.probability > 0.5]
        if repeated := np.bincount(earlier, minlength=1).argmax():
            total[own] = np.maximum(total[own], claim.probability)
        else:
            total[own] += claim.probability
        numbers[own][claim.probability > strongest[own]] = repeated or number
        strongest[own] = np.maximum(strongest[own], claim.probability)
    # Where two teeth touch, each claims half of a voxel. It is tooth all the same.
    is_outlined = total > 0.5
    # A tooth that has got no outline keeps its rough shape.
    kept = _large_pieces(before.with_array(still_tooth & ~is_outlined))
    after[kept] = before.array[kept]
    rows = np.array([0, *(ROWS[one.rough.jaw] for one in outlines)], np.uint8)
    after[is_outlined] = rows[numbers[is_outlined]]

    near = (total > 0.003) & (is_outlined | ~np.isin(after, rows[1:]))
    log_odds = SHARPER * logit(np.minimum(total[near], 1), 1e-3)
    ours = (np.abs(log_odds) / STEP).clip(2, 127).astype(np.uint8)
    confidence = labels.confidence[box]
    is_decided_here = (is_outlined | (after != before.array))[near]
    confidence[near] = np.where(is_decided_here, ours, np.minimum(ours, confidence[near]))
    labels.array[box] = after
    return before.with_array(numbers * is_outlined)


def _large_pieces(mask: Volume) -> np.ndarray:
    """Keep the connected pieces that are as large as a tooth."""
    pieces = ndimage.label(mask.array)[0][mask.array]
    large = np.zeros_like(mask.array)
    large[mask.array] = np.bincount(pieces)[pieces] * np.prod(mask.grid.spacing_mm) >= SMALLEST_TOOTH_MM3
    return large
