"""Three convex problems: which voxels are dense, which bone each of those belongs to, and which are tooth.

They are separate because one boundary weight cannot serve them all. It must be small to keep thin walls. It
must be large to separate the jaws where they are narrowest and darkest, and not where the atlases have put
the boundary.
"""

from dataclasses import dataclass
from functools import reduce

import numpy as np

from ..core.bone_level import CorrectedGrey
from ..core.filters import dilate, enlarged
from ..core.progress import SILENT, Progress
from ..core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from ..core.system.memory import return_free_memory
from ..core.system.threads import in_chunks, side_by_side
from ..fusion.prior import BONES, Prior
from ..geometry import Volume
from ..networks.odds import STEP, TissueOdds, logit, to_log_odds, to_probability
from .band import CHUNK, Band
from .solver import solve_memberships

CERTAIN = 1e3
"""A cost that is high enough to fix a voxel's label."""
SURFACE_MM = 0.12
"""The cost of a bone's surface, in nats times millimetres, when beta is 1."""
TOOTH_MM = 0.4
"""The same for the boundary between a tooth and its bone."""
CUT_MM = 2.0
"""The same for the boundary between two bones."""
BONE_FLOOR = 0.05
"""The floors are added to the prior probabilities, so that the scan can overrule even unanimous atlases."""
TOOTH_FLOOR = 0.02
JAW_CLASS_FLOOR = 0.02
"""The floor of each bone's probability."""
TOOTH_WEIGHT = 0.25
"""The weight of the prior on teeth. It is low, because anyone's teeth may be missing, moved or impacted."""
JAW_CLASS_WEIGHT = 0.8
"""The weight of the network's jaw class on bone. On teeth, it is 1.

With this weight a sure network and unanimous atlases cancel out, so the narrowest cut decides between them.
"""
HOPELESS = -5.0
"""No prior or neighbour outweighs a data term under these log-odds, so such voxels are left out of the band.
"""
SLAB = 32
"""Dense tissue is found in slabs of this many planes."""
OVERLAP = 4
"""The slabs overlap by this many planes, which is further than a surface's cost has any effect."""
JOINT_SPACE_MM = 1.0
"""The disc of the jaw joint keeps the bones at least this far apart."""
JOINT_GREY = 0.4
"""The disc is darker than this, even when it is blurred."""
SMALLEST_TOOTH_MM3 = 45.0
"""A smaller piece is no tooth of its own, but a root's tip or a bracket."""
SPECK_MM3 = {MAXILLA: 25.0, MANDIBLE: 60.0, UPPER_TEETH: SMALLEST_TOOTH_MM3, LOWER_TEETH: SMALLEST_TOOTH_MM3}
"""Smaller loose pieces are dropped. They are calcified glands and vessels, or the remains of streaks."""


@dataclass(frozen=True, eq=False)
class Segmentation(Volume):
    """Labels, with the uint8 ``confidence`` of each voxel's label, which :meth:`Resampler.labels` can use."""

    confidence: np.ndarray

    def copy(self) -> "Segmentation":
        return Segmentation(self.array.copy(), self.grid, self.confidence.copy())


@dataclass(frozen=True)
class _Dense:
    """The voxels of bone and tooth, each with its grey value, its edge, and its odds of being tooth."""

    band: Band
    greys: np.ndarray
    edges: np.ndarray
    tooth_steps: np.ndarray


def convex_segmentation(
    grey: CorrectedGrey, prior: Prior, odds: TissueOdds, *, beta: float, progress: Progress = SILENT
) -> Segmentation:
    """Label the jaws and their teeth. ``odds`` are the data term, and ``beta`` weights the boundaries."""
    dense, confidence = _dense(grey, odds, prior, beta, progress.part(0, 0.45))
    band = dense.band
    labels, tooth = side_by_side(
        lambda: _which_bone(dense, odds, prior, beta), lambda: _tooth(dense, prior, beta, confidence)
    )
    return_free_memory()
    progress(0.85)
    labels[_joint_spaces(dense, labels)] = 0
    labels[labels == OTHER_DENSE] = 0
    loose, with_teeth = side_by_side(lambda: _specks(band, labels), lambda: _with_teeth(band, labels, tooth))
    return Segmentation(band.spread(with_teeth * ~loose), grey.grid, confidence)


