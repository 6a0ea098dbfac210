"""Overlap, surface distances and landmark error. docs/evaluation.md defines each measure.

Label images hold the values of :mod:`CBCTJawSegLib.core.structures`. Everything is measured on the
reference's grid, and only for the structures that the reference has. A jaw always includes its teeth, so
either side may have its teeth apart or merged.
"""

import math
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk
from scipy.spatial import KDTree

from ..core.errors import InputError
from ..core.landmark_types import DEFINITIONS, Landmarks
from ..core.numerics.labels import dice as overlap
from ..core.numerics.labels import mask_of, on_grid
from ..core.structures import (
    BACKGROUND,
    MANDIBLE,
    MAXILLA,
    NO_DATA,
    STRUCTURES,
    TEETH_OF,
    UPPER_TEETH,
    Structures,
)
from ..geometry import bounding_box

DEFAULT_TOLERANCE_MM = 1.0


@dataclass(frozen=True)
class Scores:
    """How well one structure matches. The distances are infinite when the result lacks the structure."""

    dice: float
    mean_surface_mm: float
    hausdorff_mm: float
    hausdorff95_mm: float
    surface_dice: float
    volume_mm3: float
    reference_volume_mm3: float


@dataclass(frozen=True)
class TeethScores:
    """The error on the reference's teeth, which does not need a result with the teeth apart.

    Attributes:
        wrong_jaw: The share of the tooth voxels that the result gives to the other jaw.
        missed: The share that it gives to the background.
        mean_surface_mm: The jaws' mean surface distance, over the exposed surface of the teeth alone.
        hausdorff95_mm: The 95th percentile of the same distances.
    """

    wrong_jaw: float
    missed: float
    mean_surface_mm: float
    hausdorff95_mm: float


@dataclass(frozen=True)
class Comparison:
    """Scores by structure key, such as "mandible". ``teeth`` is None unless the reference has them apart."""

    structures: dict[str, Scores]
    teeth: TeethScores | None


def dice(result: sitk.Image, reference: sitk.Image) -> dict[str, float]:
    """Returns only the Dice of each structure, by its key. This is much quicker than :func:`compare`."""
    found, true = label_arrays(result, reference)
    return {
        STRUCTURES[value].key: overlap(mask_of(found, value), mask_of(true, value))
        for value in _comparable(found, true)
    }


def compare(
    result: sitk.Image,
    reference: sitk.Image,
    *,
    tolerance_mm: float = DEFAULT_TOLERANCE_MM,
    threads: int | None = None,
    kinds: Structures = STRUCTURES,
) -> Comparison:
    """Scores ``result`` against ``reference``. ``tolerance_mm`` is the tolerance of the surface Dice.

    To compare one of the further label maps, pass its structures as ``kinds``.
    """
    check_tolerance(tolerance_mm)
    found, true = label_arrays(result, reference, kinds)
    if kinds is not STRUCTURES:  # The further maps hold many small structures, so cropping saves time.
        box = bounding_box(found | true, 1)
        found = found[box]
        true = true[box]
    spacing_mm = np.array(reference.GetSpacing()[::-1])
    voxel_mm3 = float(spacing_mm.prod())
    structures = {}
    teeth_outward = [np.empty(0)]
    teeth_inward = [np.empty(0)]
    present = sorted({kinds[value].part_of or value for value in np.unique(true[true > 0]).tolist()})
    for value in _comparable(found, true) if kinds is STRUCTURES else present:
        found_mask = mask_of(found, value, kinds)
        true_mask = mask_of(true, value, kinds)
        found_surface = surface_voxels(found_mask)
        true_surface = surface_voxels(true_mask)
        outward, nearest = _nearest(found_surface * spacing_mm, true_surface * spacing_mm, threads)
        inward, _ = _nearest(true_surface * spacing_mm, found_surface * spacing_mm, threads)
        both = np.concatenate([outward, inward])
        structures[kinds[value].key] = Scores(
            dice=overlap(found_mask, true_mask),
            mean_surface_mm=_mean(outward, inward),
            hausdorff_mm=float(both.max()),
            hausdorff95_mm=_percentile95(outward, inward),
            surface_dice=float(np.mean(both <= tolerance_mm + 1e-6)),
            volume_mm3=int(np.count_nonzero(found_mask)) * voxel_mm3,
            reference_volume_mm3=int(np.count_nonzero(true_mask)) * voxel_mm3,
        )
        if kinds is STRUCTURES and value in TEETH_OF:
            on_tooth = true[tuple(true_surface.T)] == TEETH_OF[value]
            teeth_outward.append(outward[on_tooth[nearest]])
            teeth_inward.append(inward[on_tooth])
    if kinds is not STRUCTURES:
        return Comparison(structures, None)
    teeth = _teeth_scores(found, true, np.concatenate(teeth_outward), np.concatenate(teeth_inward))
    return Comparison(structures, teeth)


