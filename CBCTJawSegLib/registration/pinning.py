"""Bends a warp locally, so that it passes through given points."""

import numpy as np

from ..core.numerics.warp import Warp
from ..geometry import apply
from .matching import Anchors

SLACK_MM = 1.5
"""Two people place the same landmark about this far apart, so the model need come no closer."""
REACH_MM = 24.0
"""How far a bend spreads."""


def misses_mm(warp: Warp, anchors: Anchors) -> np.ndarray:
    """Return how far the warp puts each anchor from where it belongs."""
    return np.linalg.norm(warp.to_scan(anchors.model_mm) - anchors.scan_mm, axis=1)


def pin(warp: Warp, anchors: Anchors) -> Warp:
    """Bend the warp locally until every anchor is within SLACK_MM."""
    misses = misses_mm(warp, anchors)
    if not (misses > SLACK_MM).any():
        return warp
    back = np.linalg.inv(warp.matrix)
    wanted = apply(back, anchors.scan_mm) - apply(back, warp.to_scan(anchors.model_mm))
    wanted *= (1 - SLACK_MM / np.maximum(misses, SLACK_MM))[:, None]
    amounts = np.linalg.solve(falloff(anchors.model_mm, anchors.model_mm), wanted).astype(np.float32)
    field = warp.field.array + falloff(warp.field.grid.points_mm(), anchors.model_mm) @ amounts
    return Warp(warp.matrix, warp.field.with_array(field))


def falloff(points_mm: np.ndarray, centres_mm: np.ndarray) -> np.ndarray:
    """Return Wendland's function of the distance to each centre (last axis). It is zero beyond REACH_MM."""
    r = np.minimum(
        np.stack([np.linalg.norm(points_mm - c, axis=-1) for c in centres_mm], axis=-1) / REACH_MM, 1
    )
    return np.square(np.square(1 - r)) * (4 * r + 1)
