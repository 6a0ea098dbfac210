"""Step 2 as convex problems: which voxels are bone or tooth, whose each of those is, and which are tooth.

One boundary weight cannot serve all three. It must be small to spare thin walls, and large to make the jaws
part where they are narrowest and darkest rather than where the atlases happened to put the line.
"""

from dataclasses import dataclass
from functools import partial, reduce

import numpy as np

from ..core.filters import dilate, enlarged
from ..core.progress import SILENT, Progress
from ..core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from ..core.system.threads import in_chunks, side_by_side
from ..fusion.prior import BONES, Prior
from ..geometry import Volume
from ..networks.odds import STEP, TissueOdds, logit, to_log_odds, to_probability
from .band import Band
from .solver import solve_memberships

CERTAIN = 1e3
SURFACE_MM = 0.12
TOOTH_MM = 0.4
CUT_MM = 2.0
"""At beta = 1, in nats times millimetres: the cost of a bone's surface, a root's, and a cut through bone."""
BONE_FLOOR = 0.05
TOOTH_FLOOR = 0.02
JAW_CLASS_FLOOR = 0.02
"""Added to each prior probability, so that the scan can overrule what every atlas says."""
TOOTH_WEIGHT = 0.25
"""The atlases' teeth count for little: anyone's may be missing, moved or buried."""
JAW_CLASS_WEIGHT = 0.4
"""The network tells upper from lower teeth well. On bone it sees too little to overrule the atlases."""
HOPELESS = -5.0
"""Under these log-odds of the appearance, no atlas or neighbour makes a voxel bone, so it is left out."""
SLAB = 56
OVERLAP = 4
"""In planes. A surface's cost reaches only a few voxels, so bone is found in slabs that overlap by more."""
JOINT_SPACE_MM = 1.0
JOINT_GREY = 0.4
"""The disc keeps the bones at least this far apart. Even blurred, it is darker than this."""
SMALLEST_TOOTH_MM3 = 45.0
"""A smaller piece is no tooth of its own, but a root's tip or a bracket."""
SPECK_MM3 = {MAXILLA: 25.0, MANDIBLE: 60.0, UPPER_TEETH: SMALLEST_TOOTH_MM3, LOWER_TEETH: SMALLEST_TOOTH_MM3}
"""Smaller loose pieces are dropped: calcified glands and vessels, and what is left of streaks."""


@dataclass(frozen=True, eq=False)
class Segmentation(Volume):
    """Labels, and the uint8 ``confidence`` by which each voxel won, for :meth:`Resampler.labels`."""

    confidence: np.ndarray


def convex_segmentation(
    grey: Volume, prior: Prior, odds: TissueOdds, *, beta: float, progress: Progress = SILENT
) -> Segmentation:
    """Label the jaws and their teeth. ``odds`` are the data term, and ``beta`` weights the boundaries."""
    band, confidence = _dense(grey, odds, prior, beta, progress.part(0, 0.45))
    labels, tooth = side_by_side(
        lambda: _which_bone(band, odds, prior, beta), lambda: _tooth(band, odds, prior, beta, confidence)
    )
    progress(0.85)
    labels[_joint_spaces(band, labels)] = 0
    labels[labels == OTHER_DENSE] = 0
    loose, with_teeth = side_by_side(lambda: _specks(band, labels), lambda: _with_teeth(band, labels, tooth))
    return Segmentation(band.spread(with_teeth * ~loose), grey.grid, confidence)


def two_labels(band: Band, log_odds: np.ndarray, weight_mm: float, confidence: np.ndarray) -> np.ndarray:
    """Eq. 10 for two labels: where the first wins. Lowers ``confidence`` to how clearly each voxel did."""
    wins = log_odds > 0
    # Log-odds that outweigh the boundary around a voxel settle it. Its neighbours join in as fixed voxels.
    unsettled = np.abs(log_odds) < weight_mm * float((1.2 / band.grey.grid.spacing_mm).sum())
    inner = band.near(unsettled)
    narrow = band[inner]
    costs = np.zeros((len(narrow), 2), np.float32)
    costs[:, 0] = log_odds[inner] * np.where(unsettled[inner], np.float32(1), np.float32(100))
    weights = weight_mm / (1 + np.square(narrow.edges()))
    found = solve_memberships(costs, narrow, weights, tolerance=0.02, iterations=30)
    wins[inner] = found.memberships[:, 1] > 0.5
    clearly = np.clip(np.where(wins, log_odds, -log_odds) / STEP, 2, band.of(confidence))
    confidence.reshape(-1)[band.flat] = clearly
    return wins


