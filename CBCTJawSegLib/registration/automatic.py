"""The head-level alignment: from an affine pose of each jaw to a deformation."""

from collections.abc import Mapping

import numpy as np

from ..core.numerics.warp import Warp
from ..core.progress import SILENT, Progress
from ..core.structures import JAWS
from ..geometry import apply
from .jaws import Targets, Warps, deform, deform_jaw, other_jaw_mm, unexplained
from .linear import fit_linear
from .locate import FREE, Pose
from .matching import Anchors, Samples, agreement
from .pinning import misses_mm, pin
from .templates import templates

CONDYLES_MM = np.array([(-49, 55, 39), (49, 55, 39)], np.float32)
"""Model-labelled. The skull's warp takes them to the fossae."""
APART_MM = 8.0
"""A condyle that is seated is fitted about half as far from there."""


def around(pose: Pose) -> np.ndarray:
    """Scan points that span the posed jaws."""
    return np.concatenate([apply(pose.matrices[j], templates().jaws[j].samples[4.0].points_mm) for j in JAWS])


def register(
    seen: Mapping[str, Targets], pose: Pose, anchors: dict[str, Anchors] = FREE, progress: Progress = SILENT
) -> Warps:
    """A warp for each jaw, on to what is ``seen`` of it: affine, then modes of shape, then finer detail."""
    jaws = templates().jaws
    warps = {}
    targets = seen["upper"]
    for jaw in JAWS:
        samples = jaws[jaw].samples[2.0].at_most(8000)
        matrix = fit_linear(samples, seen[jaw][2.0], pose.matrices[jaw], stretch=0.04, anchors=anchors[jaw])
        warps[jaw] = Warp.linear(matrix, jaws[jaw].field_grid)
    warps = deform(jaws, seen, warps, (4.0,), anchors, progress.part(0, 0.2))
    warps = deform(jaws, seen, warps, levels_for(targets), anchors, progress.part(0.2, 0.9))
    return warps | {"lower": _tried_from_the_fossae(seen["lower"], warps, anchors["lower"])}


def _tried_from_the_fossae(targets: Targets, warps: Warps, anchors: Anchors) -> Warp:
    """A fit can stop short on a long neck. So a condyle far from its fossa gets a second start there.

    The better fit is kept: the mouth may really be open.
    """
    jaws = templates().jaws
    fossae_mm = warps["upper"].to_scan(CONDYLES_MM)
    apart = misses_mm(warps["lower"], Anchors(CONDYLES_MM, fossae_mm)) > APART_MM
    apart &= targets[2.0].weight_at(fossae_mm) > 0.5
    if not apart.any():
        return warps["lower"]

    def samples(warp: Warp, level: float) -> Samples:
        return unexplained(jaws["lower"], level, other_jaw_mm("lower", jaws, warps | {"lower": warp}))

    def correlation(warp: Warp) -> float:
        own = samples(warp, 2.0)
        return agreement(own, targets[2.0], warp.to_scan(own.points_mm))[0]

    second = pin(warps["lower"], Anchors(CONDYLES_MM[apart], fossae_mm[apart]))
    for level in (4.0, *levels_for(targets)):
        second = deform_jaw(jaws["lower"], samples(second, level), targets[level], second, level, anchors)
    return max(warps["lower"], second, key=correlation)


def levels_for(targets: Targets) -> tuple[float, ...]:
    """The fine levels of detail that the scan can show."""
    return (2.0, 1.0) if targets[1.0].feature.grid.spacing_mm.max() < 2.1 else (2.0,)
