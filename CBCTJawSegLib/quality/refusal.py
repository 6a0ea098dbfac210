"""Scans that are refused rather than segmented wrongly."""

import numpy as np

from ..errors import AnatomyError, InputError
from ..geometry import Grid
from ..progress import SILENT, Progress
from ..registration.jaws import Targets
from ..registration.locate import Pose, locate_jaws
from ..registration.pose import TURNS, turned
from ..threads import thread_map

SMALLEST_FIELD_MM, THINNEST_FIELD_MM, WIDEST_FIELD_MM, COARSEST_VOXEL_MM = 60.0, 25.0, 900.0, 6.0
LEAST_SCORE, CERTAIN_SCORE = 0.3, 0.62
HELP = "If it does show jaws, place at least three landmarks by hand."


def check_scale(grid: Grid, *, guided: bool) -> None:
    """Refuse a field that cannot hold jaws. With landmarks to guide it, a small one will do."""
    extent = np.array(grid.shape) * grid.spacing_mm
    size = " x ".join(f"{mm:.3g}" for mm in extent[::-1])
    if np.median(extent) > WIDEST_FIELD_MM or grid.spacing_mm.max() > COARSEST_VOXEL_MM or extent.max() < THINNEST_FIELD_MM:
        voxel = " x ".join(f"{mm:.3g}" for mm in grid.spacing_mm[::-1])
        raise InputError(f"Impossible scale: voxels of {voxel} mm make a field of {size} mm. Check the voxel size.")
    if not guided and (np.median(extent) < SMALLEST_FIELD_MM or extent.min() < THINNEST_FIELD_MM):
        raise AnatomyError(
            f"The field of {size} mm is too small to find the jaws in: it must be {SMALLEST_FIELD_MM:.0f} mm across "
            f"and {THINNEST_FIELD_MM:.0f} mm high. Check the voxel size, or place at least three landmarks by hand."
        )


def checked_pose(targets: Targets, pose: Pose | None, progress: Progress = SILENT) -> Pose:
    """The upright pose, unless the head matches better turned over, or does not match at all.

    A turned head is not put right: a header that is wrong on one axis mirrors the patient, and nothing in
    the scan tells that from a header that is wrong on two.
    """
    score = pose.score if pose else 0.0
    if score < CERTAIN_SCORE:
        rivals = thread_map(lambda name: locate_jaws(targets, turned(name), tries=1), list(TURNS), progress)
        best, name = max((rival.score if rival else 0.0, name) for rival, name in zip(rivals, TURNS, strict=True))
        if best > max(1.1 * score, LEAST_SCORE + 0.1):
            raise AnatomyError(
                f"The head seems to be stored {name}, so its left and right cannot be trusted. "
                "Correct the scan's orientation, or place the landmarks by hand."
            )
    if pose is None or score < LEAST_SCORE:
        raise AnatomyError(f"No jaws found: nothing in the scan has the shape and size of human jaws. {HELP}")
    return pose
