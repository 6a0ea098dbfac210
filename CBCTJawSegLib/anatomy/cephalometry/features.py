"""Finds each cephalometric point by its definition, starting from where the head model has it."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull

from ...core.landmark_types import Landmarks
from ...geometry import Volume
from ...model.coordinates import CEPHALOMETRIC_POINTS_MM, FALLBACK_POINTS_MM
from .placement import Placement
from .probing import SOFTNESS_MM, STEP_MM, Block, heights_mm, soft_peak, summit

Found = tuple[np.ndarray | None, str]
"""A position with the reason why it is doubtful, which may be empty; or None with the reason for that."""

_NO_BONE = "no bone there"
_UNCLEAR = "the bone has no clear {}"
MIDLINE_MM = 1.6
"""Half the width of the strip that a midline profile is taken from."""
CROWN_MM = 9.0
"""A profile ends this far from the incisors' edges, short of brackets and of the crowns' own hollows."""
MIN_HOLLOW_MM = 0.2
SELLA_RADII_MM = (4.0, 5.0, 6.0, 7.0)
MODEL_ERROR_MM = 3.0
"""The usual error of the model's position for the sella and the ear canals, as a standard deviation."""


@dataclass(frozen=True)
class Site:
    """All that the search for one point needs.

    ``guess_mm`` is where the model has it, ``axes`` are the head's left, back and up, and ``landmarks`` are
    those that have been found so far.
    """

    labels: Volume
    grey: Volume | None
    bone: int
    guess_mm: np.ndarray
    axes: np.ndarray
    placement: Placement
    landmarks: Landmarks

    def block(self, back: float, up: float, reach_mm: tuple[float, float, float]) -> Block:
        """Return a box around the guess. Its first axis runs to the left, and its last toward (back, up)."""
        toward = np.array([back, up]) / np.hypot(back, up)
        rows = np.array([[1, 0, 0], [0, toward[1], -toward[0]], [0, *toward]])
        return Block(self.guess_mm, rows @ self.axes, reach_mm)

    def occupancy(self, block: Block) -> np.ndarray:
        return block.occupancy(self.labels, self.bone)

    def height_mm(self, label: str) -> float:
        """Return a landmark's height above the guess. If the landmark is missing, the model's is used."""
        in_model_mm = {**CEPHALOMETRIC_POINTS_MM, **FALLBACK_POINTS_MM}[label]
        point = self.landmarks[label].position_mm if label in self.landmarks else None
        return float(((point or self.placement.to_scan(in_model_mm)) - self.guess_mm) @ self.axes[2])


def _extreme_point(
    site: Site, back: float, up: float, reach_mm: tuple[float, float, float], softness_mm: float = SOFTNESS_MM
) -> Found:
    """Find the point of the bone that lies furthest in the direction (back, up)."""
    block = site.block(back, up, reach_mm)
    found = summit(block, site.occupancy(block), softness_mm=softness_mm)
    return (None, _NO_BONE) if found is None else (found[0], "" if found[1] else _UNCLEAR.format("tip"))


def basion(site: Site) -> Found:
    return _extreme_point(site, 1, -1, (MIDLINE_MM, 8, 12))


def nasal_spine(site: Site) -> Found:
    """The spine is sought forward and a little upward, because the incisors below may reach further
    forward.
    """
    return _extreme_point(site, -1, 0.5, (4, 7, 14))


def gnathion(site: Site) -> Found:
    return _extreme_point(site, -1, -1, (MIDLINE_MM, 10, 12))


def condylion(site: Site) -> Found:
    """The condyle's top is nearly level from pole to pole, so the point is averaged over more of it."""
    return _extreme_point(site, 0, 1, (12, 10, 14), 2 * SOFTNESS_MM)


def _profile(site: Site, low_mm: float, high_mm: float) -> tuple[Block, np.ndarray, np.ndarray]:
    """Trace the front of the bone in the midline.

    Returns the box, heights above the guess, and how far forward the bone reaches at each height.
    """
    block = site.block(-1, 0, (MIDLINE_MM, max(abs(low_mm), abs(high_mm)), 16))
    front = heights_mm(block, site.occupancy(block).mean(axis=0))
    up = block.offsets_mm(1)
    seen = np.isfinite(front) & (up >= low_mm) & (up <= high_mm)
    return block, up[seen], ndimage.gaussian_filter1d(front[seen], 0.8 / STEP_MM, mode="nearest")


