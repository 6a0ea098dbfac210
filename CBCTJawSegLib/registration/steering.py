"""Makes the registration pass through the landmarks that the user has placed."""

from collections.abc import Mapping

import numpy as np

from ..core.landmark_types import DEFINITIONS, Point
from ..core.numerics.warp import Warp
from ..core.progress import SILENT, Progress
from ..core.structures import JAWS
from ..model.head_model import head_model
from ..networks.tissues import Tissues, classify_tissues
from .automatic import fit_jaws, levels_for
from .bones import bone_targets
from .deformable import fit_deformation
from .finding import HeadPose, LocatedScan
from .jaws import DISPLACEMENTS_MM, Warps, other_jaw_mm, samples_clear_of
from .linear import fit_landmarks, fit_linear
from .matching import Anchors
from .pinning import SLACK_MM, falloff, misses_mm, pin
from .templates import templates

GROSS_MM = 9.0
"""A landmark this far from the automatic one means that the automatic fit is wrong as a whole."""


def anchors_of(given: Mapping[str, Point]) -> dict[str, Anchors]:
    """Pair each of the user's landmarks with its place in the model, and group the pairs by jaw."""
    landmarks_mm = head_model().landmarks_mm
    anchors = {}
    for jaw in JAWS:
        names = [name for name, definition in DEFINITIONS.items() if name in given and definition.jaw == jaw]
        pairs = np.array([(landmarks_mm[n], given[n]) for n in names], np.float32).reshape(-1, 2, 3)
        anchors[jaw] = Anchors(pairs[:, 0], pairs[:, 1])
    return anchors


def steer(
    scan: LocatedScan,
    tissues: Tissues | None,
    automatic: Warps | None,
    anchors: dict[str, Anchors],
    progress: Progress = SILENT,
) -> tuple[Warps, Tissues | None]:
    """Return warps that pass through the anchors, and the tissues, extended to where the jaws were moved.

    A small correction changes the ``automatic`` warps only near the landmark. After a gross one, or if there
    are no automatic warps, the registration starts again from an affine fit to the landmarks.
    """
    if automatic is not None and all((misses_mm(automatic[j], anchors[j]) < GROSS_MM).all() for j in JAWS):
        regions_mm = [_affected_region_mm(jaw, automatic[jaw], anchors[jaw]) for jaw in JAWS]
        tissues = classify_tissues(scan, np.concatenate(regions_mm), known=tissues)
        return {jaw: _bend(scan, tissues, jaw, automatic, anchors[jaw]) for jaw in JAWS}, tissues
    model_mm = np.concatenate([anchors[jaw].model_mm for jaw in JAWS])
    scan_mm = np.concatenate([anchors[jaw].scan_mm for jaw in JAWS])
    prior = None if automatic is None else automatic["upper"].matrix
    head = fit_landmarks(model_mm, scan_mm.astype(float), trusted=np.ones(len(scan_mm), bool), prior=prior)
    pose = HeadPose({jaw: _pose_through(scan, jaw, head, anchors[jaw]) for jaw in JAWS})
    tissues = classify_tissues(scan, pose.region_mm, known=tissues)
    warps = fit_jaws(bone_targets(scan, tissues, pose.region_mm), pose, anchors, progress)
    return {jaw: pin(warps[jaw], anchors[jaw]) for jaw in JAWS}, tissues


def _pose_through(scan: LocatedScan, jaw: str, head: np.ndarray, anchors: Anchors) -> np.ndarray:
    """Fit one jaw to the image and to its own landmarks, starting from the pose of the whole ``head``."""
    samples = templates()[jaw].samples[4.0].at_most(4000)
    return fit_linear(samples, scan.targets[4.0], head, stretch=0.04, anchors=anchors)


def _moved_mm(warp: Warp, anchors: Anchors) -> np.ndarray:
    """Return the model points of the anchors that the warp misses."""
    return anchors.model_mm[misses_mm(warp, anchors) > SLACK_MM]


def _affected_region_mm(jaw: str, warp: Warp, anchors: Anchors) -> np.ndarray:
    """Return scan points that span the part of the jaw that bending it to the anchors can move."""
    moved = _moved_mm(warp, anchors)
    if not len(moved):
        return np.empty((0, 3), np.float32)
    span_mm = templates()[jaw].span_mm
    return warp.to_scan(span_mm[falloff(span_mm, moved).max(axis=-1) > 0])


def _bend(scan: LocatedScan, tissues: Tissues | None, jaw: str, warps: Warps, anchors: Anchors) -> Warp:
    """Bend a jaw to the anchors, refit it to the image around them, and bend it to the anchors again."""
    moved = _moved_mm(warps[jaw], anchors)
    if not len(moved):
        return warps[jaw]
    targets = bone_targets(scan, tissues, _affected_region_mm(jaw, warps[jaw], anchors))[jaw]
    pinned = pin(warps[jaw], anchors)
    warp = pinned
    held = _fixed_anchors(pinned, anchors)
    other_mm = other_jaw_mm(jaw, templates(), warps)
    for level in levels_for(targets):
        samples = samples_clear_of(templates()[jaw], level, other_mm)
        nearby = samples.weighted(falloff(samples.points_mm, moved).max(axis=-1) > 0)
        warp = fit_deformation(
            nearby, targets[level], warp, displacements_mm=DISPLACEMENTS_MM[level], anchors=held
        )
    share = np.minimum(4 * falloff(warp.field.grid.points_mm(), moved).max(axis=-1, keepdims=True), 1)
    field = pinned.field.array + share * (warp.field.array - pinned.field.array)
    return pin(Warp(warp.matrix, warp.field.with_array(field)), anchors)


def _fixed_anchors(warp: Warp, anchors: Anchors) -> Anchors:
    """Return tight anchors that hold the bent points where the warp puts them, during a fit to the image."""
    bent = anchors.model_mm[misses_mm(warp, anchors) > 0.8 * SLACK_MM]
    return Anchors(bent, warp.to_scan(bent), tolerance_mm=0.1)
