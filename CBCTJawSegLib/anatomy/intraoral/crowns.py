"""The surface of a jaw's crowns in the CBCT: what an intraoral scanner would see of the teeth."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial import KDTree

from ...core.errors import InputError
from ...core.meshes.surfaces import Surface, mask_surface, triangle_normals
from ...core.result import Result
from ...core.sampling import sample
from ...geometry import Volume
from ..cephalometry.field import Field
from ..workup.chart import tooth_chart, voxels_of_teeth
from .clouds import Cloud

MIRROR = np.diag([-1.0, 1, 1, 1])
BARE_MM = 5.5
"""Up to this far from its top, a crown is not covered by the gum."""
PROFILE_MM = np.linspace(-1.2, 1.2, 17)
"""The grey values are read at these distances from the outline, along its normal."""
EDGE_WIDTH_MM = 0.3
METAL = 1.65
"""What is this many times as bright as enamel is metal or a filling, whose outline the CBCT shows swollen."""
STREAKS_MM = 1.5
"""The outline is not trusted this near to metal."""
LEAST_CONTRAST = 0.4
"""Where the grey values fall by less than this share of enamel's, the crown touches another, or a bracket."""


@dataclass(frozen=True)
class Crowns:
    """The crowns of one jaw. Each array has an entry for each vertex of the ``surface``.

    Attributes:
        cloud: The vertices, moved to the edge in the grey values wherever that is clear.
        teeth: The FDI number of the tooth that each lies on.
        is_clear: Whether the CBCT shows a clean edge there.
    """

    surface: Surface
    cloud: Cloud
    teeth: np.ndarray
    is_clear: np.ndarray

    @cached_property
    def point_mm2(self) -> float:
        """The area that each point stands for."""
        normals = triangle_normals(self.surface.vertices_mm, self.surface.triangles)
        return float(np.linalg.norm(normals, axis=1).sum() / 2 / len(self.cloud))

    def mirrored(self) -> "Crowns":
        return replace(self, surface=self.surface.moved(MIRROR), cloud=self.cloud.moved(MIRROR))


def bare_crowns_mm(result: Result, jaw: str, depth_mm: float = BARE_MM) -> dict[int, np.ndarray]:
    """Return the voxels (n, 3) of the top of each erupted tooth of a jaw, by FDI number."""
    voxels_mm = voxels_of_teeth(result)
    crowns_mm = {}
    for place in tooth_chart(result).values():
        if place.jaw == jaw and place.status == "present":
            depths_mm = voxels_mm[place.number] @ place.axes[2]
            crowns_mm[place.number] = voxels_mm[place.number][depths_mm < depths_mm.min() + depth_mm]
    return crowns_mm


def find_crowns(result: Result, scan: sitk.Image, jaw: str) -> Crowns:
    crowns_mm = bare_crowns_mm(result, jaw)
    if not crowns_mm:
        raise InputError(f"The CBCT shows no erupted {jaw} teeth, so there is nothing to place that scan by.")
    teeth = Volume.view_of(result.extras["teeth"])
    inner_mm = np.concatenate(list(crowns_mm.values()))
    box = teeth.grid.box_around(inner_mm, 3.0)
    near = teeth.crop(box)
    surface = mask_surface(near.with_array(np.isin(near.array, list(crowns_mm))))
    away_mm, nearest = KDTree(inner_mm).query(surface.anchors_mm, distance_upper_bound=1.0)
    is_bare = (away_mm < 0.6 * near.grid.spacing_mm.max()) & Field.of_result(result).holds(
        surface.vertices_mm, 1.5
    )
    triangles = surface.triangles[is_bare[surface.triangles].all(axis=1)]
    if len(triangles) < 100:
        raise InputError(
            f"The crowns of the {jaw} teeth are outside the CBCT, so that scan cannot be placed."
        )
    numbers = np.repeat(list(crowns_mm), [len(voxels) for voxels in crowns_mm.values()])
    numbers = numbers[nearest[np.unique(triangles)]]
    surface = surface.keeping(triangles)
    outline = Cloud(surface.vertices_mm.astype(float), surface.normals.astype(float))
    shifts_mm, is_clear = _edges(_profiles(result, scan, outline, numbers), outline)
    cloud = Cloud(outline.points_mm + (shifts_mm * is_clear)[:, None] * outline.normals, outline.normals)
    return Crowns(surface, cloud, numbers, is_clear)


def _profiles(result: Result, scan: sitk.Image, outline: Cloud, numbers: np.ndarray) -> np.ndarray:
    """Return the grey values along each normal, with 0 around the crowns and 1 in that tooth's dentine.

    Each tooth has its own scale, because a CBCT may show the front teeth twice as bright as the back ones.
    """
    whole = Volume.view_of(scan)
    voxels_mm = voxels_of_teeth(result)
    teeth_mm = {number: voxels_mm[number][::7] for number in np.unique(numbers).tolist()}
    grey = whole.crop(whole.grid.box_around(np.concatenate(list(teeth_mm.values())), 3.0))
    grey = grey.with_array(grey.array.astype(np.float32))
    profiles = sample(grey, outline.points_mm[:, None] + PROFILE_MM[:, None] * outline.normals[:, None])
    around = np.median(profiles[:, -1])
    for number, points_mm in teeth_mm.items():
        dentine = np.percentile(sample(grey, points_mm), 35)
        profiles[numbers == number] = (profiles[numbers == number] - around) / max(dentine - around, 1e-6)
    return profiles


def _edges(profiles: np.ndarray, outline: Cloud) -> tuple[np.ndarray, np.ndarray]:
    """Return how far along each normal the grey values fall most steeply, and whether that edge is clean."""
    peaks = profiles.max(axis=1)
    outer = profiles[:, PROFILE_MM > 0].min(axis=1)
    enamel = np.percentile(peaks, 35)  # It is found even if half of the crowns are of metal.
    is_metal = peaks > METAL * enamel
    to_metal_mm = KDTree(outline.points_mm[is_metal]).query(
        outline.points_mm, distance_upper_bound=STREAKS_MM
    )[0]

    falls = np.maximum(-np.diff(profiles, axis=1), 0)
    middles_mm = (PROFILE_MM[1:] + PROFILE_MM[:-1]) / 2
    steepest_mm = middles_mm[ndimage.gaussian_filter1d(falls, 1, axis=1).argmax(axis=1)]
    weights = falls**2 * np.exp(-0.5 * ((middles_mm - steepest_mm[:, None]) / EDGE_WIDTH_MM) ** 2)
    shifts_mm = weights @ middles_mm / np.maximum(weights.sum(axis=1), 1e-9)
    is_open = profiles[:, -1] < LEAST_CONTRAST * enamel
    is_steep = peaks - outer > LEAST_CONTRAST * enamel
    return shifts_mm, is_open & is_steep & np.isinf(to_metal_mm) & (np.abs(shifts_mm) < 0.7)
