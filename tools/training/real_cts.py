"""Real radiotherapy CTs as examples for the locating network. Each has a clinical contour of its mandible.

The head model is registered with each, starting from that contour. The coordinates, and the labels of the
skull and the other bones, are therefore model-labelled.
"""

from pathlib import Path

import numpy as np

from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.intensity import normalise
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.geometry import Volume, about, apply, bounding_box
from CBCTJawSegLib.model.distances import model_distances_mm
from CBCTJawSegLib.model.head_model import head_model
from CBCTJawSegLib.registration.jaws import Targets, Warps, deform
from CBCTJawSegLib.registration.matching import Anchors, agreement, targets
from CBCTJawSegLib.registration.templates import templates

from ..head_model.drawing import targets_of
from ..head_model.seed import best_affine
from ..head_model.subjects import read
from .coarse_heads import COORDINATES_MM, CoarseHead

LEAST_CORRELATION = 0.55
"""A CT whose skull the model matches less well is left out."""


def real_ct(scan_path: Path, contour_path: Path) -> CoarseHead | None:
    scan = read(scan_path)
    box = bounding_box(scan.array > -500, 2)
    assert box is not None
    normalised = normalise(scan.crop(box))
    grey = normalised.grey
    contour = read(contour_path).crop(box).array > 0
    levels = targets(normalised)
    warps = _registered(levels, grey.with_array(contour))
    samples = templates()["upper"].samples[4.0]
    if agreement(samples, levels[4.0], warps["upper"].to_scan(samples.points_mm))[0] < LEAST_CORRELATION:
        return None

    def away_mm(part: str, jaw: str) -> np.ndarray:
        return Resampler(grey.grid, warps[jaw].to_model).values(model_distances_mm()[part], outside=50).array

    bone = np.clip((grey.array - 0.12) / 0.6, 0, 1)
    to_skull_mm = away_mm("hollows", "upper")
    to_mandible_mm = away_mm("lower", "lower")
    is_mandible = contour | (to_mandible_mm < np.minimum(away_mm("upper", "upper"), 3))
    is_skull = ~is_mandible & (to_skull_mm < np.minimum(away_mm("spine", "upper"), 8))
    is_other = ~is_mandible & ~is_skull
    nothing = np.zeros_like(bone)
    # The scans are blank outside the dose region, and that cannot be told from air.
    shares = [bone * is_skull, np.maximum(bone * is_mandible, 0.8 * contour), bone * is_other, nothing]
    shares += [nothing + 1, dilate(grey.array < -0.9, 1)]
    coarse = grey.grid.scaled(COORDINATES_MM / grey.grid.spacing_mm)
    model_mm = np.concatenate([warps[jaw].to_model(coarse.points_mm()) for jaw in JAWS], axis=-1)
    stack = grey.with_array(np.stack(shares, axis=-1, dtype=np.float32))
    return CoarseHead.of(grey, stack, Volume(model_mm, coarse), warps["upper"].matrix, is_scan=False)


def _registered(levels: Targets, contour: Volume) -> Warps:
    jaws = templates()
    samples = jaws["lower"].samples[4.0]
    ours_mm = np.average(samples.points_mm, axis=0, weights=samples.values)
    theirs_mm = apply(contour.grid.index_to_mm, np.argwhere(contour.array).mean(axis=0))
    starts = [about(ours_mm, rotation(pitch), theirs_mm - ours_mm) for pitch in (-30, -10, 10)]
    by_contour = best_affine(
        jaws["lower"], targets_of(contour.with_array(contour.array * np.float32(0.8))), starts
    )
    matrices = {"lower": best_affine(jaws["lower"], levels, [by_contour])}
    closings = [
        matrices["lower"] @ about(head_model().hinge_mm, rotation(degrees)) for degrees in (4, -6, -18)
    ]
    matrices["upper"] = best_affine(jaws["upper"], levels, closings)
    warps = {jaw: Warp.linear(matrices[jaw], jaws[jaw].field_grid) for jaw in JAWS}
    return deform(jaws, dict.fromkeys(JAWS, levels), warps, (4.0,), dict.fromkeys(JAWS, Anchors()))