def two_labels(
    band: Band, log_odds: np.ndarray, edges: np.ndarray, weight_mm: float, confidence: np.ndarray
) -> np.ndarray:
    """Solve Eq. 10 for two labels, and return where the first wins.

    A boundary costs less where the grey values have ``edges``. ``confidence`` is lowered in place to the
    log-odds of each voxel's winning label.
    """
    wins = log_odds > 0
    # A voxel is settled if its log-odds outweigh any boundary around it. Only the others are solved for,
    # with their settled neighbours held fixed.
    unsettled = np.abs(log_odds) < weight_mm * float((1.2 / band.grid.spacing_mm).sum())
    inner = band.near(unsettled)
    narrow = band[inner]
    costs = np.zeros((len(narrow), 2), np.float32)
    costs[:, 0] = log_odds[inner] * np.where(unsettled[inner], np.float32(1), np.float32(100))
    weights = weight_mm / (1 + np.square(edges[inner]))
    found = solve_memberships(costs, narrow, weights, tolerance=0.02, iterations=30)
    wins[inner] = found.memberships[:, 1] > 0.5
    clearly = np.clip(np.where(wins, log_odds, -log_odds) / STEP, 2, band.of(confidence))
    confidence.reshape(-1)[band.flat] = clearly
    return wins


def _dense(
    grey: CorrectedGrey, tissues: TissueOdds, prior: Prior, beta: float, progress: Progress
) -> tuple[_Dense, np.ndarray]:
    """Separate bone and tooth, marrow included, from the rest. Also returns each voxel's confidence."""
    expected = prior.bone.with_array(prior.weight * logit(prior.bone.array, BONE_FLOOR))
    urged = expected.with_array(dilate(expected.array > -HOPELESS / 2, 1))
    confidence = np.empty(grey.grid.shape, np.uint8)

    def slab(start: int, stop: int) -> tuple[np.ndarray, ...]:
        wide = slice(max(start - OVERLAP, 0), min(stop + OVERLAP, len(confidence)))
        part = grey.crop(grey.grid.box_of_planes(wide.start, wide.stop))
        odds = tissues.dense[wide]
        possible = (odds > int(HOPELESS / STEP) - 1) | enlarged(urged, part.grid)
        band = Band.where(
            part.grid, dilate(possible, 1) & enlarged(prior.bone.with_array(prior.near), part.grid)
        )
        log_odds = to_log_odds(band.of(odds)) + band.sample(expected)[:, 0]
        clearly = np.full(odds.shape, 127, np.uint8)
        edges = band.edges(part.array)
        is_dense = two_labels(band, log_odds, edges, beta * SURFACE_MM, clearly)
        own = slice(start - wide.start, stop - wide.start)
        confidence[start:stop] = clearly[own]
        is_dense &= (band.voxels[:, 0] >= own.start) & (band.voxels[:, 0] < own.stop)
        dense = band[is_dense]
        in_whole = dense.moved(grey.grid, wide.start)
        return (
            in_whole.voxels,
            in_whole.flat,
            dense.of(part.array),
            edges[is_dense],
            dense.of(tissues.tooth[wide]),
        )

    slabs = in_chunks(slab, len(confidence), SLAB, progress)
    voxels, flat, *of_each = map(np.concatenate, zip(*slabs, strict=True))
    return _Dense(Band(grey.grid, voxels, flat), *of_each), confidence


