"""Making the registration obey the landmarks that the user has placed."""

from collections.abc import Mapping

import numpy as np

from ..core.landmark_types import DEFINITIONS, Point
from ..core.numerics.warp import Warp
from ..core.progress import SILENT, Progress
from ..core.structures import JAWS
from .automatic import around, levels_for, register
from .bones import BoneTargets
from .deformable import fit_deformation
from .jaws import DISPLACEMENTS_MM, Targets, Warps, other_jaw_mm, unexplained
from .linear import fit_landmarks
from .locate import pose_jaws
from .matching import Anchors
from .pinning import SLACK_MM, falloff, misses_mm, pin
from .templates import templates

GROSS_MM = 9.0
"""A landmark this far from the automatic one means that the automatic fit is wrong as a whole."""


def anchors_of(
    given: Mapping[str, Point], landmarks_mm: Mapping[str, np.ndarray], *, on_teeth: bool = False
) -> dict[str, Anchors]:
    """The user's landmarks by jaw, each paired with its place in the model."""
    anchors = {}
    for jaw in JAWS:
        names = [
            n for n, d in DEFINITIONS.items() if n in given and d.jaw == jaw and (d.on_tooth or not on_teeth)
        ]
        pairs = np.array([(landmarks_mm[n], given[n]) for n in names], np.float32).reshape(-1, 2, 3)
        anchors[jaw] = Anchors(pairs[:, 0], pairs[:, 1])
    return anchors


def steer(
    targets: Targets,
    bones: BoneTargets,
    automatic: Warps | None,
    anchors: dict[str, Anchors],
    progress: Progress = SILENT,
) -> Warps:
    """Warps that pass through the user's landmarks. Without ``automatic`` ones, three points are needed.

    Small corrections change the automatic warps nearby and nowhere else. After a gross one, the
    registration starts again from an affine fit to the landmarks.
    """
    if automatic is not None and all((misses_mm(automatic[s], anchors[s]) < GROSS_MM).all() for s in JAWS):
        return {jaw: _correct(jaw, bones, automatic, anchors[jaw]) for jaw in JAWS}
    model_mm, scan_mm = (
        np.concatenate([getattr(anchors[s], name) for s in JAWS]) for name in ("model_mm", "scan_mm")
    )
    prior = None if automatic is None else automatic["upper"].matrix
    head = fit_landmarks(model_mm, scan_mm.astype(float), trusted=np.ones(len(scan_mm), bool), prior=prior)
    pose = pose_jaws(targets, head, anchors)
    warps = register(bones(around(pose)), pose, anchors, progress)
    return {jaw: pin(warps[jaw], anchors[jaw]) for jaw in JAWS}


def _correct(jaw: str, bones: BoneTargets, warps: Warps, anchors: Anchors) -> Warp:
    """Pull the jaw to the landmarks, let it settle on the image around them, and pull it back again."""
    moved = anchors.model_mm[misses_mm(warps[jaw], anchors) > SLACK_MM]
    if not len(moved):
        return warps[jaw]
    nearby_mm = templates().jaws[jaw].samples[4.0].points_mm
    targets = bones(warps[jaw].to_scan(nearby_mm[falloff(nearby_mm, moved).max(axis=-1) > 0]))[jaw]
    warp = pinned = pin(warps[jaw], anchors)
    held = fixed_anchors(pinned, anchors)
    other_mm = other_jaw_mm(jaw, templates().jaws, warps)
    for level in levels_for(targets):
        samples = unexplained(templates().jaws[jaw], level, other_mm)
        nearby = samples.weighted(falloff(samples.points_mm, moved).max(axis=-1) > 0)
        warp = fit_deformation(
            nearby, targets[level], warp, displacements_mm=DISPLACEMENTS_MM[level], anchors=held
        )
    share = np.minimum(4 * falloff(warp.field.grid.points_mm(), moved).max(axis=-1, keepdims=True), 1)
    field = pinned.field.array + share * (warp.field.array - pinned.field.array)
    return pin(Warp(warp.matrix, warp.field.with_array(field)), anchors)


def fixed_anchors(warp: Warp, anchors: Anchors) -> Anchors:
    """The anchors that a warp was bent for, held where it puts them, so that the image cannot overrule."""
    bent = anchors.model_mm[misses_mm(warp, anchors) > 0.8 * SLACK_MM]
    return Anchors(bent, warp.to_scan(bent), tolerance_mm=0.1)
