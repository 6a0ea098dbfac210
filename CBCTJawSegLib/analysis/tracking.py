"""Follows each landmark and each tooth from the first scan into the second, by its grey values.

That is more exact than finding a point in each scan, where it slides along its bone by about a millimetre.
"""

import numpy as np

from ..anatomy.tooth_points import LANDMARKS
from ..core.landmark_types import ALL_DEFINITIONS
from ..core.numerics.labels import structure_boxes
from ..core.result import Result, Tooth
from ..core.structures import EXTRAS, FDI
from ..geometry import Grid, Volume, about, apply, indices_of
from .change import Movement, forward_left_up
from .pairs import UNCHANGED_AGREEMENT, Pair
from .superimposition import BLURS_MM, Match, superimpose

TRACKED_MM = 6.0
"""The radius of the bone around a landmark that is followed."""
TOOTH_POINTS = 2500
TOOTH_RADIUS_MM = 3.0
"""If a result has no map of its teeth, a tooth is taken to be a rod of this radius."""


def tooth_motions(pair: Pair, starts: dict[str, list[np.ndarray]]) -> dict[int, np.ndarray]:
    """Return the matrix from the first scan to the second for each numbered tooth that could be followed.

    Args:
        starts: By jaw, matrices to start from.
    """
    later = {tooth.value: tooth for tooth in pair.second.anatomy.teeth}
    motions = {}
    for tooth, points_mm in _points_in_teeth(pair.first).items():
        own = list(starts[EXTRAS["teeth"][tooth.value].jaw])
        if tooth.value in later:
            shift_mm = np.subtract(later[tooth.value].centre_mm, tooth.centre_mm)
            own.append(about(tooth.centre_mm, own[0][:3, :3], shift_mm))
        if (motion := _follow(pair, points_mm, own, turning=True)) is not None:
            motions[tooth.value] = motion
    return motions


def tooth_movements(
    first: Result, motions: dict[int, np.ndarray], reference: Match, axes: np.ndarray
) -> dict[str, Movement]:
    """Return the movement of each tooth that was followed, by its key."""
    return {
        EXTRAS["teeth"][tooth.value].key: Movement.of_motion(
            reference.second_to_first @ motions[tooth.value], tooth.centre_mm, axes, "at its centre"
        )
        for tooth in first.anatomy.teeth
        if tooth.value in motions
    }


def landmark_movements(
    pair: Pair,
    reference: Match,
    starts: dict[str, list[np.ndarray]],
    motions: dict[int, np.ndarray],
    axes: np.ndarray,
) -> dict[str, Movement]:
    """A point on a tooth goes with that tooth's ``motions``, never with the bone around it."""
    cube = Grid.spanning([-TRACKED_MM] * 3, [TRACKED_MM] * 3, 0.8).points_mm().reshape(-1, 3)
    ball = cube[np.linalg.norm(cube, axis=1) <= TRACKED_MM].astype(float)
    movements = {}
    for label, definition in ALL_DEFINITIONS.items():
        before, after = (result.landmarks.get(label) for result in (pair.first, pair.second))
        if before is None or after is None or before.position_mm is None or after.position_mm is None:
            continue
        here = np.array(before.position_mm)
        there = np.array(after.position_mm)
        followed = None
        if after.status != "edited" and label in LANDMARKS:
            followed = motions.get(LANDMARKS[label][0])
        elif after.status != "edited":
            as_found = about(here, reference.first_to_second[:3, :3], there - here)
            followed = _follow(pair, here + ball, [as_found, *starts[definition.jaw]], turning=False)
        if followed is None:
            how = "found in each"
            doubt = "a doubtful point" if "doubtful" in (before.status, after.status) else ""
        else:
            there = apply(followed, here)
            how = "followed"
            doubt = ""
        shift_mm = apply(reference.second_to_first, there) - here
        movements[label] = Movement(forward_left_up(axes, shift_mm), None, how, doubt)
    return movements


def _points_in_teeth(result: Result) -> dict[Tooth, np.ndarray]:
    numbered = [tooth for tooth in result.anatomy.teeth if tooth.value in (*FDI["upper"], *FDI["lower"])]
    rng = np.random.default_rng(0)
    points = {}
    if "teeth" in result.extras:
        labels = Volume.view_of(result.extras["teeth"])
        boxes = structure_boxes(labels.array, EXTRAS["teeth"])
        for tooth in (tooth for tooth in numbered if tooth.value in boxes):
            part = labels.crop(boxes[tooth.value])
            voxels = rng.choice(indices_of(part.array == tooth.value), TOOTH_POINTS)
            points[tooth] = apply(part.grid.index_to_mm, voxels + rng.uniform(-0.5, 0.5, voxels.shape))
        return points
    for tooth in (tooth for tooth in numbered if tooth.tip_mm):
        to_tip_mm = np.array(tooth.tip_mm) - tooth.centre_mm
        along_mm = np.outer(rng.uniform(-1, 0.8, TOOTH_POINTS), to_tip_mm)
        points[tooth] = tooth.centre_mm + along_mm + rng.normal(0, TOOTH_RADIUS_MM / 2, along_mm.shape)
    return points


def _follow(
    pair: Pair, points_mm: np.ndarray, starts: list[np.ndarray], *, turning: bool
) -> np.ndarray | None:
    """Find the motion of a small piece, from the best of the starts. Returns None if it has changed."""
    details = pair.first_detail, pair.second_detail
    tried = [match for start in starts if (match := superimpose(*details, points_mm, start, blurs_mm=()))]
    if not tried:
        return None
    start = max(tried, key=lambda match: match.agreement).first_to_second
    match = superimpose(*details, points_mm, start, turning=turning, blurs_mm=BLURS_MM[1:])
    return match.first_to_second if match is not None and match.agreement >= UNCHANGED_AGREEMENT else None