def _dense(
    grey: Volume, tissues: TissueOdds, prior: Prior, beta: float, progress: Progress
) -> tuple[Band, np.ndarray]:
    """Bone and tooth, marrow included, against everything else; and the margins of that choice."""
    expected = prior.bone.with_array(prior.weight * logit(prior.bone.array, BONE_FLOOR))
    urged = expected.with_array(dilate(expected.array > -HOPELESS / 2, 1))
    dense = np.empty(grey.grid.shape, bool)
    confidence = np.empty(grey.grid.shape, np.uint8)

    def slab(start: int, stop: int) -> None:
        wide = slice(max(start - OVERLAP, 0), min(stop + OVERLAP, len(dense)))
        part = grey.crop((wide, *(slice(0, n) for n in dense.shape[1:])))
        odds = tissues.dense[wide]
        possible = (odds > int(HOPELESS / STEP) - 1) | enlarged(urged, part.grid)
        band = Band.where(part, dilate(possible, 1) & enlarged(prior.bone.with_array(prior.near), part.grid))
        log_odds = to_log_odds(band.of(odds)) + band.sample(expected)[:, 0]
        clearly = np.full(odds.shape, 127, np.uint8)
        own = slice(start - wide.start, stop - wide.start)
        dense[start:stop] = band.spread(two_labels(band, log_odds, beta * SURFACE_MM, clearly))[own]
        confidence[start:stop] = clearly[own]

    in_chunks(slab, len(dense), SLAB, progress)
    return Band.where(grey, dense), confidence


def _which_bone(band: Band, tissues: TissueOdds, prior: Prior, beta: float) -> np.ndarray:
    """Eq. 10 inside the bone, for skull, mandible and the rest. A cut costs least where the scan is dark."""
    costs = band.by_parts(partial(_jaw_class_costs, tissues=tissues, prior=prior))
    bones = BONES[costs.argmin(axis=1)]
    contested = reduce(np.add, costs.T) - reduce(np.maximum, costs.T) < -np.log(1.5 * JAW_CLASS_FLOOR)
    inner = band.near(contested)
    narrow = band[inner]
    costs = costs[inner] * np.where(contested[inner], np.float32(1), np.float32(CERTAIN))[:, None]
    weights = beta * CUT_MM * np.clip(narrow.of(band.grey.array), 0.3, 2)
    found = solve_memberships(costs, narrow, weights, tolerance=0.01, iterations=120)
    bones[inner] = BONES[found.memberships.argmax(axis=1)]
    return bones


def _jaw_class_costs(band: Band, tissues: TissueOdds, prior: Prior) -> np.ndarray:
    """For each of BONES, over that of the cheapest."""
    costs = -np.log(band.sample(prior.bone.with_array(prior.which)) + np.float32(JAW_CLASS_FLOOR))
    if tissues.jaw_classes is not None:
        weight = JAW_CLASS_WEIGHT + (1 - JAW_CLASS_WEIGHT) * to_probability(band.of(tissues.tooth))
        if prior.settled is not None:
            weight *= 1 - band.sample(prior.bone.with_array(prior.settled))[:, 0]
        upper, lower = band.sample(tissues.jaw_classes)[:, :2].T / 255 + np.float32(JAW_CLASS_FLOOR / 2)
        for_mandible = weight * np.log(lower / upper)
        # It only shares out between the jaws what the atlases give to either.
        either = np.minimum(costs[:, 0], costs[:, 1])
        costs[:, 0] += for_mandible
        costs[:, :2] += (either - np.minimum(costs[:, 0], costs[:, 1]))[:, None]
    return costs - reduce(np.minimum, costs.T)[:, None]


def _joint_spaces(band: Band, bones: np.ndarray) -> np.ndarray:
    """Dim "skull" right against the mandible. A narrow joint looks like marrow to the appearance models.

    Without this, both condyles of a real CBCT touched the skull. Teeth and true fusions are bright.
    """
    reach = np.floor(JOINT_SPACE_MM / band.grey.grid.spacing_mm + 1e-3)
    by_mandible = band.near(bones == MANDIBLE, reach)
    return by_mandible & (bones == MAXILLA) & (band.of(band.grey.array) < JOINT_GREY)


def _specks(band: Band, labels: np.ndarray) -> np.ndarray:
    """Small loose pieces."""
    pieces = band.pieces(labels)
    least = np.array([SPECK_MM3.get(value, 0) for value in range(256)]) / np.prod(band.grey.grid.spacing_mm)
    return np.bincount(pieces).astype(np.int32)[pieces] < least.astype(np.float32)[labels]


def _tooth(band: Band, tissues: TissueOdds, prior: Prior, beta: float, confidence: np.ndarray) -> np.ndarray:
    """Tooth against bone."""
    tooth = band.sample(prior.bone.with_array(prior.dental.view(np.uint8)))[:, 0] > 0.5
    dental = band[tooth]
    expected = dental.sample(prior.bone.with_array(prior.teeth))[:, 0]
    log_odds = to_log_odds(dental.of(tissues.tooth)) + TOOTH_WEIGHT * logit(expected, TOOTH_FLOOR)
    tooth[tooth.copy()] = two_labels(dental, log_odds, beta * TOOTH_MM, confidence)
    return tooth


def _with_teeth(band: Band, bones: np.ndarray, tooth: np.ndarray) -> np.ndarray:
    """Specks of tooth within bone, or of bone within tooth, change sides."""
    teeth = np.where(bones == MAXILLA, np.uint8(UPPER_TEETH), np.uint8(LOWER_TEETH)) * (bones > 0)
    return np.where(tooth ^ _specks(band, np.where(tooth, teeth, bones)), teeth, bones)
