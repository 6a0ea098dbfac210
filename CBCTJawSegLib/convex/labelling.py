"""The step that draws the labels from the patient-specific atlas and the scan (the paper's step 2)."""

from dataclasses import dataclass

import numpy as np

from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.sampling import Resampler
from ..core.structures import LOWER_TEETH, MAXILLA, OTHER_DENSE, UPPER_TEETH
from ..fusion.patient_atlas import PatientAtlas
from ..fusion.prior import BONES, Prior
from ..geometry import Grid, Volume
from ..networks.tissues import Tissues
from ..paper.route import Expectation, choose_route
from ..registration.head import AlignedHead
from .refine import Segmentation, convex_segmentation


@dataclass(frozen=True)
class Labelled:
    """The labelled jaws.

    Attributes:
        labels: On the grid of the head's scan. The teeth always have labels of their own.
        probabilities: Those of the patient-specific atlas that the labels were drawn from.
        tooth_map: A value for each tooth that the tooth network has outlined; None before that step.
    """

    labels: Segmentation
    probabilities: dict[str, Volume]
    tooth_map: Volume | None = None


def draw_labels(
    head: AlignedHead,
    atlas: PatientAtlas,
    tissues: Tissues | None,
    parameters: Parameters,
    *,
    progress: Progress = SILENT,
) -> Labelled:
    """Label each voxel by the convex step (Eq. 10). The ``tissues`` must cover the atlas's region.

    With a ``method`` other than "full", the labels are simply the atlas's most probable ones.
    """
    grey = head.scan.grey
    if parameters.method == "full":
        prior = atlas.prior
        expected = Expectation(prior.bone, prior.bone.with_array(prior.teeth), atlas.region_mm)
        odds = choose_route(head, parameters).data_term(grey, tissues, expected)
        labels = convex_segmentation(grey, prior, odds, beta=parameters.beta, progress=progress)
    else:
        labels = most_probable(grey.grid, atlas.prior)
    # The atlases extend beyond the field of view, where nothing was measured.
    head.scan.field.clear_outside(labels)
    return Labelled(labels, atlas.probabilities)


def most_probable(grid: Grid, prior: Prior) -> Segmentation:
    """Return the labels that the patient-specific atlas alone gives."""
    onto = Resampler(grid)
    probability = onto.values(prior.bone).array
    bone = probability > 0.5
    labels = onto.labels(prior.bone.with_array(BONES[prior.which.argmax(axis=-1)]), where=bone).array
    labels[labels == OTHER_DENSE] = 0
    on_teeth = (onto.values(prior.bone.with_array(prior.teeth), where=bone).array > 0.5) & (labels > 0)
    labels[on_teeth] = np.where(labels[on_teeth] == MAXILLA, UPPER_TEETH, LOWER_TEETH)
    return Segmentation(labels, grid, (1 + 252 * np.abs(probability - 0.5)).astype(np.uint8))