def pogonion(site: Site) -> Found:
    """Find the foremost point of the lowest two fifths between menton and the incisors' edges."""
    bottom = site.height_mm("Me")
    top = site.height_mm("LR1O")
    block, up, front = _profile(site, bottom - 5, bottom + 0.4 * (top - bottom))
    if len(up) < 5:
        return None, _NO_BONE
    height = soft_peak(front, up)
    receding = front[-1] > front.max() - 0.1
    return block.at(0, height, np.interp(height, up, front)), _UNCLEAR.format("chin") if receding else ""


def _deepest_point(site: Site, low_mm: float, high_mm: float) -> Found:
    """Find the point of the midline profile that lies deepest behind the profile's convex hull."""
    block, up, front = _profile(site, low_mm, high_mm)
    if len(up) < 5:
        return None, _NO_BONE
    behind = [(up[0], front.min() - 1), (up[-1], front.min() - 1)]
    corners = np.sort(ConvexHull(np.vstack([np.column_stack([up, front]), behind])).vertices)[:-2]
    depth = np.interp(up, up[corners], front[corners]) - front
    height = soft_peak(depth, up, 0.15)
    doubt = _UNCLEAR.format("hollow") if depth.max() < MIN_HOLLOW_MM else ""
    return block.at(0, height, np.interp(height, up, front)), doubt


def point_a(site: Site) -> Found:
    edge = site.height_mm("UR1O")
    return _deepest_point(site, edge + CROWN_MM * site.placement.size, site.height_mm("ANS"))


def point_b(site: Site) -> Found:
    edge = site.height_mm("LR1O")
    return _deepest_point(site, site.height_mm("Pog"), edge - CROWN_MM * site.placement.size)


def porion(site: Site) -> Found:
    """Find the roof of the ear canal, straight above its lumen, at the depth where the model's
    canal opens.
    """
    block = site.block(0, 1, (1.2, 10, 14))
    bone = site.occupancy(block).mean(axis=0)
    back = block.offsets_mm(1)[:, None]
    up = block.offsets_mm(2)
    solid = bone
    if site.grey is not None:
        grey = block.values(site.grey, np.nan).mean(axis=0)
        air, dense = np.nanpercentile(grey, (2, 90))
        solid = (np.nan_to_num((grey - air) / max(dense - air, 1e-6), nan=1.0) + bone) / 2
    log_prior = -(back**2 + (up + 5) ** 2) / (2 * MODEL_ERROR_MM**2)
    lumen = -ndimage.gaussian_filter(solid, 1.8 / STEP_MM, mode="nearest") / 0.05 + log_prior
    centre_back = soft_peak(lumen, back, 1.0)
    centre_up = soft_peak(lumen, up, 1.0)
    weights = np.exp(-((back[:, 0] - centre_back) ** 2) / 2)
    column = (weights @ bone / weights.sum())[up >= centre_up]
    if column[0] >= 0.5 or column.max() < 0.5:
        return site.guess_mm, "the ear canal is not clear"
    roof = int((column >= 0.5).argmax())
    height = np.interp(0.5, column[roof - 1 : roof + 1], up[up >= centre_up][roof - 1 : roof + 1])
    return block.at(0, centre_back, height), ""


def sella(site: Site) -> Found:
    """Find the centre of a circle of soft tissue that has bone or air in front, below and behind."""
    block = site.block(0, 1, (2.4, 18, 18))
    wall = site.occupancy(block).mean(axis=0)
    back = block.offsets_mm(1)[:, None]
    up = block.offsets_mm(2)
    if site.grey is not None:
        grey = ndimage.gaussian_filter(block.values(site.grey, np.nan).mean(axis=0), 0.5 / STEP_MM)
        soft = grey[(wall < 0.1) & (up > 0) & (back > -5) & np.isfinite(grey)]
        dense = grey[(wall > 0.5) & np.isfinite(grey)]
        if len(soft) and len(dense):
            contrast = max(np.percentile(dense, 75) - np.median(soft), 1e-6)
            wall = np.maximum(wall, np.nan_to_num(2 * np.abs(grey - np.median(soft)) / contrast).clip(0, 1))
    scores = []
    for radius in SELLA_RADII_MM:
        near = np.abs(up) <= radius + 2
        distance = np.hypot(back[near], up[near])
        below = up[near] < 0.5 * radius
        ring = (np.abs(distance - radius - 0.5) < 1) & below
        disc = distance < radius - 0.5
        scores.append(ndimage.correlate(wall, ring / ring.sum() - disc / disc.sum(), mode="nearest"))
    fit = np.max(scores, axis=0)
    log_posterior = fit / 0.04 - (back**2 + up**2) / (2 * MODEL_ERROR_MM**2)
    doubt = "the fossa is not clear" if fit.flat[log_posterior.argmax()] < 0.3 else ""
    return block.at(0, soft_peak(log_posterior, back, 1.0), soft_peak(log_posterior, up, 1.0)), doubt
