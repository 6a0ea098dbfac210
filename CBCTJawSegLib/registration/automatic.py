"""The step that registers each jaw of the model with the scan, from its pose to a fine deformation."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from ..core.numerics.warp import Warp
from ..core.progress import SILENT, Progress
from ..core.sampling import sample
from ..core.structures import JAWS
from ..model.coordinates import CONDYLES_MM
from ..model.distances import model_distances_mm
from ..networks.tissues import Tissues
from .bones import bone_targets
from .finding import HeadPose
from .jaws import Targets, Warps, deform, deform_jaw, other_jaw_mm, samples_clear_of
from .linear import fit_linear
from .matching import Anchors, Samples, agreement
from .pinning import misses_mm, pin
from .prepare import NormalisedScan
from .templates import templates

APART_MM = 8.0
"""A condyle that ends further from its fossa is fitted again. A seated one ends about half as far away."""


@dataclass(frozen=True)
class Registration:
    """The automatic registration, which no landmark of the user's has influenced.

    Attributes:
        warps: A warp from the model to the scan for each jaw, or None if the jaws were not found.
        bone_fit: Each jaw's correlation with the bone that the tissue network found.
    """

    warps: Warps | None
    bone_fit: dict[str, float]


def register_jaws(
    scan: NormalisedScan, pose: HeadPose, tissues: Tissues | None, *, progress: Progress = SILENT
) -> Registration:
    """Deform each jaw of the model on to the scan's bone. The ``tissues`` must cover the pose's region."""
    if not pose.matrices:
        return Registration(None, dict.fromkeys(JAWS, 0.0))
    targets = bone_targets(scan, tissues, pose.region_mm)
    fitted = fit_jaws(targets, pose, dict.fromkeys(JAWS, Anchors()), progress)
    warps = {jaw: _rounded(warp) for jaw, warp in fitted.items()}
    return Registration(warps, {jaw: jaw_fit(jaw, targets[jaw], warps)[0] for jaw in JAWS})


def fit_jaws(
    targets: Mapping[str, Targets], pose: HeadPose, anchors: dict[str, Anchors], progress: Progress = SILENT
) -> Warps:
    """Fit each jaw to its own targets: an affine fit first, and then deformations from coarse to fine."""
    jaws = templates()
    warps = {}
    for jaw in JAWS:
        samples = jaws[jaw].samples[2.0].at_most(8000)
        start = pose.matrices[jaw]
        matrix = fit_linear(samples, targets[jaw][2.0], start, stretch=0.04, anchors=anchors[jaw])
        warps[jaw] = Warp.linear(matrix, jaws[jaw].field_grid)
    warps = deform(jaws, targets, warps, (4.0,), anchors, progress.part(0, 0.2))
    warps = deform(jaws, targets, warps, levels_for(targets["upper"]), anchors, progress.part(0.2, 0.9))
    return warps | {"lower": refit_condyles(targets["lower"], warps, anchors["lower"])}


def refit_condyles(targets: Targets, warps: Warps, anchors: Anchors) -> Warp:
    """Fit the mandible again, starting in the fossa, if a condyle has ended far from its fossa.

    A fit can stop short on a long condylar neck. But the mouth may really be open, so the better of the two
    fits is returned.
    """
    jaws = templates()
    fossae_mm = warps["upper"].to_scan(CONDYLES_MM)
    apart = misses_mm(warps["lower"], Anchors(CONDYLES_MM, fossae_mm)) > APART_MM
    apart &= targets[2.0].weight_at(fossae_mm) > 0.5
    if not apart.any():
        return warps["lower"]

    def samples(warp: Warp, level: float) -> Samples:
        return samples_clear_of(jaws["lower"], level, other_jaw_mm("lower", jaws, warps | {"lower": warp}))

    def correlation(warp: Warp) -> float:
        own = samples(warp, 2.0)
        return agreement(own, targets[2.0], warp.to_scan(own.points_mm))[0]

    second = pin(warps["lower"], Anchors(CONDYLES_MM[apart], fossae_mm[apart]))
    for level in (4.0, *levels_for(targets)):
        second = deform_jaw(jaws["lower"], samples(second, level), targets[level], second, level, anchors)
    return max(warps["lower"], second, key=correlation)


def levels_for(targets: Targets) -> tuple[float, ...]:
    """Return the fine levels of detail, in millimetres, that the scan's voxels can show."""
    return (2.0, 1.0) if targets[1.0].feature.grid.spacing_mm.max() < 2.1 else (2.0,)


def jaw_fit(jaw: str, targets: Targets, warps: Warps) -> tuple[float, float]:
    """Return a jaw's correlation with the scan, and the share of the jaw that the scan covers.

    A jaw that is missing from the scan can still correlate well: the model's skull matches the outline of the
    face, and its mandible settles on the skull or the spine. So the correlation is lowered by the share of
    the jaw that does not lie on bone of its own.
    """
    samples = templates()[jaw].samples[2.0].at_most(30000)
    placed = warps[jaw].to_scan(samples.points_mm)
    correlation, coverage = agreement(samples, targets[2.0], placed)
    bone = placed[(samples.values > 0.5) & (targets[2.0].weight_at(placed) > 0.5)]
    if not len(bone):
        return correlation, coverage
    on_bone = sample(targets[2.0].feature, bone) > 0.15
    if jaw == "lower":
        in_skull = warps["upper"].to_model(bone)
        away_mm = np.minimum(
            *(sample(model_distances_mm()[part], in_skull, outside=50) for part in ("upper", "spine"))
        )
        on_bone &= away_mm > 1
    return correlation * float(on_bone.mean()) ** 2, coverage


def _rounded(warp: Warp) -> Warp:
    """Round the displacements to 1/32 mm. They are then stored exactly, so a rerun gets the same warp."""
    return Warp(warp.matrix, warp.field.with_array(np.round(warp.field.array * 32) / 32))
