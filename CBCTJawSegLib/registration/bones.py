"""The images that each jaw is deformed on to: that jaw's bone, as the tissue network classifies it.

Grey values alone mislead the deformation. Fatty marrow is dark, so the model's mandible collapses on to one
cortical plate. A faint condyle is dimmer than the skull above it. Glare, haze and bite blocks are as bright
as bone.
"""

import numpy as np

from ..core.filters import downsample
from ..core.sampling import Resampler
from ..core.structures import JAWS
from ..core.system.threads import side_by_side, thread_map
from ..geometry import Volume
from ..networks.odds import PROBABILITIES
from ..networks.tissues import Tissues
from .jaws import Targets
from .matching import FEATURE_MM, Target, blurred, boneness
from .prepare import NormalisedScan

MARROW = 0.6
"""The lowest :func:`boneness` that bone is given. It is that of the model's marrow."""
OTHER_JAW = 0.5
"""Bone that the network gives to the other jaw keeps this share of its brightness, in case that is wrong."""
AROUND_MM = 12.0
"""How far the deformation may take a jaw from its pose."""


def bone_targets(scan: NormalisedScan, tissues: Tissues | None, region_mm: np.ndarray) -> dict[str, Targets]:
    """Return each jaw's targets around a region. Without tissues, both jaws get the scan's own targets."""
    grey = scan.grey.crop(scan.grey.grid.box_around(region_mm, AROUND_MM))
    if tissues is None or not grey.array.size:
        return dict.fromkeys(JAWS, scan.targets)

    def by_network() -> tuple[Volume, np.ndarray]:
        odds = tissues.odds(grey.grid, region_mm)
        assert odds.jaw_classes is not None
        dense = downsample(grey.with_array(odds.dense[:]), FEATURE_MM, convert=PROBABILITIES.take)
        mandible = odds.jaw_classes.with_array(odds.jaw_classes.array[..., 1])
        return dense, Resampler(dense.grid).values(mandible).array

    def by_grey_values() -> tuple[np.ndarray, np.ndarray]:
        coarse = downsample(grey, FEATURE_MM)
        air = np.minimum(Resampler(coarse.grid).values(scan.targets[1.0].feature).array, 0)
        return np.maximum(boneness(coarse.array), MARROW), air

    (dense, mandible), (brightness, air) = side_by_side(by_network, by_grey_values)
    bone = dense.array * brightness

    def targets_of(jaw: str) -> Targets:
        other_jaw = mandible if jaw == "upper" else 255 - mandible
        own = Volume(air + bone * (1 - np.float32((1 - OTHER_JAW) / 255) * other_jaw), dense.grid)
        return {level: Target(blurred(own, level), target.weight) for level, target in scan.targets.items()}

    return dict(zip(JAWS, thread_map(targets_of, JAWS), strict=True))