def check_tolerance(tolerance_mm: float) -> None:
    if not 0 <= tolerance_mm < math.inf:
        raise InputError(f"The tolerance is {tolerance_mm} mm; it must be zero or more.")


def landmark_errors(found: Landmarks, reference: Landmarks) -> dict[str, float]:
    """The distance in millimetres for each landmark that has a position in both sets."""
    errors = {}
    for label in DEFINITIONS:
        if label in found and label in reference:
            here = found[label].position_mm
            there = reference[label].position_mm
            if here is not None and there is not None:
                errors[label] = math.dist(here, there)
    return errors


def scored_values() -> list[int]:
    """Every structure's value, in the order of the tables."""
    return list(dict.fromkeys([*TEETH_OF, *TEETH_OF.values(), *STRUCTURES]))


def surface_voxels(mask: np.ndarray) -> np.ndarray:
    """The (n, 3) indices of the voxels of ``mask`` with a face on the outside, or on the array's border."""
    core = (slice(1, -1),) * 3
    inner = mask[core].copy()
    for axis in range(3):
        for side in (slice(2, None), slice(None, -2)):
            inner &= mask[(*core[:axis], side, *core[axis + 1 :])]
    surface = mask.copy()
    surface[core] &= ~inner
    return np.column_stack(np.unravel_index(np.flatnonzero(surface), mask.shape))


def label_arrays(
    result: sitk.Image, reference: sitk.Image, kinds: Structures = STRUCTURES
) -> tuple[np.ndarray, np.ndarray]:
    """Returns both label arrays on the reference's grid, cleared where the reference has no data."""
    given = _label_array(result, "result", kinds)
    true = _label_array(reference, "reference", kinds)
    if not true.any():
        raise InputError("The reference is empty: no voxel is labelled.")
    moved = on_grid(result, reference)
    found = given if moved is result else _label_array(moved, "result", kinds)
    if given.any() and not found.any():
        raise InputError("The result lies wholly outside the reference's field. Are they of the same scan?")
    unknown = true == NO_DATA
    found[unknown] = true[unknown] = BACKGROUND
    return found, true


def _label_array(image: sitk.Image, role: str, kinds: Structures) -> np.ndarray:
    if image.GetDimension() != 3 or image.GetNumberOfComponentsPerPixel() != 1:
        raise InputError(f"The {role} is not a 3D label map.")
    values = sitk.GetArrayViewFromImage(image)
    present = set(np.unique(values[values != BACKGROUND]).tolist())
    # If 255 is the only value, it is far more likely a plain mask.
    if role == "reference" and len(present) > 1:
        present.discard(NO_DATA)
    if kinds is not STRUCTURES and (strange := present - kinds.keys()):
        raise InputError(f"The {role} holds the value {min(strange)}, which that label map does not have.")
    if not present <= kinds.keys():
        raise InputError(
            f"The {role} has values other than 0 to {max(STRUCTURES)}. "
            "Say what they mean with a label map (--map)."
        )
    return values.astype(np.uint8)


def _comparable(found: np.ndarray, true: np.ndarray) -> list[int]:
    """Returns the reference's structures, bones first. Teeth count only if the result labels them too."""
    merged = () if any((found == teeth).any() for teeth in TEETH_OF.values()) else TEETH_OF.values()
    return [value for value in scored_values() if value not in merged and (true == value).any()]


def _nearest(
    points_mm: np.ndarray, targets_mm: np.ndarray, threads: int | None
) -> tuple[np.ndarray, np.ndarray]:
    """For each point, the distance to the nearest target (infinite if there is none) and its index."""
    return KDTree(targets_mm, balanced_tree=False).query(points_mm, workers=threads or -1)


def _mean(outward: np.ndarray, inward: np.ndarray) -> float:
    return float(outward.mean() + inward.mean()) / 2 if outward.size and inward.size else math.inf


def _percentile95(outward: np.ndarray, inward: np.ndarray) -> float:
    if not (outward.size and inward.size) or np.isinf(inward).any():
        return math.inf
    return float(max(np.percentile(outward, 95), np.percentile(inward, 95)))


def _teeth_scores(
    found: np.ndarray, true: np.ndarray, outward: np.ndarray, inward: np.ndarray
) -> TeethScores | None:
    on_tooth = np.isin(true, list(TEETH_OF.values()))
    if not on_tooth.any():
        return None
    given = found[on_tooth]
    upper = true[on_tooth] == UPPER_TEETH
    if not outward.size:  # The result has nothing near the teeth, so only one direction can be measured.
        outward = inward
    return TeethScores(
        wrong_jaw=float(np.where(upper, mask_of(given, MANDIBLE), mask_of(given, MAXILLA)).mean()),
        missed=float(np.mean(given == 0)),
        mean_surface_mm=_mean(outward, inward),
        hausdorff95_mm=_percentile95(outward, inward),
    )
