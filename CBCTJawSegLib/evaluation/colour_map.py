"""A result's jaws, coloured by their distance from the reference."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from matplotlib import colormaps
from matplotlib.cm import ScalarMappable
from matplotlib.colors import Normalize
from matplotlib.figure import Figure
from scipy import ndimage

from ..core.meshes.distances import signed_distances_mm
from ..core.meshes.surfaces import Surface, build_surfaces
from ..core.numerics.labels import mask_of
from ..core.structures import STRUCTURES, TEETH_OF
from ..core.system.backups import keeping_edits
from ..geometry import Grid, Volume, apply
from ..writing.meshes import distance_vtp
from ..writing.pictures.shading import Cloud, shade
from ..writing.pictures.views import FROM_ABOVE, FROM_BELOW, FROM_FRONT, FROM_LEFT, FROM_RIGHT, PIXELS
from .metrics import label_arrays

_COLOURS = "RdYlBu_r"
_VIEWS = {
    "From the right": FROM_RIGHT,
    "From the front": FROM_FRONT,
    "From the left": FROM_LEFT,
    "From below": FROM_BELOW,
    "From above": FROM_ABOVE,
}


@dataclass(frozen=True)
class DistanceMap:
    """Both surfaces of one jaw, and each vertex's signed distance from the other surface.

    Positive means that the result is too large there, and negative that it is too small.
    """

    jaw: int
    result: Surface
    result_mm: np.ndarray
    reference: Surface
    reference_mm: np.ndarray


def distance_maps(result: sitk.Image, reference: sitk.Image) -> list[DistanceMap]:
    """Returns a map for each jaw that both label images have, within the reference's field."""
    grid = Grid.of(reference)
    arrays = label_arrays(result, reference)
    maps = []
    for jaw in TEETH_OF:
        masks = [mask_of(array, jaw) for array in arrays]
        if masks[0].any() and (arrays[1] == jaw).any():
            images = (Volume(mask * np.uint8(jaw), grid).to_image() for mask in masks)
            found, true = (build_surfaces(image)[jaw] for image in images)
            outward = _distances_from_other_mm(found, true, masks[1], grid)
            inward = -_distances_from_other_mm(true, found, masks[0], grid)
            maps.append(DistanceMap(jaw, found, outward, true, inward))
    return maps


def write_distance_picture(maps: list[DistanceMap], path: Path, limit_mm: float) -> None:
    """Draws both surfaces of each jaw, because missing bone shows only on the reference's surface."""
    scale = ScalarMappable(Normalize(-limit_mm, limit_mm), colormaps[_COLOURS])
    figure = Figure((2.8 * len(_VIEWS) + 1.2, 5.6 * len(maps) + 0.3), layout="constrained")
    panels = figure.subplots(2 * len(maps), len(_VIEWS))
    rows = [
        (f"{STRUCTURES[one.jaw].name}: {side}", surface, distances_mm)
        for one in maps
        for side, surface, distances_mm in (
            ("result", one.result, one.result_mm),
            ("reference", one.reference, one.reference_mm),
        )
    ]
    for row, (title, surface, distances_mm) in zip(panels, rows, strict=True):
        cloud = Cloud.coloured(surface, np.asarray(scale.to_rgba(distances_mm))[:, :3], PIXELS)
        for panel, axes in zip(row, _VIEWS.values(), strict=True):
            panel.imshow(shade(cloud, *axes, PIXELS))
            panel.set(xticks=[], yticks=[])
        row[0].set_ylabel(title)
    for panel, caption in zip(panels[0], _VIEWS, strict=True):
        panel.set_title(caption)
    label = "Distance, mm (blue: the result is too small; red: too large)"
    figure.colorbar(scale, ax=panels, extend="both", label=label, shrink=0.8, aspect=35, pad=0.01)
    with keeping_edits(path) as file:
        figure.savefig(file, dpi=120)


def write_distance_model(one: DistanceMap, path: Path) -> None:
    """Writes the result's surface with its distances as a .vtp model, keeping a backup of an edited one."""
    with keeping_edits(path) as file:
        file.write_bytes(distance_vtp(one.result, one.result_mm))


def _distances_from_other_mm(
    surface: Surface, other: Surface, other_mask: np.ndarray, grid: Grid
) -> np.ndarray:
    """The distance from each vertex to the other surface, negative inside it."""
    index = apply(grid.mm_to_index, surface.vertices_mm).T
    inside = ndimage.map_coordinates(other_mask.view(np.uint8), index, np.float32, 1, "grid-constant") > 0.5
    distances = np.abs(signed_distances_mm(surface.vertices_mm, other, inside, voxel_mm=max(grid.spacing_mm)))
    # The voxels decide the sign even close to the surface, so that the map agrees with the overlap scores.
    return np.where(inside, -distances, distances)
