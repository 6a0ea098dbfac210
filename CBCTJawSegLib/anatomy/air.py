"""Finds the air in the maxillary sinuses and the pharynx, and the skin."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.filters import blur, dilate, downsample
from ..core.landmark_types import Point
from ..core.numerics.rotations import rigid_part
from ..core.sampling import Resampler
from ..core.structures import PHARYNX, SINUSES
from ..geometry import Grid, Volume, apply, bounding_box, indices_of
from ..model.coordinates import AIR_SEARCH_BOX_MM
from ..model.head_model import head_model
from ..networks import tissue_input as network
from ..networks.tissues import Tissues, region_of
from ..registration.head import AlignedHead

AIR = -0.5
"""The grey value at the skin's surface."""
FAINTEST_AIR = 0.5
"""No air space is drawn if a bone window has left a lower :attr:`.GreyScale.air_contrast`."""
CLEAR_AIR = 0.8
"""Below this, the air is faint. The window has shifted its edge outward, so its spaces come out too large."""
VOXEL_MM = 0.8
SMOOTHING_MM = 1.5
SMALLEST_MM3 = 100.0
LEAST_SHARE = 0.05
"""A loose piece of an air space is dropped if it is under SMALLEST_MM3, or this share of the largest."""
END_MM = 4.0
"""The narrowest section is not sought this close to the end of the pharynx or of the field of view."""


@dataclass(frozen=True)
class AirSpaces:
    """The sinuses and the pharynx.

    ``share`` is how much of each voxel is air, from 0 to 255. ``zones`` says which structure any air there
    belongs to. The narrowest section of the pharynx is horizontal in the head's own frame. It is not
    sought if the air ``is_faint``.
    """

    share: Volume
    zones: Volume
    is_faint: bool
    narrowest_mm2: float | None = None
    narrowest_at_mm: Point | None = None


def air_region_mm(head: AlignedHead) -> np.ndarray:
    """Return scan points that span the region whose tissues :func:`find_air` needs."""
    return region_of(_search_grids(head)[1])


def _search_grids(head: AlignedHead) -> tuple[Grid, Grid]:
    """Return the grid that is searched for air, as it lies in the model and as it lies in the scan."""
    box = Grid.spanning(*AIR_SEARCH_BOX_MM, VOXEL_MM)
    return box, Grid(box.shape, _unstretched(head.alignment.head["upper"].matrix) @ box.index_to_mm)


def find_air(head: AlignedHead, tissues: Tissues) -> AirSpaces | None:
    """Find the sinuses and the pharynx, or return None if the scan's grey values do not show air.

    It uses the whole scan, since the pharynx reaches below the jaws.
    """
    if tissues.tiling.air_contrast < FAINTEST_AIR:
        return None
    box, grid = _search_grids(head)
    onto = Resampler(grid)
    fine_share = tissues.air(grid)
    share = onto.values(downsample(fine_share, 0.7 * VOXEL_MM), outside=0).array / 255
    # The padding looks like air, so the rim of the field of view is left out.
    measured = head.whole_scan.field.clear_of_the_rim(onto)
    air = (share > 0.5) & measured
    space = _likeliest_spaces(tissues.air_spaces(grid), Volume(air, grid))

    # By convention, the plane of the palate's rear end separates the pharynx from the nose and the mouth.
    palate_mm = head.alignment.head["upper"].to_scan(head_model().landmarks_mm["PNS"])
    palate = apply(grid.mm_to_index, palate_mm)
    is_behind_palate = np.arange(grid.shape[1])[:, None] > palate[1]
    is_left = box.points_mm()[0, 0, :, 0] > 0
    zones = np.zeros(grid.shape, np.uint8)
    for value, mask in {
        SINUSES["Right"]: (space == network.SINUS) & ~is_left,
        SINUSES["Left"]: (space == network.SINUS) & is_left,
        PHARYNX: (space == network.PHARYNX) & is_behind_palate,
    }.items():
        zones[_without_specks(Volume(air & mask, grid))] = value
    widened = Volume(np.where(air, zones, dilate(zones, 1)), grid)
    if tissues.tiling.air_contrast < CLEAR_AIR:
        return AirSpaces(fine_share, widened, is_faint=True)
    area_mm2, at_mm = _narrowest(Volume(zones == PHARYNX, grid), share, measured, round(palate[0]))
    return AirSpaces(fine_share, widened, is_faint=False, narrowest_mm2=area_mm2, narrowest_at_mm=at_mm)