def _which_bone(dense: _Dense, tissues: TissueOdds, prior: Prior, beta: float) -> np.ndarray:
    """Divide dense tissue into skull, mandible and other bone by Eq. 10.

    A cut costs least where the scan is dark.
    """
    band = dense.band

    def costs_of(start: int, stop: int) -> np.ndarray:
        return _jaw_class_costs(band[start:stop], dense.tooth_steps[start:stop], tissues.jaw_classes, prior)

    costs = np.concatenate(in_chunks(costs_of, len(band), CHUNK))
    bones = BONES[costs.argmin(axis=1)]
    contested = reduce(np.add, costs.T) - reduce(np.maximum, costs.T) < -np.log(1.5 * JAW_CLASS_FLOOR)
    inner = band.near(contested)
    narrow = band[inner]
    costs = costs[inner] * np.where(contested[inner], np.float32(1), np.float32(CERTAIN))[:, None]
    weights = beta * CUT_MM * np.clip(dense.greys[inner], 0.3, 2)
    found = solve_memberships(costs, narrow, weights, tolerance=0.01, iterations=120)
    bones[inner] = BONES[found.memberships.argmax(axis=1)]
    return bones


def _jaw_class_costs(
    band: Band, tooth_steps: np.ndarray, jaw_classes: Volume | None, prior: Prior
) -> np.ndarray:
    """Return each voxel's cost for each of BONES, less the lowest of its costs."""
    costs = -np.log(band.sample(prior.bone.with_array(prior.which)) + np.float32(JAW_CLASS_FLOOR))
    if jaw_classes is not None:
        weight = JAW_CLASS_WEIGHT + (1 - JAW_CLASS_WEIGHT) * to_probability(tooth_steps)
        if prior.settled is not None:
            weight *= 1 - band.sample(prior.bone.with_array(prior.settled))[:, 0]
        upper, lower = band.sample(jaw_classes)[:, :2].T / 255 + np.float32(JAW_CLASS_FLOOR / 2)
        for_mandible = weight * np.log(lower / upper)
        # The network only chooses between the two jaws. The atlases alone choose between jaw and other bone.
        either = np.minimum(costs[:, 0], costs[:, 1])
        costs[:, 0] += for_mandible
        costs[:, :2] += (either - np.minimum(costs[:, 0], costs[:, 1]))[:, None]
    return costs - reduce(np.minimum, costs.T)[:, None]


def _joint_spaces(dense: _Dense, bones: np.ndarray) -> np.ndarray:
    """Return the dim voxels beside the mandible that were labelled as skull.

    A narrow joint space looks like marrow, so the condyle would touch the skull. Teeth in contact and true
    bony fusions are bright, and are not affected.
    """
    reach = np.floor(JOINT_SPACE_MM / dense.band.grid.spacing_mm + 1e-3)
    by_mandible = dense.band.near(bones == MANDIBLE, reach)
    return by_mandible & (bones == MAXILLA) & (dense.greys < JOINT_GREY)


def _specks(band: Band, labels: np.ndarray) -> np.ndarray:
    """Return the voxels of small loose pieces."""
    pieces = band.pieces(labels)
    least = np.array([SPECK_MM3.get(value, 0) for value in range(256)]) / np.prod(band.grid.spacing_mm)
    return np.bincount(pieces).astype(np.int32)[pieces] < least.astype(np.float32)[labels]


def _tooth(dense: _Dense, prior: Prior, beta: float, confidence: np.ndarray) -> np.ndarray:
    """Separate tooth from bone by Eq. 10."""
    tooth = dense.band.sample(prior.bone.with_array(prior.dental.view(np.uint8)))[:, 0] > 0.5
    dental = dense.band[tooth]
    expected = dental.sample(prior.bone.with_array(prior.teeth))[:, 0]
    log_odds = to_log_odds(dense.tooth_steps[tooth]) + TOOTH_WEIGHT * logit(expected, TOOTH_FLOOR)
    tooth[tooth.copy()] = two_labels(dental, log_odds, dense.edges[tooth], beta * TOOTH_MM, confidence)
    return tooth


def _with_teeth(band: Band, bones: np.ndarray, tooth: np.ndarray) -> np.ndarray:
    """Give the teeth their labels.

    A speck of tooth in bone becomes bone, and a speck of bone in a tooth, tooth.
    """
    teeth = np.where(bones == MAXILLA, np.uint8(UPPER_TEETH), np.uint8(LOWER_TEETH)) * (bones > 0)
    return np.where(tooth ^ _specks(band, np.where(tooth, teeth, bones)), teeth, bones)
