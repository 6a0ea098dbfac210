"""The step that fuses the atlases into the patient-specific atlas (the paper's step 1)."""

from collections.abc import Sequence
from dataclasses import dataclass, fields

import numpy as np

from ..core.filters import dilate
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.structures import LOWER_TEETH, MANDIBLE, MAXILLA, UPPER_TEETH
from ..geometry import Volume, apply, indices_of
from ..model.atlas import Placement
from ..model.distances import model_distances_mm
from ..paper.route import choose_route
from ..registration.head import AlignedHead
from .prior import Prior, make_prior
from .probabilities import AtlasLoader, fused_probabilities

COARSER = 1.5
"""The fusion's sizes are multiplied by this if the tissue network draws the surfaces.

The atlases then only say which bone is which, and a coarser fusion is enough for that.
"""
_SIZES = ("fusion_voxel_mm", "patch_mm", "search_mm")
_LARGEST_MM = {spec.name: spec.metadata["range"][1] for spec in fields(Parameters) if spec.name in _SIZES}


@dataclass(frozen=True)
class PatientAtlas:
    """The fused atlases, on a grid that is coarser than the scan's.

    Attributes:
        prior: What the convex step needs of them.
        probabilities: The probability of the "maxilla" and of the "mandible", each with its teeth.
    """

    prior: Prior
    probabilities: dict[str, Volume]

    @property
    def region_mm(self) -> np.ndarray:
        """Scan points (n, 3) that span every place where a jaw is possible."""
        every_third = dilate(self.prior.near[::3, ::3, ::3], 1)
        return apply(self.prior.bone.grid.index_to_mm, 3 * indices_of(every_third))


def fuse_atlases(
    head: AlignedHead, parameters: Parameters, *, own: Sequence[AtlasLoader] = (), progress: Progress = SILENT
) -> PatientAtlas:
    """Carry the atlases into the scan, and fuse their labels patch by patch (Eq. 1 and 2).

    The user's ``own`` atlases decide the structures that they label, and generated atlases decide the rest.
    """
    if parameters.method == "full" and head.scan.uses_network and not own:
        sizes = {name: min(COARSER * getattr(parameters, name), _LARGEST_MM[name]) for name in _SIZES}
        parameters = Parameters.from_dict(parameters.to_dict() | sizes)
    grey = head.scan.grey.downsampled(parameters.fusion_voxel_mm)
    warps = {jaw: head.alignment.head[jaw] for jaw in head.alignment.jaws}
    model = Placement(grey.grid, warps, model_distances_mm())
    carrier = choose_route(head, parameters).carrier(model, grey)
    progress(0.08)
    fused, from_library = fused_probabilities(
        grey, carrier, parameters, own=own, progress=progress.part(0.08, 0.95)
    )
    probabilities = {
        "maxilla": grey.with_array(fused[MAXILLA] + fused[UPPER_TEETH]),
        "mandible": grey.with_array(fused[MANDIBLE] + fused[LOWER_TEETH]),
    }
    prior = make_prior(fused, grey.grid, model, head.whole_scan.location, from_library)
    return PatientAtlas(prior, probabilities)
