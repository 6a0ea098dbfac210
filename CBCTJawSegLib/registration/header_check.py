"""Refuses a scan that shows no jaws, or whose head contradicts the orientation or voxel size in its header.

A turned head is refused, and not corrected. A header with one wrong axis mirrors the patient, and nothing in
the scan tells that from a header with two wrong axes, which only rotates them.
"""

import numpy as np

from ..core.errors import AnatomyError
from ..core.filters import downsample
from ..core.system.threads import thread_map
from ..geometry import Grid, Volume, about, apply, indices_of
from ..networks.locating import (
    ANTERIOR,
    INFERIOR,
    POSTERIOR,
    QUARTER_TURNS,
    SUPERIOR,
    VOXEL_MM,
    Location,
    locate,
)
from .poses import agreement_with_poses, fitted_poses
from .refusal import HELP, UNTRUSTED, HeaderError, turn_deg

CLEAR_PLAUSIBILITY = 0.65
"""A scan that is this plausible as it is stored is taken without trying other headers."""
LEAST_PLAUSIBILITY = 0.2
"""A scan that is less plausible than this shows no jaws."""
WRONG_HEADER_PLAUSIBILITY = 0.5
WRONG_HEADER_RATIO = 1.5
"""The stored header is wrong if another makes the scan that plausible, and this many times as plausible."""
SIZE_TOLERANCE = 0.15
"""In logarithms: a head's size may differ this much from the model's at no cost, and this is also the spread
beyond that. So a small child keeps about two thirds of its plausibility."""
TURN_NAMES = {
    (INFERIOR, ANTERIOR): "upside down",
    (SUPERIOR, POSTERIOR): "back to front",
    (INFERIOR, POSTERIOR): "upside down and back to front",
    (POSTERIOR, SUPERIOR): "face up",
    (ANTERIOR, SUPERIOR): "face up",
    (POSTERIOR, INFERIOR): "face down",
    (ANTERIOR, INFERIOR): "face down",
}
"""By where the top of the head and the face point. Any other turned head lies on its side."""
STEEPEST_TILT_DEG = 60.0
"""A quarter turn from a patient who is tilted by 30 degrees. Up to this, a head may simply be tilted."""
WRONG_SIZES = (0.3, 0.42, 0.56, 1.6, 2.2, 3.0)
READ_AROUND_MM = 58.0
"""To save time, other headers are tried only this far around the densest tissue, which is mostly teeth."""


def plausibility(location: Location) -> float:
    """Return, from 0 to 1, how much a scan looks like upright jaws of a human size."""
    usual_size = np.exp(-np.square(max(abs(np.log(location.size)) / SIZE_TOLERANCE - 1, 0)) / 2)
    upright = location.top[SUPERIOR] * location.face[ANTERIOR]
    return float(upright * usual_size * agreement_with_poses(location))


def check_header(grey: Volume, location: Location) -> None:
    """If the locating network is in any doubt, have it read the scan under each wrong header too.

    Raises:
        HeaderError: Another header fits clearly better.
        AnatomyError: No header shows jaws, or the stored one is in doubt. The user's landmarks settle that.
    """
    as_stored = plausibility(location)
    if as_stored >= CLEAR_PLAUSIBILITY:
        return
    coarse = downsample(grey, VOXEL_MM)
    densest = np.median(indices_of(coarse.array >= np.percentile(coarse.array, 99.8)), axis=0)
    faults = _possible_faults()

    def plausibility_without(fault: np.ndarray) -> float:
        grid = Grid(coarse.grid.shape, about(np.zeros(3), np.linalg.inv(fault)) @ coarse.grid.index_to_mm)
        box = grid.box_around(apply(grid.index_to_mm, densest), READ_AROUND_MM)
        reading = locate(Volume(coarse.array, grid).crop(box))
        return 0.0 if _is_only_tilted(reading, fault) else plausibility(reading)

    alternatives = thread_map(plausibility_without, [fault for fault, _ in faults])
    best = max(alternatives)
    if best > max(WRONG_HEADER_RATIO * as_stored, WRONG_HEADER_PLAUSIBILITY):
        raise HeaderError(faults[alternatives.index(best)][1])
    if as_stored < LEAST_PLAUSIBILITY:
        raise AnatomyError(
            "No jaws found: nothing in the scan has the shape and size of human jaws. "
            f"Check the voxel size. {HELP}"
        )
    # A head whose size lies between two that were tried is simply large or small.
    if max(alternatives[: -len(WRONG_SIZES)]) > as_stored:
        raise AnatomyError(
            "No jaws found with certainty: the scan does not show clearly which way up the head is. "
            f"Check its orientation. {HELP}"
        )


def _is_only_tilted(reading: Location, fault: np.ndarray) -> bool:
    """A steeply tilted head also looks nearly upright after a quarter turn. That shows no wrong header."""
    poses = fitted_poses(reading)
    is_turn = np.isclose(np.linalg.det(fault), 1)
    return bool(
        poses and is_turn and turn_deg(about(np.zeros(3), fault) @ poses["upper"]) < STEEPEST_TILT_DEG
    )


def _possible_faults() -> list[tuple[np.ndarray, str]]:
    """Return what each wrong header does to a head, as a 3 x 3 matrix, with the message that names it.

    The wrong sizes come last.
    """
    faults = [
        (turn, f"The head seems to be stored {TURN_NAMES.get(pointing, 'on its side')}, {UNTRUSTED}")
        for pointing, turn in QUARTER_TURNS.items()
        if pointing != (SUPERIOR, ANTERIOR)
    ]
    message = (
        "Impossible scale: the head is about {:g} times an adult's size. Check the voxel size (--spacing)."
    )
    return faults + [(size * np.eye(3), message.format(size)) for size in WRONG_SIZES]
