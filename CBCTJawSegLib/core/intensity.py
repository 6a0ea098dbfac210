"""Normalises grey values from the scan itself, so that air is -1, soft tissue 0 and dense bone 1."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage
from scipy.spatial import ConvexHull, QhullError

from ..geometry import Grid, Volume
from .errors import AnatomyError
from .field_of_view import FieldOfView
from .filters import dilate, distance_mm, downsample, local_mean, rescale
from .sampling import Resampler, by_plane
from .system.threads import thread_map

BRIGHTEST = 3.0
"""Normalised values are clipped to this, so that metal cannot dominate a mean."""
METAL = 2.6
"""A normalised value above this is metal."""
BONE_LEVELS = (0.4, 2.5)
"""The range of the true level of bone, as a multiple of the first estimate."""
CEILING = BRIGHTEST * BONE_LEVELS[1]
"""Until the true level of bone is known, values are clipped to this instead, so that metal stays metal."""
MOST_METAL_MM3 = 2500
"""The volume of a mouth full of crowns. If more is saturated, the scan's window has clipped bone as well."""
LEAST_AIR_CONTRAST = 0.6
"""The least contrast of air with soft tissue, as a share of the contrast of bone with soft tissue."""
BONE_PERCENTILE = 85
"""The level of dense bone is this percentile of the mandible without its teeth."""
RIPPLE = 0.25
"""Beside the padding, a value is padding too if it differs by less than this share of what tissue does."""
MOST_VOXELS = 120e6
"""If the working grid would have more voxels than this, they are made larger."""
STEPS = 60
"""When grey values are stored in 8 bits, air is 0, soft tissue is this value, and dense bone is twice it."""


@dataclass(frozen=True)
class Normalised:
    """A scan with normalised grey values.

    Attributes:
        field: The field of view.
        uses_network: Whether the tissue network classifies this scan. If not, the paper's Eq. 7 does.
        scale: What the grey values were converted with, if they are still as :func:`normalise` gave them.
    """

    grey: Volume
    field: FieldOfView
    uses_network: bool = True
    scale: "GreyScale | None" = None


def to_bytes(grey: np.ndarray) -> np.ndarray:
    scaled = np.clip(grey, -1, BRIGHTEST)
    scaled *= STEPS
    scaled += STEPS + 0.5
    return scaled.astype(np.uint8)


def from_bytes(stored: np.ndarray) -> np.ndarray:
    return stored * np.float32(1 / STEPS) - 1


@dataclass(frozen=True)
class GreyScale:
    """A scan's own grey values for each kind of tissue.

    Attributes:
        lowest: The lowest value that was measured. Anything darker is padding.
        metal: A value from which on a voxel is saturated by metal; infinite if there is none.
        shading: The level of soft tissue from place to place.
    """

    lowest: float
    air: float
    soft: float
    bone: float
    metal: float
    shading: Volume

    @property
    def air_contrast(self) -> float:
        """How much darker than soft tissue air is, once it is normalised: 1, or less after a bone window."""
        return min((self.soft - self.lowest) / (self.soft - self.air), 1)

    def normalised(self, scan: Volume, voxel_mm: float) -> Volume:
        """Convert the scan, or a part of it. Axes finer than ``voxel_mm`` are averaged down to that."""
        grey = rescale(scan, _working_factors(scan.grid, voxel_mm))
        shading = by_plane(self.shading, grey.grid)

        def convert(plane: int) -> None:
            part = grey.array[plane]
            level = shading(plane)
            saturated = part >= self.metal
            np.maximum(part, self.lowest, out=part)
            part -= level
            air_contrast = np.maximum(level - self.air, (self.soft - self.air) / 2)
            part /= np.where(part > 0, np.float32(self.bone - self.soft), air_contrast)
            np.clip(part, -1, CEILING, out=part)
            part[saturated] = CEILING

        thread_map(convert, range(len(grey.array)))
        return grey


