"""Step 2 as two convex problems: which voxels are bone, and then which bone each of those is.

One boundary weight cannot serve both. It must be small to spare thin walls, and large to make the jaws
part where they are narrowest and darkest rather than where the atlases happened to put the line.
"""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..filters import grow
from ..geometry import Volume, apply
from ..parameters import Parameters
from ..progress import SILENT, Progress
from ..sampling import Resampler, gather
from ..structures import LOWER_TEETH, MANDIBLE, MAXILLA, NOT_BONE_STROKE, OTHER_DENSE, UPPER_TEETH
from ..threads import in_chunks
from .enclosure import BLOCKED, enclosure
from .evidence import AIR, K, Tissues
from .solver import solve_memberships

BONES = np.array([MAXILLA, MANDIBLE, OTHER_DENSE], np.uint8)
CERTAIN = 1e3
CHUNK = 250_000


@dataclass(frozen=True)
class Prior:
    """What is known before step 2, on a grid that may be coarser than the scan's.

    Attributes:
        bone: The probability of any bone.
        which: For each of BONES (last axis), the probability that dense tissue here belongs to it.
        teeth: The probability that a jaw here is tooth.
        near: Where a jaw is possible at all.
        firmness: How many times the usual weight ``bone`` has.
    """

    bone: Volume
    which: np.ndarray
    teeth: np.ndarray
    near: np.ndarray
    firmness: np.ndarray


class _Band:
    """Some voxels of the scan, as a list."""

    def __init__(self, grey: Volume, mask: np.ndarray) -> None:
        self.grey, self.mask, self.flat = grey, mask, np.flatnonzero(mask)
        self.voxels = np.empty((len(self.flat), 3), np.int32)
        rows, self.voxels[:, 2] = np.divmod(self.flat, mask.shape[2])
        self.voxels[:, 0], self.voxels[:, 1] = np.divmod(rows, mask.shape[1])

    def of(self, array: np.ndarray) -> np.ndarray:
        return array.reshape(-1)[self.flat]

    def sample(self, coarse: Volume) -> np.ndarray:
        """(n, components) of a coarser volume."""
        to_coarse = coarse.grid.mm_to_index @ self.grey.grid.index_to_mm
        array = np.ascontiguousarray(coarse.array.reshape(*coarse.grid.shape, -1), np.float32)
        parts = in_chunks(lambda a, b: gather(array, apply(to_coarse, self.voxels[a:b].astype(np.float32))), len(self.flat), CHUNK)
        return np.concatenate(parts)

    def spread(self, values: np.ndarray) -> np.ndarray:
        out = np.zeros(self.mask.shape, values.dtype)
        out.reshape(-1)[self.flat] = values
        return out

    def edges(self) -> np.ndarray:
        """The size of the grey gradient, per millimetre."""
        values, square = self.grey.array.reshape(-1), np.float32(0)
        here = values[self.flat]
        for stride, step_mm in zip(self.mask.strides, self.grey.grid.spacing_mm.astype(np.float32), strict=True):
            square = square + np.square((values.take(self.flat + stride, mode="clip") - here) / step_mm)
        return np.sqrt(square)


def convex_segmentation(
    grey: Volume, prior: Prior, parameters: Parameters, *, strokes: np.ndarray | None = None, progress: Progress = SILENT
) -> Volume:
    """Labels on the grid of the normalised scan. ``strokes``, on that grid, are hard constraints."""
    coarse = Resampler(prior.bone.grid).values(grey)
    peak = ndimage.maximum_filter(coarse.array, 3)
    candidates = grow(prior.near & ((prior.bone.array > 0.02) | (coarse.array > 0.15)), 1)
    candidates |= prior.near & grow(coarse.array > 0.3, np.round(4 / coarse.grid.spacing_mm)) & (coarse.array > 0.08)
    mask = Resampler(grey.grid).values(coarse.holding(candidates.view(np.uint8))).array.view(bool)
    band = _Band(grey, mask if strokes is None else mask | (strokes > 0))
    tissues = Tissues.around(coarse, peak, prior.bone.array, max(parameters.rho_mm, 1.5 * coarse.grid.spacing_mm.max()))
    progress(0.15)
    dense = _dense(band, prior, tissues, parameters.beta, strokes, progress.part(0.15, 0.6))
    labels = _which_bone(_Band(grey, dense), prior, parameters.beta, strokes, progress.part(0.6, 0.95))
    labels[labels == OTHER_DENSE] = 0
    if parameters.teeth:
        _split_teeth(grey, labels, prior, parameters.beta)
    return grey.holding(labels)


