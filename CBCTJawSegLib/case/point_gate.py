"""The gate for landmarks that come back from a file or from Slicer. They are compared with ours."""

from itertools import combinations

import numpy as np

from ..core.errors import InputError
from ..core.landmark_types import CEPHALOMETRIC, DEFINITIONS, Landmark, Landmarks
from ..reading.landmark_checks import check_landmarks

LEAST_DRAGGED = 5
"""Nobody corrects this many points by the same distance in the same direction."""
SAME_MM = 0.2
SWAPPED_MM = 4.0
"""Two points are swapped if each now lies within this distance of where the other was found."""


def with_deleted_points(returned: Landmarks, delivered: Landmarks) -> Landmarks:
    """Add, as skipped, the points that were in our list and are no longer."""
    has_cephalometric = any(returned[label].status != "edited" for label in CEPHALOMETRIC.keys() & returned)
    listed = [label for label, mark in delivered.items() if mark.status != "absent"]
    listed += CEPHALOMETRIC if has_cephalometric else ()
    return {label: Landmark(None, "skipped") for label in listed} | returned


def check_points(returned: Landmarks, delivered: Landmarks) -> None:
    """Raises InputError, naming the likely mistake, if the edited points cannot be corrections."""
    moves = {
        label: (np.array(delivered[label].position_mm), np.array(mark.position_mm))
        for label, mark in returned.items()
        if mark.status == "edited"
        and label in delivered
        and delivered[label].position_mm not in (None, mark.position_mm)
    }
    shifts_mm = np.array([new - old for old, new in moves.values()]).reshape(-1, 3)
    for shift_mm in shifts_mm[np.linalg.norm(shifts_mm, axis=1) > 10 * SAME_MM]:
        if (count := np.sum(np.linalg.norm(shifts_mm - shift_mm, axis=1) < SAME_MM)) >= LEAST_DRAGGED:
            raise InputError(
                f"{count} landmarks have all been moved by the same {np.linalg.norm(shift_mm):.0f} mm. In "
                "Slicer, a drag with the middle button moves the whole list. Undo that, or reset the points."
            )
    check_landmarks({label: mark for label, mark in returned.items() if label in DEFINITIONS})
    for (one, (one_old, one_new)), (other, (other_old, other_new)) in combinations(moves.items(), 2):
        are_apart = np.linalg.norm(one_old - other_old) > 2 * SWAPPED_MM
        if (
            are_apart
            and np.linalg.norm([one_new - other_old, other_new - one_old], axis=1).max() < SWAPPED_MM
        ):
            raise InputError(f"Two landmarks look swapped: check {one} and {other}.")