def normalise(scan: Volume, *, voxel_mm: float = 0.4) -> Normalised:
    """Find the scan's levels of air, soft tissue and bone, and its shading, and remove them.

    Padding becomes air, whatever its value. Axes finer than ``voxel_mm`` are averaged down to it. The level
    of bone is a first guess, which :mod:`.bone_level` corrects once the mandible has been found.
    """
    scan, sparse, lowest, padding = _padded_with_lowest(scan)
    field = _field_of(sparse, lowest, padding)
    blank = ~field.measured
    soft, bone = _soft_and_bone(sparse, ~blank)
    inner = _well_inside(~blank)
    air = float(np.percentile(sparse.array[inner], 1)) if inner.any() else soft
    # If the scan's window has clipped the air, stretching the darkest value to -1 would turn noise into air.
    air = min(air, soft - LEAST_AIR_CONTRAST * (bone - soft))

    # If the scanner's range ends far above bone, the few voxels that are saturated are metal.
    top = float(sparse.array[~blank].max())
    rare = np.count_nonzero(sparse.array[~blank] == top) * np.prod(sparse.grid.spacing_mm) < MOST_METAL_MM3
    metal = top if rare and top > soft + 2 * (bone - soft) else np.inf
    scale = GreyScale(lowest, air, soft, bone, metal, _shading(sparse, ~blank, air, soft, bone))
    return Normalised(scale.normalised(scan, voxel_mm), field, scale=scale)


def find_field_of_view(scan: Volume) -> FieldOfView:
    """Return the field of view that :func:`normalise` finds in an upright scan."""
    return _field_of(*_padded_with_lowest(scan)[1:])


def _field_of(sparse: Volume, lowest: float, padding: float) -> FieldOfView:
    """The arguments are those that :func:`_padded_with_lowest` returns."""
    blank = _blanked(sparse.array == lowest)
    bones = None
    if blank.any() and _hides_soft_tissue(sparse, lowest, _convex_prism(~blank)):
        bones = _convex_prism(~blank)
        blank = ~dilate(bones, 3)
    elif blank.any() and not blank.all():
        # JPEG and resampling leave ripples in the padding, up to a few millimetres from the rim.
        ripple = RIPPLE * (np.percentile(sparse.array[~blank], 75) - lowest)
        if abs(padding - lowest) < ripple:
            blank |= dilate(blank & ~_convex_prism(~blank), (0, 3, 3)) & (sparse.array < padding + ripple)
    return FieldOfView(sparse.grid, _convex_prism(~blank) | ~blank, ~blank, bones)


def _padded_with_lowest(scan: Volume) -> tuple[Volume, Volume, float, float]:
    """Replace bright padding with the scan's lowest measured value.

    Returns the scan, a subsampled copy of it, that value, and the padding's own. Darker padding is replaced
    only in the copy, which saves copying the whole scan. The caller must clip it.
    """
    sparse = _subsampled(scan, 1.5)
    padding = _padding_value(sparse.array)
    inner = _well_inside(~_blanked(sparse.array == padding)) & (sparse.array != padding)
    lowest = float(sparse.array[inner].min() if inner.any() else sparse.array.min())
    if padding > lowest:
        array = np.array(scan.array, order="C")

        def repad(plane: np.ndarray) -> None:
            plane[_reaching_the_edge(plane == padding)] = lowest

        thread_map(repad, list(array))
        scan = scan.with_array(array)
        sparse = _subsampled(scan, 1.5)
    return scan, sparse.with_array(np.maximum(sparse.array, lowest)), lowest, padding


def _well_inside(measured: np.ndarray) -> np.ndarray:
    """Erode the mask, to drop slivers of padding and the voxels that are blended with padding."""
    inner = ~dilate(~measured, 2)
    inner[:, [0, -1]] = inner[:, :, [0, -1]] = False
    return inner


def _reaching_the_edge(mask: np.ndarray) -> np.ndarray:
    """Keep the connected parts of a mask that touch the edge of the array."""
    parts, count = ndimage.label(mask)
    reaches = np.zeros(count + 1, bool)
    for axis in range(mask.ndim):
        reaches[parts.take([0, -1], axis)] = True
    return reaches[parts] & mask


def _working_factors(grid: Grid, voxel_mm: float) -> np.ndarray:
    """Return how many times larger the working voxels are than the scan's, along each axis."""
    factors = np.where(grid.spacing_mm < 0.9 * voxel_mm - 1e-4, voxel_mm / grid.spacing_mm, 1)
    return factors if np.prod(grid.shape / factors) <= MOST_VOXELS else _working_factors(grid, voxel_mm * 1.1)


def _subsampled(scan: Volume, step_mm: float) -> Volume:
    """Take voxels about ``step_mm`` apart. They are not averaged, so the padding keeps its exact value."""
    sparse = scan.subsampled(step_mm)
    return sparse.with_array(sparse.array.astype(np.float32, order="C"))


