"""Scans that are refused rather than segmented wrongly."""

import numpy as np
from scipy.linalg import polar
from scipy.spatial.transform import Rotation

from ..core.errors import AnatomyError, InputError
from ..core.progress import SILENT, Progress
from ..core.system.threads import thread_map
from ..geometry import Grid, Volume
from .jaws import Targets
from .locate import Pose, pose_jaws, rough_poses
from .matching import Target, blurred
from .pose import PITCHES, TURNS, turned

SMALLEST_FIELD_MM = 35.0
THINNEST_FIELD_MM = 25.0
WIDEST_FIELD_MM = 900.0
COARSEST_VOXEL_MM = 6.0
LEAST_SCORE = 0.32
DOUBTFUL_SCORE = 0.46
CERTAIN_SCORE = 0.62
WRONG_SIZES = (0.5, 0.6, 1.4, 1.6, 2.0, 2.5, 3.3)
HELP = "If it does show jaws, place at least three landmarks by hand."
UNTRUSTED = "so its left and right cannot be trusted. State its true orientation (--orientation)."
MOST_TURN_DEG = 68.0
"""Between the steepest tilt that a patient holds, and the quarter turn that a wrong header gives."""


class HeaderError(AnatomyError):
    """The head contradicts the scan's header. Landmarks cannot mend that: the result might be mirrored."""


def check_upright(model_to_scan: np.ndarray) -> None:
    """Refuse a pose that the user's landmarks have turned over."""
    if np.degrees(Rotation.from_matrix(polar(model_to_scan[:3, :3])[0]).magnitude()) > MOST_TURN_DEG:
        raise HeaderError(f"By the landmarks, the head is stored turned over, {UNTRUSTED}")


def check_scale(grid: Grid, *, guided: bool) -> None:
    """Refuse a field that cannot hold jaws. With landmarks to guide it, a small one will do."""
    extent = np.array(grid.shape) * grid.spacing_mm
    size = " x ".join(f"{mm:.3g}" for mm in extent[::-1])
    if (
        np.median(extent) > WIDEST_FIELD_MM
        or grid.spacing_mm.max() > COARSEST_VOXEL_MM
        or extent.max() < THINNEST_FIELD_MM
    ):
        voxel = " x ".join(f"{mm:.3g}" for mm in grid.spacing_mm[::-1])
        raise InputError(
            f"Impossible scale: voxels of {voxel} mm make a field of {size} mm. "
            "Check the voxel size (--spacing)."
        )
    if not guided and (np.median(extent) < SMALLEST_FIELD_MM or extent.min() < THINNEST_FIELD_MM):
        raise AnatomyError(
            f"The field of {size} mm is too small to find the jaws in: it must be "
            f"{SMALLEST_FIELD_MM:.0f} mm across "
            f"and {THINNEST_FIELD_MM:.0f} mm high. "
            "Check the voxel size, or place at least three landmarks by hand."
        )


def check_header(targets: Targets, pose: Pose | None, progress: Progress = SILENT) -> None:
    """Refuse a head that matches better turned over, or at another scale, than in the upright pose.

    A turned head is not put right: a header that is wrong on one axis mirrors the patient, and nothing in
    the scan tells that from a header that is wrong on two.
    """
    score = pose.score if pose else 0.0

    def rival(seen: Targets, rotations: list[np.ndarray], coverage: float = 0.0) -> float:
        rough = rough_poses(seen, rotations, 1)
        return (
            pose_jaws(seen, rough[0].matrices["upper"]).score
            if rough and rough[0].score > 0.8 * score and rough[0].coverage > coverage
            else 0.0
        )

    if score < CERTAIN_SCORE:
        best, name = max(
            zip(
                thread_map(lambda name: rival(targets, turned(name)), list(TURNS), progress),
                TURNS,
                strict=True,
            )
        )
        if best > max(1.1 * score, LEAST_SCORE + 0.06):
            raise HeaderError(f"The head seems to be stored {name}, {UNTRUSTED}")
    if score < DOUBTFUL_SCORE:
        scores = thread_map(lambda size: rival(_shrunk(targets, size), PITCHES, 0.3), WRONG_SIZES)
        best, size = max(zip(scores, WRONG_SIZES, strict=True))
        if best > max(1.2 * score, LEAST_SCORE + 0.08):
            raise HeaderError(
                f"Impossible scale: the head is about {size:g} times an adult's size. "
                "Check the voxel size (--spacing)."
            )


def accepted(pose: Pose | None) -> Pose:
    if pose is None or pose.score < LEAST_SCORE:
        raise AnatomyError(f"No jaws found: nothing in the scan has the shape and size of human jaws. {HELP}")
    return pose


def _shrunk(targets: Targets, size: float) -> Targets:
    """The scan as it would be if its voxels were ``size`` times smaller."""

    def moved(volume: Volume) -> Volume:
        return Volume(
            volume.array, Grid(volume.grid.shape, np.diag([1 / size] * 3 + [1]) @ volume.grid.index_to_mm)
        )

    finer = targets[1.0 if size < 1 else 2.0]
    return {level: Target(blurred(moved(finer.feature), level), moved(finer.weight)) for level in (4.0, 2.0)}
