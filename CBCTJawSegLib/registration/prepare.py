"""The first half of every run: read and check what the caller gave, normalise the scan, align the model."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from os import PathLike
from typing import NamedTuple

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.intensity import Normalised, normalise, with_bone_at
from ..core.landmark_types import CEPHALOMETRIC, DEFINITIONS, Landmark, Landmarks, LandmarksLike, Point
from ..core.parameters import Parameters
from ..core.progress import SILENT, Progress
from ..core.system.threads import side_by_side
from ..geometry import Grid, Volume, apply
from ..networks.appearance import Appearance, uses_network
from ..reading.landmark_checks import as_landmarks, check_landmarks
from ..reading.landmarks import read_landmarks
from ..reading.scan import check_scan, read_scan
from .alignment import Alignment, Automatic, align, bone_level
from .jaws import Targets
from .landmarks import detect_landmarks
from .matching import targets
from .refusal import check_scale
from .templates import templates

FilePath = str | PathLike[str]


class Greys(NamedTuple):
    """What depends on the scan alone, whatever a person corrects."""

    scan: Normalised
    levels: Targets
    appearance: Appearance | None


@dataclass(frozen=True)
class Prepared:
    """A normalised scan, cut to the head, with the model aligned and the landmarks found.

    ``uncut`` is the whole of it, at the first guess of the level of bone.
    ``appearance`` holds what the network has read of it so far, or is None if the network is not used.
    """

    scan: Normalised
    uncut: Volume
    appearance: Appearance | None
    alignment: Alignment
    landmarks: Landmarks


def as_image(scan: sitk.Image | FilePath) -> sitk.Image:
    if not isinstance(scan, sitk.Image):
        return read_scan(scan)
    check_scan(scan)
    return scan


def upright_view(image: sitk.Image) -> Volume:
    """The image's own voxels, not a copy: the image must outlive this."""
    return Volume(sitk.GetArrayViewFromImage(image), Grid.of(image)).upright()


def users_landmarks(landmarks: LandmarksLike | FilePath | None) -> Landmarks:
    """The edited and the skipped ones, checked. Those that an earlier run found are found afresh."""
    if isinstance(landmarks, str | PathLike):
        landmarks = read_landmarks(landmarks, cephalometric=True)
    later = {}
    if isinstance(landmarks, Mapping):
        later = {n: m for n, m in landmarks.items() if n in CEPHALOMETRIC and isinstance(m, Landmark)}
        landmarks = {name: mark for name, mark in landmarks.items() if name not in later}
    marks = as_landmarks(landmarks or {})
    check_landmarks(marks)
    return {name: mark for name, mark in (marks | later).items() if mark.status in ("edited", "skipped")}


def read_greys(scan: Volume, parameters: Parameters) -> Greys:
    normalised, _ = side_by_side(lambda: normalise(scan, voxel_mm=parameters.voxel_mm), templates)
    appearance = Appearance(normalised.grey) if uses_network(normalised.grey.grid, parameters) else None
    return Greys(normalised, targets(normalised), appearance)


def prepare(
    scan: Volume,
    users: Landmarks,
    parameters: Parameters,
    *,
    automatic: Automatic | None = None,
    greys: Callable[[], Greys] | None = None,
    progress: Progress = SILENT,
) -> Prepared:
    """Normalise an upright scan, align the model with it and find its landmarks.

    A rerun gives the ``automatic`` warps, and may have kept the ``greys``.
    """
    given = {
        name: mark.position_mm
        for name, mark in users.items()
        if name in DEFINITIONS and mark.position_mm is not None and parameters.use_landmarks
    }
    check_scale(scan.grid, guided=len(given) >= 3)
    check_on_scan(given, scan.grid)
    progress.part(0, 0.1, "Normalising grey values")(0)
    normalised, levels, appearance = greys() if greys else read_greys(scan, parameters)
    finding = progress.part(0.1, 1, "Finding landmarks and registering")
    finding(0)
    alignment = align(
        normalised, levels, given, parameters, earlier=automatic, appearance=appearance, progress=finding
    )
    level = bone_level(normalised, alignment)
    warps = alignment.automatic or alignment.head
    head_mm = [
        w[jaw].to_scan(templates().jaws[jaw].samples[4.0].points_mm)
        for w in (warps, alignment.head)
        for jaw in w
    ]
    grey = normalised.grey.crop(normalised.grey.grid.box_around(np.concatenate(head_mm), 10))
    grey = grey.with_array(grey.array.copy())
    with_bone_at(grey, level)
    cut = Normalised(grey, normalised.field)
    return Prepared(
        cut, normalised.grey, appearance, alignment, detect_landmarks(cut, levels, alignment, users)
    )


def check_on_scan(given: Mapping[str, Point], grid: Grid) -> None:
    """A landmark may be guessed a little beyond the field. Far beyond, it belongs to another scan."""
    for name, point in given.items():
        index = apply(grid.mm_to_index, point)
        beyond_mm = np.linalg.norm((index - index.clip(0, np.array(grid.shape) - 1)) * grid.spacing_mm)
        if beyond_mm > 80:
            raise InputError(
                f"Landmark {name} lies {beyond_mm:.0f} mm outside the scan. "
                "It may belong to another scan, or be in RAS "
                "where LPS is expected."
            )
