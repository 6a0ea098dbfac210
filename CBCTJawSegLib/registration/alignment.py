"""The step that makes the registration follow the user's landmarks, and finds the other landmarks."""

from collections.abc import Mapping

import numpy as np
import SimpleITK as sitk

from ..core.bone_level import CorrectedGrey
from ..core.errors import AnatomyError
from ..core.intensity import BONE_LEVELS, BONE_PERCENTILE, Normalised
from ..core.landmark_types import DEFINITIONS, LandmarksLike, Point
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.sampling import sample
from ..core.structures import JAWS
from ..geometry import Volume, apply
from ..model.distances import model_distances_mm
from ..model.head_model import head_model
from ..networks.tissues import Tissues, classify_tissues
from .automatic import Registration, jaw_fit, register_jaws
from .finding import LocatedScan, find_pose, locate_head
from .head import AlignedHead, Alignment, HeadScan
from .jaws import Targets, Warps
from .landmarks import detect_landmarks
from .prepare import (
    LEAST_GUIDING_LANDMARKS,
    FilePath,
    NormalisedScan,
    check_geometry,
    guiding_points,
    is_guided,
    normalise_scan,
    upright_view,
    users_landmarks,
)
from .refusal import HELP, check_upright
from .steering import GROSS_MM, anchors_of, steer
from .templates import templates

SAME_FIT = 0.02
"""Two good registrations of one scan differ by up to this in correlation, summed over both jaws."""
HEAD_MARGIN_MM = 10
"""The scan is cropped this far around the registered model."""


def follow_landmarks(
    scan: LocatedScan,
    registration: Registration,
    tissues: Tissues | None,
    parameters: Parameters,
    *,
    landmarks: LandmarksLike | FilePath | None = None,
    progress: Progress = SILENT,
) -> AlignedHead:
    """Bend the registration to the user's ``landmarks``, if any, and read the others off the model.

    The step also crops the scan to the head, and corrects its level of bone.

    Raises:
        AnatomyError: The model fits neither jaw.
    """
    placed = users_landmarks(landmarks)
    given = guiding_points(placed, parameters)
    alignment, tissues = _align(scan, registration, tissues, given, progress)
    cropped = _cropped_to_head(scan, alignment)
    found = detect_landmarks(cropped, scan.targets, alignment, placed)
    return AlignedHead(cropped, scan, alignment, found, tissues)


def align_head(
    image: sitk.Image,
    parameters: Parameters,
    *,
    landmarks: LandmarksLike | None = None,
    progress: Progress = SILENT,
) -> AlignedHead:
    """Run all the steps up to :func:`follow_landmarks`, for callers that need no cache."""
    placed = users_landmarks(landmarks)
    check_geometry(upright_view(image).grid, placed, parameters)
    progress.part(0, 0.1, "Normalising grey values")(0)
    scan = locate_head(normalise_scan(image, parameters))
    progress = progress.part(0.1, 1, "Finding landmarks and registering")
    pose = find_pose(scan, parameters, guided=is_guided(placed, parameters))
    tissues = classify_tissues(scan, pose.region_mm, progress=progress.part(0.2, 0.7))
    registration = register_jaws(scan, pose, tissues, progress=progress.part(0.7, 0.9))
    return follow_landmarks(
        scan, registration, tissues, parameters, landmarks=placed, progress=progress.part(0.9, 1)
    )


def _align(
    scan: LocatedScan,
    registration: Registration,
    tissues: Tissues | None,
    given: Mapping[str, Point],
    progress: Progress,
) -> tuple[Alignment, Tissues | None]:
    automatic = registration.warps
    if automatic is None and len(given) < LEAST_GUIDING_LANDMARKS:
        raise AnatomyError(f"No jaws found. {HELP}")
    head, tissues = steer(scan, tissues, automatic, anchors_of(given), progress.part(0, 0.7))
    contradicted = _contradicted(scan.targets, automatic, head, given)
    if contradicted:
        given = {name: point for name, point in given.items() if name not in contradicted}
        head, tissues = steer(scan, tissues, automatic, anchors_of(given))
    elif len(given) >= LEAST_GUIDING_LANDMARKS:
        check_upright(head["upper"].matrix)

    fit = {}
    for jaw in JAWS:
        correlation, coverage = jaw_fit(jaw, scan.targets, head)
        # Glare and noise spoil the match with the grey values, but hardly the match with the network's bone.
        fit[jaw] = max(correlation, registration.bone_fit[jaw]), coverage
    if not any(correlation > 0.4 and coverage > 0.02 for correlation, coverage in fit.values()):
        advice = "Check the landmarks." if len(given) >= LEAST_GUIDING_LANDMARKS else HELP
        raise AnatomyError(f"No jaws found: the head model does not fit the scan. {advice}")
    progress(1)
    return Alignment(head, automatic, fit, contradicted), tissues


def _contradicted(
    targets: Targets,
    automatic: Warps | None,
    head: Warps,
    given: Mapping[str, Point],
) -> tuple[str, ...]:
    """Return the landmarks that restarted the registration, if the model now fits the scan worse."""
    if automatic is None:
        return ()
    landmarks_mm = head_model().landmarks_mm
    gross = tuple(
        name
        for name, point in given.items()
        if np.linalg.norm(automatic[DEFINITIONS[name].jaw].to_scan(landmarks_mm[name]) - point) >= GROSS_MM
    )
    if not gross:
        return ()
    loss = sum(jaw_fit(jaw, targets, automatic)[0] - jaw_fit(jaw, targets, head)[0] for jaw in JAWS)
    return gross if loss > SAME_FIT else ()


def _cropped_to_head(scan: NormalisedScan, alignment: Alignment) -> HeadScan:
    """Crop the scan to the registered model, and scale it by the level of bone that is measured there."""
    unguided = alignment.automatic or alignment.head
    spans_mm = [
        warp.to_scan(templates()[jaw].span_mm)
        for warps in (unguided, alignment.head)
        for jaw, warp in warps.items()
    ]
    grey = scan.grey.crop(scan.grey.grid.box_around(np.concatenate(spans_mm), HEAD_MARGIN_MM))
    level = _bone_level(scan, unguided, alignment.jaws)
    return HeadScan(CorrectedGrey(grey, level), scan.field, scan.uses_network)


def _bone_level(scan: Normalised, warps: Warps, jaws: tuple[str, ...]) -> float:
    """Return the grey value of dense bone, measured in the mandible or, failing that, in the skull."""
    for jaw in sorted(jaws):
        samples = templates()[jaw].samples[1.0]
        bone = (samples.values > 0.3) & (sample(model_distances_mm()[f"{jaw}_teeth"], samples.points_mm) > 3)
        points = warps[jaw].to_scan(samples.points_mm[bone])
        values = _nearest(scan.grey, points[scan.field.is_measured(points)])
        if np.count_nonzero(values > 0.1) > 2000:
            return float(np.clip(np.percentile(values[values > 0.1], BONE_PERCENTILE), *BONE_LEVELS))
    return 1.0


def _nearest(volume: Volume, points_mm: np.ndarray) -> np.ndarray:
    index = np.round(apply(volume.grid.mm_to_index, points_mm)).astype(np.intp)
    return volume.array[tuple(index.clip(0, np.array(volume.grid.shape) - 1).T)]