def _likeliest_spaces(probabilities: Volume, air: Volume) -> np.ndarray:
    """Return the network's class of air space for each voxel, smoothed over the air around it."""
    onto = Resampler(air.grid)
    votes = [
        blur(air.with_array(air.array * onto.values(probabilities.with_array(channel)).array), SMOOTHING_MM)
        for channel in np.moveaxis(probabilities.array, -1, 0)
    ]
    return np.argmax([vote.array for vote in votes], axis=0)


def _without_specks(mask: Volume) -> np.ndarray:
    pieces = ndimage.label(mask.array)[0]
    volumes_mm3 = np.bincount(pieces[mask.array], minlength=1) * np.prod(mask.grid.spacing_mm)
    return (volumes_mm3 >= max(SMALLEST_MM3, LEAST_SHARE * volumes_mm3.max()))[pieces]


def draw_air(spaces: AirSpaces | None, canvas: Volume) -> None:
    if spaces is None or (box := bounding_box(spaces.zones.array, 1)) is None:
        return
    part = canvas.crop(canvas.grid.box_around(spaces.zones.grid.crop(box).corners_mm(), 0))
    onto = Resampler(part.grid)
    zones = onto.labels(spaces.zones).array
    part.array[...] = zones * (onto.values(spaces.share, where=zones > 0).array > 127)


def draw_skin(grey: Volume, canvas: Volume) -> None:
    """Draw the head as a solid, with its air spaces filled, and without supports that do not touch it."""
    smooth = blur(downsample(grey, VOXEL_MM), 0.5)
    parts, _ = ndimage.label(ndimage.binary_erosion(smooth.array > AIR, border_value=1))
    head = dilate(parts == np.bincount(parts[parts > 0]).argmax(), 2)
    solid = np.array([ndimage.binary_fill_holes(plane) for plane in head & (smooth.array > AIR)])
    level = np.where(
        solid,
        np.maximum(smooth.array, np.where(smooth.array > AIR, AIR, 0)),
        np.minimum(smooth.array, AIR - 0.01),
    )
    stored = smooth.with_array((100 * (level.clip(-1, 0) + 1)).astype(np.uint8))
    canvas.array[...] = Resampler(canvas.grid).values(stored, outside=0).array > 100 * (AIR + 1)


def _unstretched(matrix: np.ndarray) -> np.ndarray:
    """Return the nearest similarity matrix, so that voxels stay cubes."""
    return rigid_part(matrix) @ np.diag([*[np.cbrt(np.linalg.det(matrix))] * 3, 1])


def _narrowest(
    pharynx: Volume, share: np.ndarray, measured: np.ndarray, palate: int
) -> tuple[float | None, Point | None]:
    """Return the area and the centre of the narrowest section of the pharynx below the plane ``palate``.

    Sections that the field of view cuts are left out.
    """
    levels = np.flatnonzero(pharynx.array.any(axis=(1, 2)))
    ends = round(END_MM / VOXEL_MM)
    if not len(levels):
        return None, None
    near = dilate(pharynx.array, (0, 1, 1))
    areas = (near * share * (share > 0.25)).sum(axis=(1, 2)) * pharynx.grid.spacing_mm[0] ** 2
    whole = ~dilate((dilate(near, 1) & ~measured).any(axis=(1, 2))[:, None, None], (ends, 0, 0)).ravel()
    between = [n for n in range(levels[0] + ends, min(levels[-1] - ends, palate)) if whole[n]]
    if not between:
        return None, None
    level = min(between, key=areas.__getitem__)
    nearest = levels[np.abs(levels - level).argmin()]
    x, y, z = (
        apply(pharynx.grid.index_to_mm, (level, *indices_of(pharynx.array[nearest]).mean(axis=0)))
        .round(1)
        .tolist()
    )
    return round(float(areas[level]), 1), (x, y, z)
