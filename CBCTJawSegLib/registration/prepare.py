"""The first step: check what the caller gave, and normalise the scan's grey values."""

from collections.abc import Mapping
from dataclasses import dataclass
from os import PathLike

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.intensity import Normalised, normalise
from ..core.landmark_types import (
    CEPHALOMETRIC,
    DEFINITIONS,
    Landmark,
    Landmarks,
    LandmarksLike,
    Point,
    placed_by_hand,
)
from ..core.parameters import Parameters
from ..core.system.threads import all_at_once
from ..geometry import Grid, Volume, apply
from ..model.generate import generate_missing
from ..networks.tissues import uses_network
from ..reading.landmark_checks import as_landmarks, check_landmarks
from ..reading.landmarks import read_landmarks
from ..reading.scan import as_image
from .jaws import Targets
from .matching import targets
from .refusal import check_field_size, check_scale
from .templates import templates

FilePath = str | PathLike[str]
AROUND_MM = 20.0
"""The margin of :meth:`NormalisedScan.grey_around`. It holds a root that was missed."""
LEAST_GUIDING_LANDMARKS = 3
"""With this many landmarks from the user, the model can be placed even if the jaws are not found."""
FURTHEST_OUTSIDE_MM = 80
"""A user may estimate a landmark outside the scan. One that is further out belongs to another scan."""


@dataclass(frozen=True, kw_only=True)
class NormalisedScan(Normalised):
    """A whole normalised scan.

    Attributes:
        image: The scan as it was given.
        targets: What the registration matches the model with.
    """

    image: sitk.Image
    targets: Targets

    def grey_around(self, points_mm: np.ndarray, voxel_mm: float) -> Volume:
        """Return the grey values around some points, in voxels as near to ``voxel_mm`` as the scan allows."""
        original = upright_view(self.image)
        if self.scale is None or np.allclose(original.grid.spacing_mm, self.grey.grid.spacing_mm):
            part = self.grey.crop(self.grey.grid.box_around(points_mm, AROUND_MM))
            return part.with_array(np.ascontiguousarray(part.array))
        part = self.scale.normalised(original.crop(original.grid.box_around(points_mm, AROUND_MM)), voxel_mm)
        part.array[~self.field.including_the_rim(part.grid)] = -1
        return part


def normalise_scan(scan: sitk.Image | FilePath, parameters: Parameters) -> NormalisedScan:
    """Find the scan's field of view, and scale its grey values: air is -1, soft tissue 0 and bone about 1."""
    image = as_image(scan)
    upright = upright_view(image)
    check_scale(upright.grid)
    # The templates are loaded meanwhile, because neither job keeps all cores busy. In the first run, that
    # generates atlas 0, and the third job generates the other default atlases while code is being compiled.
    normalised, *_ = all_at_once(
        lambda: normalise(upright, voxel_mm=parameters.voxel_mm),
        templates,
        lambda: generate_missing(range(1, min(parameters.generated_atlases, Parameters().generated_atlases))),
    )
    return NormalisedScan(
        grey=normalised.grey,
        field=normalised.field,
        uses_network=uses_network(normalised.grey.grid, parameters),
        scale=normalised.scale,
        image=image,
        targets=targets(normalised),
    )


def upright_view(image: sitk.Image) -> Volume:
    """Return an upright view of the image's voxels. It is no copy, so the image must outlive it."""
    return Volume.view_of(image).upright()


def users_landmarks(landmarks: LandmarksLike | FilePath | None) -> Landmarks:
    """Check the landmarks, and keep those that the user edited or skipped. The others are found again."""
    if isinstance(landmarks, str | PathLike):
        landmarks = read_landmarks(landmarks, cephalometric=True)
    cephalometric = {}
    if isinstance(landmarks, Mapping):
        cephalometric = {
            name: mark
            for name, mark in landmarks.items()
            if name in CEPHALOMETRIC and isinstance(mark, Landmark)
        }
        landmarks = {name: mark for name, mark in landmarks.items() if name not in cephalometric}
    marks = as_landmarks(landmarks or {})
    check_landmarks(marks)
    return placed_by_hand(marks | cephalometric)


def guiding_points(placed: Landmarks, parameters: Parameters) -> dict[str, Point]:
    """Return the positions of the user's landmarks that the registration is to follow."""
    if not parameters.use_landmarks:
        return {}
    return {
        name: mark.position_mm
        for name, mark in placed.items()
        if name in DEFINITIONS and mark.position_mm is not None
    }


def is_guided(placed: Landmarks, parameters: Parameters) -> bool:
    """Return whether the user's landmarks are enough to place the model if the jaws are not found."""
    return len(guiding_points(placed, parameters)) >= LEAST_GUIDING_LANDMARKS


def check_geometry(grid: Grid, placed: Landmarks, parameters: Parameters) -> None:
    """Refuse a scan of impossible size, or landmarks far outside it, before any time is spent."""
    check_scale(grid)
    if not is_guided(placed, parameters):
        check_field_size(grid)
    for name, point in guiding_points(placed, parameters).items():
        index = apply(grid.mm_to_index, point)
        beyond_mm = np.linalg.norm((index - index.clip(0, np.array(grid.shape) - 1)) * grid.spacing_mm)
        if beyond_mm > FURTHEST_OUTSIDE_MM:
            raise InputError(
                f"Landmark {name} lies {beyond_mm:.0f} mm outside the scan. "
                "It may belong to another scan, or be in RAS where LPS is expected."
            )
