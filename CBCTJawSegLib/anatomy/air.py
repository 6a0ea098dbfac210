"""Finds the air in the maxillary sinuses and the pharynx, and the skin."""

from dataclasses import dataclass

import numpy as np
from scipy import ndimage

from ..core.filters import blur, dilate, downsample, signed_distance_mm
from ..core.landmark_types import Point
from ..core.numerics.basins import basins
from ..core.numerics.rotations import rigid_part
from ..core.sampling import Resampler, sample
from ..core.structures import PHARYNX, SINUSES
from ..geometry import Grid, Volume, apply
from ..model.coordinates import AIR_SEARCH_BOX_MM, PHARYNX_BOX_MM, SINUS_BOX_MM
from ..model.distances import model_distances_mm
from ..model.head_model import head_model
from ..networks.tissues import Tissues, region_of
from ..registration.head import AlignedHead

AIR = -0.5
"""The grey value at the skin's surface."""
VOXEL_MM = 0.8
NECK_MM = 0.8
"""Two air spaces are separate if both are wider than the opening between them by this much, in radius."""
SMALLEST_MM3 = 100.0
WIDE_MM = 1.4
"""A sinus has at least this radius. The passages of the nose are narrower."""
_OTHER = 255
"""Marks wide air spaces that are no sinus."""
END_MM = 4.0
"""The narrowest section is not sought this close to the end of the pharynx or of the field of view."""


@dataclass(frozen=True)
class AirSpaces:
    """The sinuses and the pharynx.

    ``share`` is how much of each voxel is air, and ``zones`` says which structure any air there belongs to.
    The narrowest section of the pharynx is horizontal in the head's own frame.
    """

    share: Volume
    zones: Volume
    narrowest_mm2: float | None
    narrowest_at_mm: Point | None


def air_region_mm(head: AlignedHead) -> np.ndarray:
    """Return scan points that span the region whose tissues :func:`find_air` needs."""
    return region_of(_search_grids(head)[1])


def _search_grids(head: AlignedHead) -> tuple[Grid, Grid]:
    """Return the grid that is searched for air, as it lies in the model and as it lies in the scan."""
    box = Grid.spanning(*AIR_SEARCH_BOX_MM, VOXEL_MM)
    return box, Grid(box.shape, _unstretched(head.alignment.head["upper"].matrix) @ box.index_to_mm)


def find_air(head: AlignedHead, tissues: Tissues | None) -> AirSpaces:
    """Find the sinuses and the pharynx. It uses the whole scan, since the pharynx reaches below the jaws."""
    scan = head.whole_scan
    skull = head.alignment.head["upper"]
    box, grid = _search_grids(head)
    if tissues is None:
        part = scan.grey.crop(scan.grey.grid.box_around(grid.corners_mm(), 1))
        part = part.with_array(np.clip(-part.array, 0, 1))
    else:
        part = tissues.air(grid)
    onto = Resampler(grid)
    # The padding looks like air, so the rim of the field of view is left out.
    measured = scan.field.clear_of_the_rim(onto)
    share = onto.values(downsample(part, 0.7 * VOXEL_MM), outside=0).array
    air = (share > 0.5) & measured
    radius_mm = -signed_distance_mm(Volume(air, grid)).array
    zones = np.zeros(grid.shape, np.uint8)

    # A sinus is a wide space. The passages of the nose, into which it opens, are narrow.
    # Only a wide space that reaches the midline is split at its necks. The others keep their recesses.
    aside = np.abs(box.points_mm()[0, 0, :, 0]) > SINUS_BOX_MM[0][0] / 2
    apart = ndimage.label(radius_mm > WIDE_MM)[0]
    apart = (apart > 0) & ~np.isin(apart, apart[..., ~aside])
    for voxels in _spaces(radius_mm, apart, np.inf) + _spaces(radius_mm, (radius_mm > WIDE_MM) & ~apart):
        centre = skull.to_model(apply(grid.index_to_mm, voxels.mean(axis=0)))
        is_sinus = _within(centre, SINUS_BOX_MM) and sample(model_distances_mm()["hollows"], centre) < 1.5
        zones[tuple(voxels.T)] = SINUSES["Left" if centre[0] > 0 else "Right"] if is_sinus else _OTHER
    for _ in range(round(2 * WIDE_MM / VOXEL_MM)):
        zones = np.where(air & (zones == 0), dilate(zones, 1), zones)
    zones[zones == _OTHER] = 0

    # The plane through the palate's rear end separates the pharynx from the nose and the mouth.
    palate_mm = skull.to_scan(head_model().landmarks_mm["PNS"])
    palate = apply(grid.mm_to_index, palate_mm)
    behind = np.arange(grid.shape[1])[:, None] > palate[1]
    for voxels in _spaces(radius_mm, air & behind & (zones == 0)):
        if _within(apply(box.index_to_mm, voxels.mean(axis=0)), PHARYNX_BOX_MM):
            zones[tuple(voxels.T)] = PHARYNX
    zones[(np.bincount(zones.ravel()) * np.prod(grid.spacing_mm) < SMALLEST_MM3)[zones]] = 0
    area_mm2, at_mm = _narrowest(Volume(zones == PHARYNX, grid), share, measured, round(palate[0]))
    return AirSpaces(part, Volume(np.where(air, zones, dilate(zones, 1)), grid), area_mm2, at_mm)


def _spaces(radius_mm: np.ndarray, air: np.ndarray, neck_mm: float = NECK_MM) -> list[np.ndarray]:
    """Split the air at its narrow necks, and return the voxels (n, 3) of each space. Specks are left out."""
    numbers = basins(radius_mm, air, min(neck_mm, 100))[air]
    voxels = np.argwhere(air)
    return [voxels[numbers == number] for number in np.flatnonzero(np.bincount(numbers) > 20)]


def draw_air(spaces: AirSpaces, canvas: Volume) -> None:
    part = canvas.crop(canvas.grid.box_around(spaces.zones.grid.corners_mm(), 0))
    onto = Resampler(part.grid)
    zones = onto.labels(spaces.zones).array
    part.array[...] = zones * (onto.values(spaces.share, where=zones > 0).array > 0.5)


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


def _within(model_mm: np.ndarray, box: tuple[tuple[float, ...], ...]) -> bool:
    left = np.array([abs(model_mm[0]), *model_mm[1:]])
    return bool(((left >= box[0]) & (left <= box[1])).all())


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
        apply(pharynx.grid.index_to_mm, (level, *np.argwhere(pharynx.array[nearest]).mean(axis=0)))
        .round(1)
        .tolist()
    )
    return round(float(areas[level]), 1), (x, y, z)
