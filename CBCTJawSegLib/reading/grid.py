"""Works out where a file's voxels lie, from its header and from what the user states."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import product

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from .limits import check_size

_TOWARDS = dict(zip("LPSRAI", [*np.eye(3), *(0 - np.eye(3))], strict=True))

ASK_ORIENTATION = (
    "A guess could mirror the jaws: state where x, y and z point with --orientation, such as LPS."
)
ASK_SPACING = "State the voxel size with --spacing, such as 0.3 or 0.3,0.3,0.5."

ROUNDED_COSINE = 0.02
"""How far a header's axes may be from unit length and right angles: some give only two decimals."""


@dataclass(frozen=True, kw_only=True)
class Stated:
    """Geometry that the user states. It overrides the header; see :func:`.scan.open_scan`."""

    spacing_mm: float | Sequence[float] | None = None
    slice_spacing_mm: float | None = None
    orientation: str | None = None
    max_gap_mm: float | None = None

    def __post_init__(self) -> None:
        for name, value, counts in (
            ("voxel size", self.spacing_mm, (1, 3)),
            ("slice spacing", self.slice_spacing_mm, (1,)),
            ("largest gap", self.max_gap_mm, (1,)),
        ):
            if value is not None and not (np.size(value) in counts and is_length(value).all()):
                how_many = "one or three numbers" if 3 in counts else "a number"
                raise InputError(f"The {name} is {value!r}; it must be {how_many} above 0, in millimetres.")
        if self.orientation is not None:
            axes = sorted(
                "LPSRAI".find(letter) % 3 for letter in self.orientation.upper() if letter in _TOWARDS
            )
            if len(self.orientation) != 3 or axes != [0, 1, 2]:
                raise InputError(
                    f"The orientation is {self.orientation!r}; it must be three letters in any order, "
                    "one each of L or R, P or A, and S or I."
                )

    @property
    def changes_geometry(self) -> bool:
        return not (self.spacing_mm is None and self.slice_spacing_mm is None and self.orientation is None)

    @property
    def slice_mm(self) -> float:
        """The step between slices, from whichever option states it. It is 0 if none does."""
        return float(self.spacing(np.zeros(3))[2])

    def spacing(self, header_mm: np.ndarray) -> np.ndarray:
        spacing = np.full(3, header_mm if self.spacing_mm is None else self.spacing_mm, float)
        spacing[2] = self.slice_spacing_mm or spacing[2]
        return spacing


@dataclass(frozen=True, kw_only=True)
class HeaderGrid:
    """A header's geometry in LPS millimetres. ``direction`` has a unit column for each of x, y and z.

    What the header leaves open is NaN, and the two messages then say why.
    """

    spacing_mm: np.ndarray
    direction: np.ndarray = field(default_factory=lambda: np.full((3, 3), np.nan))
    origin_mm: np.ndarray = field(default_factory=lambda: np.zeros(3))
    no_spacing: str = f"The file gives no voxel size. {ASK_SPACING}"
    no_direction: str = f"The file gives no orientation. {ASK_ORIENTATION}"

    def completed(self, stated: Stated) -> "HeaderGrid":
        """This grid with what the user states. Raises InputError if anything would have to be guessed."""
        spacing = stated.spacing(self.spacing_mm)
        direction = self.direction
        if stated.orientation:
            direction = np.column_stack([_TOWARDS[letter] for letter in stated.orientation.upper()])
        problems = []
        if not is_length(spacing).all():
            problems.append(self.no_spacing)
        if not (np.isfinite(direction).all() and abs(np.linalg.det(direction)) > 0.5):
            problems.append(self.no_direction)
        if not np.isfinite(self.origin_mm).all():
            problems.append("The file's origin is not a finite position.")
        if problems:
            raise InputError(" ".join(problems))
        return HeaderGrid(spacing_mm=spacing, direction=direction, origin_mm=self.origin_mm)

    def place(self, image: sitk.Image) -> sitk.Image:
        image.SetSpacing(self.spacing_mm.tolist())
        image.SetDirection(self.direction.ravel().tolist())
        image.SetOrigin(self.origin_mm.tolist())
        return image


def is_length(values: float | Sequence[float] | np.ndarray) -> np.ndarray:
    return np.isfinite(values) & np.greater(values, 0)


def direction_of(image: sitk.Image) -> np.ndarray:
    return np.reshape(image.GetDirection(), (3, 3))


def right_angled(image: sitk.Image, interpolator: int, notes: list[str]) -> sitk.Image:
    """Resamples an image whose axes are sheared, as by a gantry tilt, to a right-angled grid."""
    direction = direction_of(image)
    if np.allclose(direction.T @ direction, np.eye(3), rtol=0, atol=1e-5):
        return image
    axes, steps = np.linalg.qr(direction * image.GetSpacing())
    signs = np.sign(np.diag(steps))
    axes = axes * signs
    steps = steps * signs[:, None]
    spacing = np.diag(steps)
    last = np.subtract(image.GetSize(), 1)
    # So little shear is only rounding in the header.
    if (np.abs(np.triu(steps, 1)) @ last / spacing).max() < 0.25:
        image.SetDirection(axes.ravel().tolist())
        return image

    corners = (np.array(list(product((0, 1), repeat=3))) * last) @ steps.T / spacing
    low = np.floor(corners.min(0) + 1e-3)
    high = np.ceil(corners.max(0) - 1e-3)
    size = (high - low + 1).astype(int).tolist()
    check_size(size, image.GetSizeOfPixelComponent() * image.GetNumberOfComponentsPerPixel())
    tilt = math.degrees(math.acos(min(1, np.sum(axes * direction, axis=0).min())))
    notes.append(f"The slices are tilted by {tilt:.1f} degrees, and were resampled to a right-angled grid.")
    return sitk.Resample(
        image,
        size,
        sitk.Transform(),
        interpolator,
        (image.GetOrigin() + axes @ (low * spacing)).tolist(),
        spacing.tolist(),
        axes.ravel().tolist(),
        float(sitk.GetArrayViewFromImage(image).min()),
    )