def _dense(
    band: _Band, prior: Prior, tissues: Tissues, beta: float, strokes: np.ndarray | None, progress: Progress
) -> np.ndarray:
    """Eq. 10 for two labels: bone, marrow included, against everything else."""
    parts = in_chunks(lambda a, b: tissues.log_ratio(band.grey, band.voxels[a:b]), len(band.flat), CHUNK)
    evidence, rise = (np.concatenate(column) for column in zip(*parts, strict=True))
    chance, firmness = band.sample(prior.bone.holding(np.stack([prior.bone.array, prior.firmness], axis=-1))).T
    floor = K("EPS", 0.05)
    odds = firmness * np.log((chance + floor) / (1 + floor - chance))
    progress(0.25)

    # Marrow is the second Gaussian of bone. It applies only where that bone's cortex lies all around.
    likeliest = prior.bone.holding(BONES[prior.which.argmax(axis=-1)])
    own = band.of(Resampler(band.grey.grid).labels(likeliest, where=band.mask).array)
    wall, air = evidence + 0.3 * odds > K("WALL", -1), band.of(band.grey.array) < AIR
    space = band.grey.holding(band.spread(np.where(wall, own, BLOCKED * air.view(np.uint8))))
    dim = np.flatnonzero(~air & (evidence < 2) & ((chance > 0.1) | (rise > 0.08)) & (own != OTHER_DENSE))
    closed = enclosure(space, band.voxels[dim], own[dim], reach_mm=K("REACH", 14))
    marrow = np.clip((rise[dim] - K("MR", 0.06)) * 30, -1.5, 5) - K("MS", 30) * np.clip(K("MT", 0.88) - closed, 0, 1)
    evidence[dim] = np.maximum(evidence[dim], marrow)
    progress(0.6)

    margin = evidence + odds
    if strokes is not None:
        painted = band.of(strokes)
        margin[(painted > 0) & (painted != NOT_BONE_STROKE)] = CERTAIN
    dense = band.spread(margin > 0)
    weight_mm = beta * K("BA", 0.35)
    # A margin that outweighs all the faces of a voxel settles it. Its neighbours join the band as fixed voxels.
    unsettled = band.spread(np.abs(margin) < weight_mm * float((2 / band.grey.grid.spacing_mm).sum()) * 0.7)
    inner = band.of(grow(unsettled, 1))
    narrow = _Band(band.grey, band.spread(inner))
    margin = np.where(narrow.of(unsettled), margin[inner], CERTAIN * np.sign(margin[inner]))
    weights = weight_mm / (1 + np.square(narrow.edges() / 1.0))
    costs = np.stack([margin, np.zeros_like(margin)], axis=1)
    found = solve_memberships(costs, band.grey.holding(narrow.mask), weights, tolerance=5e-3, iterations=40, progress=progress.part(0.7, 1))
    dense.reshape(-1)[narrow.flat] = found.memberships[:, 1] > 0.5
    return dense


def _which_bone(band: _Band, prior: Prior, beta: float, strokes: np.ndarray | None, progress: Progress) -> np.ndarray:
    """Eq. 10 inside the bone, for skull, mandible and the rest. A cut costs least where the scan is dark."""
    which = band.sample(prior.bone.holding(prior.which))
    costs = -np.log(which + np.float32(K("EPB", 0.02)))
    if strokes is not None:
        painted = band.of(strokes)
        costs[painted > 0] = CERTAIN * (painted[painted > 0, None] != BONES)
    labels = band.spread(BONES[costs.argmin(axis=1)])
    spacing = band.grey.grid.spacing_mm
    contested = prior.bone.holding((prior.which.max(axis=-1) < K("CON", 0.97)).astype(np.float32))
    doubt = band.sample(contested)[:, 0] > 0.01
    inner = band.of(grow(band.spread(doubt), 1))
    narrow = _Band(band.grey, band.spread(inner))
    costs = costs[inner] * np.where(doubt[inner], 1, CERTAIN).astype(np.float32)[:, None]
    brightness = np.clip(narrow.of(band.grey.array), K("BL", 0.3), K("BH", 2)) ** K("BP", 1)
    weights = beta * K("BB", 3) * max(1.0, float(spacing.min())) * brightness
    found = solve_memberships(costs, band.grey.holding(narrow.mask), weights, tolerance=5e-3, iterations=200, progress=progress)
    labels.reshape(-1)[narrow.flat] = BONES[found.memberships.argmax(axis=1)]
    return labels


def _split_teeth(grey: Volume, labels: np.ndarray, prior: Prior, beta: float) -> None:
    """Eq. 10 inside the jaws, for tooth against bone. Teeth are the denser."""
    likely = prior.bone.holding(grow(prior.teeth * prior.bone.array > 0.02, 2).view(np.uint8))
    band = _Band(grey, (labels > 0) & Resampler(grey.grid).values(likely).array.view(bool))
    if not len(band.flat):
        return
    chance, values = band.sample(prior.bone.holding(prior.teeth))[:, 0], band.of(grey.array).clip(max=1.6)
    tooth, bone = (np.average(values, weights=w**4 + 1e-6) for w in (chance, 1 - chance))
    margin = np.log((chance + 0.02) / (1.02 - chance)) + np.clip((values - (tooth + bone) / 2) * 8, -4, 3)
    costs = np.stack([margin, np.zeros_like(margin)], axis=1)
    found = solve_memberships(costs, grey.holding(band.mask), beta / (1 + np.square(band.edges() / 0.5)), iterations=60)
    teeth = band.flat[found.memberships[:, 1] > 0.5]
    labels.reshape(-1)[teeth] = np.where(labels.reshape(-1)[teeth] == MAXILLA, UPPER_TEETH, LOWER_TEETH)