def _padding_value(values: np.ndarray) -> float:
    """Return the value that fills most of the grid's four vertical edges, or else the lowest value."""
    edges, counts = np.unique(values[:, [0, 0, -1, -1], [0, -1, 0, -1]], return_counts=True)
    return float(edges[counts.argmax()] if counts.max() > 0.5 * counts.sum() else values.min())


def _blanked(equal: np.ndarray) -> np.ndarray:
    """Of the voxels with the padding's value, keep the solid regions that reach the edge of the grid."""
    return dilate(_reaching_the_edge(ndimage.binary_erosion(equal, border_value=1)), 2) & equal


def _convex_prism(measured: np.ndarray) -> np.ndarray:
    """Return the upright convex prism around all that was measured.

    In a CBCT, it is the scanner's cylinder.
    """
    outline = measured.any(axis=0)
    try:
        sides = ConvexHull(np.argwhere(outline & ~ndimage.binary_erosion(outline))).equations
    except QhullError:
        return measured
    inside = (np.moveaxis(np.indices(outline.shape), 0, -1) @ sides[:, :2].T + sides[:, 2] <= 0.01).all(-1)
    return inside & measured.any(axis=(1, 2), keepdims=True)


def _around_the_brightest(scan: Volume, measured: np.ndarray) -> np.ndarray:
    """Return a 3 mm mask of what lies 4 to 14 mm from the brightest voxels. Most of that is soft tissue."""
    coarse = downsample(scan, 3.0)
    whole = downsample(scan.with_array(measured), 3.0).array > 0.999
    if not whole.any():
        return whole
    away_mm = distance_mm(coarse.with_array(whole & (coarse.array >= np.percentile(coarse.array[whole], 99))))
    return whole & (away_mm > 4) & (away_mm < 14)


def _hides_soft_tissue(scan: Volume, padding: float, field: np.ndarray) -> bool:
    """Return whether a bone window has given the soft tissue the same value as the padding."""
    hidden = downsample(scan.with_array(scan.array == padding), 3.0).array[_around_the_brightest(scan, field)]
    return hidden.sum() > 0.45 * hidden.size


def _soft_and_bone(scan: Volume, measured: np.ndarray) -> tuple[float, float]:
    """Estimate the levels of soft tissue and of bone.

    Soft tissue is the commonest value around the brightest voxels. Bone is a high percentile of the voxels
    that are clearly brighter than soft tissue.
    """
    refusal = AnatomyError("No jaws found: the scan shows no bone standing out from soft tissue.")
    values = scan.array[measured]
    if values.size < 1000:
        raise refusal
    around = downsample(scan, 3.0).array[_around_the_brightest(scan, measured)]
    if around.size < 50:
        raise refusal
    soft = _mode(around)
    top = float(np.percentile(values[values >= soft], 97))
    if not top > soft:
        raise refusal
    return soft, float(np.percentile(values[values > soft + 0.3 * (top - soft)], 85))


def _mode(values: np.ndarray) -> float:
    """Return the middle of the narrowest range that holds two fifths of the values."""
    ordered = np.sort(values)
    count = int(0.4 * len(ordered))
    return float(ordered[np.argmin(ordered[count:] - ordered[:-count]) + count // 2])


def _shading(scan: Volume, measured: np.ndarray, air: float, soft: float, bone: float) -> Volume:
    """Return a map of the level of soft tissue, which drifts with scatter and with truncation."""
    smooth = downsample(scan, 3.0)
    spoilt = scan.with_array(~measured | (scan.array < (air + soft) / 2))
    inner = ~dilate(downsample(spoilt, 3.0).array > 0.2, 1)
    scan = smooth
    level = scan.with_array(np.full(scan.grid.shape, soft, np.float32))
    for sigma_mm in (15.0, 10.0, 8.0):
        offset = smooth.array - Resampler(scan.grid).values(level).array
        tissue = inner & (offset > -0.22 * (soft - air)) & (offset < 0.13 * (bone - soft))
        level = local_mean(smooth, tissue.astype(np.float32), sigma_mm, default=soft, default_weight=0.02)
    return level


def noise_level(grey: Volume) -> float:
    """Estimate the standard deviation of soft tissue, from the differences between nearby voxels."""
    planes = grey.array[:: max(len(grey.array) // 20, 1)]
    soft = (np.abs(planes[..., 2:]) < 0.35) & (np.abs(planes[..., :-2]) < 0.35)
    steps = np.abs(planes[..., 2:] - planes[..., :-2])[soft]
    return float(np.median(steps[steps > 0])) / 0.954 if (steps > 0).any() else 0.0
