"""The scan as each jaw's deformation sees it: that jaw's bone, as the appearance network tells it.

Grey values alone mislead it. Fatty marrow is dark, so the model's mandible collapses on to one of its plates;
a faint condyle is dimmer than the skull above it; and glare, haze and bite blocks are as bright as bone.
"""

from collections.abc import Callable

import numpy as np

from ..core.filters import downsample
from ..core.intensity import Normalised
from ..core.progress import SILENT, Progress
from ..core.sampling import Resampler
from ..core.structures import JAWS
from ..core.system.threads import side_by_side, thread_map
from ..geometry import Volume
from ..networks.appearance import Appearance
from ..networks.tissues import PROBABILITIES
from .jaws import Targets
from .matching import FEATURE_MM, Target, blurred, boneness

BoneTargets = Callable[[np.ndarray], dict[str, Targets]]
""":func:`bone_targets` of one scan."""

MARROW = 0.6
"""On the scale of :func:`boneness`, no bone is dimmer than the model's marrow."""
OTHER_JAW = 0.5
"""What the network gives to the other jaw keeps this share of its brightness, in case that is wrong."""
AROUND_MM = 12.0
"""How far the deformation may take a jaw from its pose."""


def bone_targets(
    scan: Normalised,
    targets: Targets,
    appearance: Appearance | None,
    near_mm: np.ndarray,
    progress: Progress = SILENT,
) -> dict[str, Targets]:
    """Each jaw's targets around the scan points ``near_mm``. Without a network they are ``targets``."""
    grey = scan.grey.crop(scan.grey.grid.box_around(near_mm, AROUND_MM))
    if appearance is None or not grey.array.size:
        return dict.fromkeys(JAWS, targets)
    tissues = appearance.tissues(grey.grid, near_mm, progress)
    assert tissues.jaw_classes is not None
    dense, brightness = side_by_side(
        lambda: downsample(grey.with_array(tissues.dense), FEATURE_MM, table=PROBABILITIES),
        lambda: np.maximum(boneness(downsample(grey, FEATURE_MM).array), MARROW),
    )
    onto = Resampler(dense.grid)
    of_mandible = tissues.jaw_classes.with_array(tissues.jaw_classes.array[..., 1])
    bone = dense.array * brightness
    air = np.minimum(onto.values(targets[1.0].feature).array, 0)
    lower = onto.values(of_mandible).array

    def seen_by(jaw: str) -> Targets:
        foreign = lower if jaw == "upper" else 255 - lower
        own = Volume(air + bone * (1 - np.float32((1 - OTHER_JAW) / 255) * foreign), dense.grid)
        return {level: Target(blurred(own, level), target.weight) for level, target in targets.items()}

    return dict(zip(JAWS, thread_map(seen_by, JAWS), strict=True))
