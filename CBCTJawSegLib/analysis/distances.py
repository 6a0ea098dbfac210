"""Signed distances between two surfaces: a jaw before and after, or the mandible and its mirror image."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import SimpleITK as sitk

from ..anatomy.cephalometry.field import Field
from ..anatomy.cephalometry.placement import Placement
from ..anatomy.cephalometry.planes import Plane, reference_planes
from ..anatomy.symmetry import plane_of_symmetry
from ..core.errors import InputError
from ..core.meshes.distances import signed_distances_mm
from ..core.meshes.surfaces import Surface, mask_surface
from ..core.numerics.labels import jaw_mask
from ..core.numerics.runs import without_cavities
from ..core.progress import ProgressCallback
from ..core.result import Result
from ..core.sampling import sample
from ..core.structures import MANDIBLE
from ..core.system.threads import side_by_side, thread_map
from ..geometry import Volume, apply
from ..model.coordinates import SYMMETRY_CENTRE_MM
from ..writing.pictures.distance_views import colour_limit_mm, distance_colours
from .findings import ASYMMETRY_MAP, ColouredSurface, Findings

EDGE_MARGIN_MM = 2.0
"""Nearer than this to the edge of the field of view, a surface may be only the cap on a cut-off bone."""
LOST_MM = 1.5
"""The first scan's surface is shown too where it lies further than this, and than a voxel, outside the
second's."""


@dataclass(frozen=True)
class DistanceMap:
    """A surface and each vertex's distance from another: positive where it lies outside that one.

    The surface is open where a field ends. ``against`` says in words what it was measured from.
    """

    surface: Surface
    distances_mm: np.ndarray
    against: str

    def summary(self) -> dict[str, float]:
        sizes = np.abs(self.distances_mm)
        return {
            "mean_mm": float(sizes.mean()),
            "mean_signed_mm": float(self.distances_mm.mean()),
            "percentile95_mm": float(np.percentile(sizes, 95)),
        }


@dataclass(frozen=True)
class _Bone:
    mask: Volume
    surface: Surface

    def distances_mm(self, points_mm: np.ndarray) -> np.ndarray:
        inside = sample(self.mask, points_mm, outside=0) > 0.5
        voxel_mm = self.mask.grid.spacing_mm.max()
        distances = signed_distances_mm(points_mm, self.surface, inside, voxel_mm=voxel_mm, tolerance=0.05)
        return distances.astype(np.float32)

    def is_clear_of(self, points_mm: np.ndarray, clearance_mm: float) -> np.ndarray:
        """Return which points lie further than this outside the bone, and beside none of its voxels."""
        is_clear = sample(self.mask, points_mm, outside=0) == 0
        is_clear[is_clear] = self.distances_mm(points_mm[is_clear]) > clearance_mm
        return is_clear


def _bone(labels: sitk.Image, bone: int) -> _Bone | None:
    mask = jaw_mask(labels, bone)
    if mask is None:
        return None
    # A cavity that only one result has in the marrow is no surface of the bone.
    solid = mask.with_array(without_cavities(np.pad(mask.array, 1))[1:-1, 1:-1, 1:-1].copy())
    return _Bone(solid.with_array(solid.array.view(np.uint8)), mask_surface(solid))


def _within(surface: Surface, field: Field, to_field: np.ndarray) -> Surface:
    """Keep the part of a surface that lies well inside a field of view."""
    inside = field.holds(apply(to_field, surface.vertices_mm), EDGE_MARGIN_MM)
    return surface.keeping(surface.triangles[inside[surface.triangles].all(axis=1)])


