"""Chooses between the default's steps and the paper's own. The fusion and the convex step take either."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from ..core.bone_level import CorrectedGrey
from ..core.parameters import Parameters
from ..geometry import Volume
from ..model.atlas import Carrier, Placement
from ..networks.odds import TissueOdds
from ..networks.tissues import Tissues
from ..registration.head import AlignedHead
from .gaussian import gaussian_odds
from .placement import PaperPlacement


@dataclass(frozen=True)
class Expectation:
    """What the fused atlases tell the data term.

    Attributes:
        bone: The probability of any bone.
        teeth: The probability that a jaw here is tooth.
        region_mm: Scan points (n, 3) that span every place where a jaw is possible.
    """

    bone: Volume
    teeth: Volume
    region_mm: np.ndarray


@dataclass(frozen=True)
class Route:
    """The two steps in which the default differs from the paper.

    Attributes:
        carrier: From the registered model and the scan's grey values, what carries the atlases into the scan.
        data_term: From the scan's grey values and its tissues, what the scan itself says of each voxel.
    """

    carrier: Callable[[Placement, Volume], Carrier]
    data_term: Callable[[CorrectedGrey, Tissues | None, Expectation], TissueOdds]


def choose_route(head: AlignedHead, parameters: Parameters) -> Route:
    """By default, all atlases go through the model's one registration, and the network gives the data term.

    The paper registers each atlas by itself, with a teeth-level fit, and takes its data term from Eq. 7.
    """
    each_atlas_by_itself = partial(PaperPlacement, landmarks=head.landmarks, parameters=parameters)
    return Route(
        carrier=each_atlas_by_itself if parameters.registration == "paper" else _through_the_model,
        data_term=_by_the_network if head.scan.uses_network else partial(_by_eq_7, rho_mm=parameters.rho_mm),
    )


def _through_the_model(model: Placement, _grey: Volume) -> Carrier:
    return model


def _by_the_network(grey: CorrectedGrey, tissues: Tissues | None, expected: Expectation) -> TissueOdds:
    if tissues is None:
        raise ValueError("This scan uses the tissue network, so its tissues must be classified first.")
    return tissues.odds(grey.grid, expected.region_mm)


def _by_eq_7(
    grey: CorrectedGrey, _tissues: Tissues | None, expected: Expectation, rho_mm: float
) -> TissueOdds:
    return gaussian_odds(grey.whole(), expected.bone, expected.teeth, rho_mm)
