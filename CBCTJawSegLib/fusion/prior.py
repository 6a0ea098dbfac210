"""Turns the fused atlases' probabilities into the priors of the convex step."""

from dataclasses import dataclass

import numpy as np

from ..core.filters import blur, dilate
from ..core.sampling import Resampler
from ..core.structures import BACKGROUND, LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from ..core.system.threads import thread_map
from ..geometry import Grid, Volume
from ..model.atlas import Placement
from ..networks import locating
from ..networks.locating import Location

BONES = np.array([MAXILLA, MANDIBLE, OTHER_DENSE], np.uint8)
"""The classes that dense tissue is divided into."""
FADE_MM = 1.5
"""Where no atlas has bone, a bone's probability decays with distance from the model at this scale."""
STRAY_MM = 4.0
"""Dense tissue that is further than this from the model's jaws is probably something else."""
LOCATED_WEIGHT = 0.1
"""The weight of the locating network's class of bone. The fused atlases have weight 1."""
LOCATED_MANDIBLE = 0.3
"""A jaw is also allowed near any voxel of which that network gives a larger share to the mandible."""
LOCATED_SURELY = 0.4
"""Where that network gives this much more of a voxel to other bones than to the skull, it is no skull."""
MODEL_WEIGHT = 0.3
"""The prior's usual weight. It is low, because all generated atlases share the model's errors."""
JOINT_WEIGHT = 0.8
"""Its weight in the jaw joints, where the space between two cortices looks like fatty marrow."""
WALLS_MM = 3.0
"""The model lacks most thin walls.

So inside its skull, or this close to it, the prior never votes against bone.
"""
DENTAL_MM = 25.0
"""Even an impacted tooth lies this close to the model's teeth. Anything further away is labelled as bone."""
LIBRARY_WEIGHT = 0.7
"""The weight of the user's atlases.

It is multiplied by the voxel volume, if that is over 1 mm³, because coarse scans show less.
"""


@dataclass(frozen=True)
class Prior:
    """What is known before the convex step, on a grid that may be coarser than the scan's.

    Attributes:
        bone: The probability of any bone.
        which: For each of BONES (last axis), the probability that dense tissue here belongs to it.
        teeth: The probability that a jaw here is tooth.
        dental: Where a tooth is possible at all.
        near: Where a jaw is possible at all.
        weight: The weight of the log-odds of ``bone``, where those of the data term have weight 1.
        settled: 1 where the user's atlases alone decide ``which``, and 0 elsewhere. None if that is nowhere.
    """

    bone: Volume
    which: np.ndarray
    teeth: np.ndarray
    dental: np.ndarray
    near: np.ndarray
    weight: np.ndarray
    settled: np.ndarray | None


def make_prior(
    probabilities: np.ndarray,
    grid: Grid,
    model: Placement,
    location: Location,
    from_library: np.ndarray,
) -> Prior:
    """Make the priors from the fused ``probabilities`` (class, z, y, x).

    The scan may show bone where no atlas has any. The locating network and the distances from the
    ``model``'s bones then decide which bone it is. So a part of the mandible that the registration has missed
    is still mandible. The prior has more weight where the user's atlases decide it (``from_library``).
    """
    away_mm = model.away_mm
    located = _located_bones(location, grid)
    teeth = probabilities[UPPER_TEETH] + probabilities[LOWER_TEETH]
    bones = (
        probabilities[MAXILLA] + probabilities[UPPER_TEETH],
        probabilities[MANDIBLE] + probabilities[LOWER_TEETH],
        probabilities[OTHER_DENSE],
    )
    distances = (
        np.minimum(away_mm["upper"], away_mm["hollows"] + STRAY_MM),
        away_mm["lower"],
        # Stray dense tissue counts as another bone, except inside the skull's hollows, where thin walls are.
        np.minimum(away_mm["spine"], STRAY_MM + np.maximum(6 - 3 * away_mm["hollows"], 0)),
    )

    def support_of(number: int) -> np.ndarray:
        support = bones[number] + 0.3 * blur(Volume(bones[number], grid), 1.2).array
        support += 0.02 * np.exp(distances[number] / np.float32(-FADE_MM))
        return support + LOCATED_WEIGHT * located[number]

    supports = thread_map(support_of, range(len(BONES)))
    total = supports[0] + supports[1] + supports[2]
    which = np.stack([support / total for support in supports], axis=-1)
    # A small field hardly fixes the skull's tilt, so the model's skull base can land on the first vertebra.
    is_vertebra = np.clip((located[2] - located[0]) / LOCATED_SURELY, 0, 1)
    which[..., 2] += is_vertebra * which[..., 0]
    which[..., 0] *= 1 - is_vertebra
    library_weight = LIBRARY_WEIGHT * max(float(np.prod(grid.spacing_mm)), 1.0)
    in_skull = np.minimum(away_mm["upper"] - WALLS_MM, away_mm["hollows"] - 1) < 0
    abstaining = in_skull & (away_mm["lower"] > WALLS_MM + 1) & (probabilities[BACKGROUND] > 0.5)
    by_teeth = dilate(teeth > 0.1, np.ceil(2 * WALLS_MM / grid.spacing_mm))
    joint = (np.maximum(away_mm["upper"], away_mm["lower"]) < WALLS_MM + 1) & ~by_teeth
    model_weight = np.where(joint, np.float32(JOINT_WEIGHT), np.float32(MODEL_WEIGHT) * ~abstaining)
    return Prior(
        bone=Volume(1 - probabilities[BACKGROUND], grid),
        which=which,
        teeth=teeth / (bones[0] + bones[1] + 1e-3),
        dental=away_mm["teeth"] < DENTAL_MM,
        near=model.near | dilate(located[1] > LOCATED_MANDIBLE, np.ceil(WALLS_MM / grid.spacing_mm)),
        weight=np.where(from_library, np.float32(library_weight), model_weight),
        settled=from_library.astype(np.float32) if from_library.any() else None,
    )


def _located_bones(location: Location, grid: Grid) -> list[np.ndarray]:
    """Return the share of each voxel that the locating network gives to each of BONES."""
    shares = location.bone_classes
    classes = (locating.SKULL, locating.MANDIBLE, locating.OTHER_BONE)
    return [Resampler(grid).values(shares.with_array(shares.array[..., n]), outside=0).array for n in classes]
