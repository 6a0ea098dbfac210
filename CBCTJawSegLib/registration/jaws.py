"""Deforms the skull and the mandible on to the image, each with a warp of its own."""

from collections.abc import Mapping

import numpy as np

from ..core.numerics.warp import Warp
from ..core.progress import SILENT, Progress
from ..core.sampling import Resampler, sample
from ..core.structures import JAWS
from ..core.system.threads import thread_map
from ..geometry import Volume
from .deformable import fit_deformation
from .matching import Anchors, Samples, Target
from .template import Template

OTHER = {"upper": "lower", "lower": "upper"}
Warps = dict[str, Warp]
Targets = Mapping[float, Target]
"""The scan at each level of detail, by that level's size in millimetres."""

DISPLACEMENTS_MM = {4.0: {30.0: 2.5}, 2.0: {24.0: 1.5, 12.0: 1.2}, 1.0: {12.0: 0.6, 6.0: 0.5}}
"""For each level of detail: the widths of its basis functions, each with its typical displacement."""


def other_jaw_mm(jaw: str, templates: Mapping[str, Template], warps: Warps) -> Volume:
    """Return a map, in the model around one jaw, of the distance to where the other jaw now lies."""
    own = templates[jaw].distance_mm
    other = OTHER[jaw]
    across = Resampler(own.grid, lambda p: warps[other].to_model(warps[jaw].to_scan(p)))
    return across.values(templates[other].distance_mm, outside=20)


def samples_clear_of(template: Template, level: float, other_mm: Volume) -> Samples:
    """Return a jaw's samples, without those that expect soft tissue where the other jaw now lies."""
    samples = template.samples[level]
    to_other_mm = sample(other_mm, samples.points_mm)
    theirs = np.clip(1.5 - to_other_mm / (1 + level / 2), 0, 1) * np.clip(1.3 - 2 * samples.values, 0, 1)
    return samples.weighted(1 - theirs)


def deform_jaw(
    template: Template, samples: Samples, target: Target, start: Warp, level: float, anchors: Anchors
) -> Warp:
    modes = template.modes if level > 1 else None
    return fit_deformation(
        samples, target, start, displacements_mm=DISPLACEMENTS_MM[level], modes=modes, anchors=anchors
    )


def deform(
    templates: Mapping[str, Template],
    targets: Mapping[str, Targets],
    warps: Warps,
    levels: tuple[float, ...],
    anchors: Mapping[str, Anchors],
    progress: Progress = SILENT,
) -> Warps:
    """Deform both jaws, level by level, each to its own targets."""
    for step, level in enumerate(levels):

        def fit(jaw: str, level: float = level, warps: Warps = warps) -> Warp:
            samples = samples_clear_of(templates[jaw], level, other_jaw_mm(jaw, templates, warps))
            return deform_jaw(templates[jaw], samples, targets[jaw][level], warps[jaw], level, anchors[jaw])

        warps = dict(zip(JAWS, thread_map(fit, JAWS), strict=True))
        progress((step + 1) / len(levels))
    return warps
