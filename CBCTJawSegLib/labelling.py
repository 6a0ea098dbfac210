"""Steps 1 and 2 on a normalised scan, or on a part of one, once the model is aligned with it."""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace

import numpy as np

from .convex.prior import BONES, Prior, make_prior
from .convex.refine import Segmentation, convex_segmentation
from .core.filters import dilate, downsample, enlarged
from .core.landmark_types import Landmarks
from .core.parameters import Parameters
from .core.progress import SILENT, Progress
from .core.sampling import Resampler
from .core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, OTHER_DENSE, UPPER_TEETH
from .fusion.patient_atlas import AtlasLoader, Carrier, patient_atlas
from .geometry import Volume
from .model.atlas import Placement
from .model.distances import model_distances_mm
from .registration.alignment import Alignment
from .registration.paper import PaperPlacement
from .registration.prepare import Prepared

FUSING = "Fusing the atlases"
REFINING = "Refining the surfaces"
COARSER = 1.5
"""Where the network draws the surfaces, the atlases only say which bone is which. A coarser fusion does."""
MOST_MM = {spec.name: spec.metadata["range"][1] for spec in fields(Parameters) if spec.name.endswith("_mm")}


@dataclass(frozen=True)
class Labelled:
    """Labels on the grid of the normalised scan, and the probability of each jaw on that of the fusion."""

    labels: Segmentation
    probabilities: dict[str, Volume]


def label_scan(
    ready: Prepared,
    grey: Volume,
    parameters: Parameters,
    *,
    own: Sequence[AtlasLoader] = (),
    progress: Progress = SILENT,
) -> Labelled:
    """Fuse the atlases and, for the method "full", run the convex step, on a part of the prepared scan."""
    if parameters.method == "full" and ready.appearance is not None and not own:
        sizes = {
            name: COARSER * getattr(parameters, name) for name in ("fusion_voxel_mm", "patch_mm", "search_mm")
        }
        parameters = replace(parameters, **{name: min(mm, MOST_MM[name]) for name, mm in sizes.items()})
    coarse = downsample(grey, parameters.fusion_voxel_mm)
    prior, probabilities = fused_prior(
        coarse, ready.alignment, parameters, own, ready.landmarks, progress.part(0, 0.65, FUSING)
    )
    if parameters.method == "full":
        refining = progress.part(0.65, 1, REFINING)
        labels = convex_segmentation(grey, prior, parameters, appearance=ready.appearance, progress=refining)
    else:
        labels = most_probable(grey, prior, parameters.teeth)
    # The atlases go on where the scanner's field ends, but nothing was measured there.
    field = ready.scan.field
    labels.array[...] *= enlarged(field.with_array(dilate(field.array > 0, 1)), labels.grid)
    return Labelled(labels, probabilities)


def fused_prior(
    coarse: Volume,
    alignment: Alignment,
    parameters: Parameters,
    own: Sequence[AtlasLoader] = (),
    landmarks: Landmarks | None = None,
    progress: Progress = SILENT,
) -> tuple[Prior, dict[str, Volume]]:
    """Step 1: the prior for step 2, and the probability of each jaw.

    The user's ``own`` atlases decide what they label. The paper's registration needs the ``landmarks``.
    """
    placement = Placement(
        coarse.grid, {jaw: alignment.head[jaw] for jaw in alignment.jaws}, model_distances_mm()
    )
    placements: list[Carrier] = [placement]
    if parameters.registration == "paper":
        placements = [PaperPlacement(placement, coarse, landmarks or {}, parameters)]
    elif any(alignment.teeth[jaw] is not alignment.head[jaw] for jaw in alignment.jaws):
        placements.append(placement.through({jaw: alignment.teeth[jaw] for jaw in alignment.jaws}))
    progress(0.08)
    fused, from_library = patient_atlas(
        coarse, placements, parameters, own=own, progress=progress.part(0.08, 0.95)
    )
    probabilities = {
        "maxilla": coarse.with_array(fused[MAXILLA] + fused[UPPER_TEETH]),
        "mandible": coarse.with_array(fused[MANDIBLE] + fused[LOWER_TEETH]),
    }
    return make_prior(fused, coarse.grid, placement.away_mm, placement.near, from_library), probabilities


def most_probable(grey: Volume, prior: Prior, teeth: bool) -> Segmentation:
    """Labels from step 1 alone."""
    onto = Resampler(grey.grid)
    probability = onto.values(prior.bone).array
    bone = probability > 0.5
    labels = onto.labels(prior.bone.with_array(BONES[prior.which.argmax(axis=-1)]), where=bone).array
    labels[labels == OTHER_DENSE] = 0
    if teeth:
        on_teeth = (onto.values(prior.bone.with_array(prior.teeth), where=bone).array > 0.5) & (labels > 0)
        labels[on_teeth] = np.where(labels[on_teeth] == MAXILLA, UPPER_TEETH, LOWER_TEETH)
    return Segmentation(labels, grey.grid, (1 + 252 * np.abs(probability - 0.5)).astype(np.uint8))