def change_map(
    labels: tuple[sitk.Image, sitk.Image], fields: tuple[Field, Field], bone: int, second_to_first: np.ndarray
) -> DistanceMap | None:
    """Measure a jaw's two surfaces against each other, in the first scan's space, where both scans hold it.

    The map is the second scan's surface. Where bone has been lost, that surface stays close to what is left
    of the first, so the lost part of the first surface is added, with negative distances.
    """
    before, after = thread_map(lambda image: _bone(image, bone), labels)
    if before is None or after is None:
        return None
    first_to_second = np.linalg.inv(second_to_first)
    later, earlier = side_by_side(
        lambda: _within(_within(after.surface, fields[1], np.eye(4)), fields[0], second_to_first),
        lambda: _within(_within(before.surface, fields[0], np.eye(4)), fields[1], first_to_second),
    )
    if not len(later.triangles):
        return None
    later = later.moved(second_to_first)
    distances_mm, is_lost = side_by_side(
        lambda: before.distances_mm(later.vertices_mm),
        lambda: after.is_clear_of(apply(first_to_second, earlier.vertices_mm), LOST_MM),
    )
    if not is_lost[earlier.triangles].all(axis=1).any():
        return DistanceMap(later, distances_mm, "the first scan")
    lost = earlier.keeping(earlier.triangles[is_lost[earlier.triangles].all(axis=1)])
    both = later.joined(lost)
    lost_mm = -after.distances_mm(apply(first_to_second, lost.vertices_mm))
    return DistanceMap(both, np.concatenate([distances_mm, lost_mm]), "the first scan")


def asymmetry_map(result: Result, scan: sitk.Image | None = None) -> DistanceMap | None:
    """Measure the mandible against its mirror image, where the scan holds both sides. None if it does
    nowhere.

    The mirror is the midsagittal plane, so a mandible that is only displaced shows too. Without that plane it
    is the mandible's own plane of symmetry, and only its shape shows.
    """
    mandible = _bone(result.labels, MANDIBLE)
    if mandible is None:
        return None
    field = Field.of_result(result, scan)
    seen = _within(mandible.surface, field, np.eye(4))
    plane = reference_planes(result.landmarks, result).get("midsagittal")
    against = "the midsagittal plane"
    if plane is None:
        placement = Placement.of(result, MANDIBLE)
        against = "its own plane of symmetry"
        start = Plane(placement.to_scan(SYMMETRY_CENTRE_MM), placement.axes[0])
        plane = plane_of_symmetry(
            mandible.mask, start, lambda points: field.holds(points, 2 * EDGE_MARGIN_MM)
        )
    if plane is None:
        return None
    paired = _within(seen, field, plane.mirror())
    if not len(paired.triangles):
        return None
    distances = mandible.distances_mm(apply(plane.mirror(), paired.vertices_mm))
    return DistanceMap(paired, distances, f"its mirror image in {against}")


def run_asymmetry(result: Result, scan: sitk.Image, progress: ProgressCallback) -> Findings:
    """Run :func:`asymmetry_map` for Slicer."""
    progress("Mirroring the mandible", 0.0)
    if (found := asymmetry_map(result, scan)) is None:
        raise InputError("The scan does not hold both sides of the mandible.")
    return Findings(maps=coloured({ASYMMETRY_MAP: found}))


def shared_limit_mm(maps: Mapping[str, DistanceMap]) -> float:
    """Return the end of one colour scale that suits all the maps."""
    return max((colour_limit_mm(found.distances_mm) for found in maps.values()), default=0.0)


def coloured(
    maps: Mapping[str, DistanceMap], lines: Sequence[str] = (), limit_mm: float | None = None
) -> dict[str, ColouredSurface]:
    """Prepare maps to be shown on one colour scale. Each legend starts with ``lines``."""
    limit_mm = limit_mm or shared_limit_mm(maps)
    surfaces = {}
    for name, found in maps.items():
        scale = f"Red is {limit_mm:g} mm or more outside {found.against}, and blue as far inside."
        surfaces[name] = ColouredSurface(
            vertices_mm=found.surface.vertices_mm,
            triangles=found.surface.triangles,
            distances_mm=found.distances_mm,
            limit_mm=limit_mm,
            colours=distance_colours(np.linspace(-1, 1, 65)),
            legend="\n".join([*lines, scale]),
        )
    return surfaces
