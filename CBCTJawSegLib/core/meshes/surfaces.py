"""Closed, smooth surfaces of the structures in a label image.

Every vertex starts on the line from the centre of a voxel of its structure to that of a neighbour outside it,
and smoothing slides it along that line. So a wall of one voxel stays a wall, and two structures that touch
keep to their own ends of the lines that they share.
"""

from dataclasses import dataclass
from functools import partial
from itertools import combinations, product

import numpy as np
import SimpleITK as sitk

from ...geometry import Box, Grid, Volume, apply, bounding_box
from ..filters import SLAB_VOXELS
from ..numerics.labels import label_array, structure_boxes
from ..structures import STRUCTURES, Structures
from ..system.threads import in_chunks, kernel, thread_map, using_threads
from .diffusion import Diffusion
from .mesh import Mesh

BLOCK_MM = 0.4
LARGE_VOXELS = 2**26
"""Labels whose box is larger than this are meshed on blocks of voxels about ``BLOCK_MM`` wide."""
CLEARANCE_VOXELS = 0.06
"""A vertex keeps this far from both voxel centres, or its triangles would have no area."""
CONTACT_GAP_VOXELS = 0.2
"""The gap between two structures that touch. It leaves room to decimate them without crossing."""
RELAXING_VOXELS = 0.35
"""How far a vertex may leave its line where no other structure is near, to smooth out single voxels."""
FLAT = (0.85, 0.96)
"""Terraces are smoothed out where the local mean of the unit normals is at least this long.

Smoothing fades in between the two values. On cusps and rims the mean is shorter, so they stay sharp.
"""

_FULL = 240
"""The occupancy of a block that one structure fills. Most block sizes divide this number exactly."""


@dataclass(frozen=True)
class Surface(Mesh):
    """A watertight mesh. ``triangles`` (m x 3) wind anticlockwise seen from outside.

    ``vertices_mm`` (n x 3) are in LPS millimetres; ``normals`` (n x 3) are unit vectors for shading.
    ``anchors_mm`` (n x 3) are the centres of the voxels that the vertices belong to.
    """

    normals: np.ndarray
    anchors_mm: np.ndarray

    def moved(self, rigid: np.ndarray) -> "Surface":
        mesh = super().moved(rigid)
        normals = self.normals @ rigid[:3, :3].T.astype(np.float32)
        return Surface(mesh.vertices_mm, mesh.triangles, normals, apply(rigid, self.anchors_mm))

    def joined(self, other: "Surface") -> "Surface":
        return Surface(
            np.concatenate([self.vertices_mm, other.vertices_mm]),
            np.concatenate([self.triangles, other.triangles + len(self.vertices_mm)]),
            np.concatenate([self.normals, other.normals]),
            np.concatenate([self.anchors_mm, other.anchors_mm]),
        )

    def keeping(self, triangles: np.ndarray) -> "Surface":
        """Returns a surface of the given triangles, without the vertices that they do not use."""
        used = np.zeros(len(self.vertices_mm), bool)
        used[triangles] = True
        numbers = np.cumsum(used, dtype=np.int32) - 1
        return Surface(self.vertices_mm[used], numbers[triangles], self.normals[used], self.anchors_mm[used])


Surfaces = dict[int, Surface]
"""Surfaces by label value."""


def build_surfaces(
    labels: sitk.Image,
    structures: Structures = STRUCTURES,
    *,
    threads: int | None = None,
    for_shading: bool = False,
) -> Surfaces:
    """One surface for each structure that is present. Where the scan cuts a bone off, a cap closes it.

    ``for_shading`` smooths only the normals, which takes half the time. That is enough for a picture.
    """
    array = label_array(labels, structures)
    box = bounding_box(array)
    if box is None:
        return {}
    cropped = Volume(array, Grid.of(labels)).crop(box)
    share = None
    if cropped.array.size > LARGE_VOXELS:
        cropped, share = _in_blocks(cropped)
    label_map = _padded(cropped)
    with using_threads(threads):
        _clear_crossing_diagonals(label_map.array)
        boxes = structure_boxes(label_map.array, structures)
        meshes = thread_map(
            lambda value: _SlidingMesh(label_map.array, value, boxes[value], share, for_shading), list(boxes)
        )
    for one, other in combinations(meshes, 2):
        _separate(one, other)
    return {value: mesh.surface(label_map.grid) for value, mesh in zip(boxes, meshes, strict=True)}


def mask_surface(mask: Volume) -> Surface:
    """The surface of a boolean volume that is not empty."""
    return build_surfaces(mask.with_array(mask.array.view(np.uint8)).to_image())[1]


def triangle_normals(vertices: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """Outward normals whose length is twice the triangle's area."""
    first, second, third = (vertices.take(corner, axis=0) for corner in triangles.T)
    second -= first
    third -= first
    return np.cross(second, third)


def unit(vectors: np.ndarray) -> np.ndarray:
    """The rows scaled to length 1; rows of length 0 stay as they are."""
    return vectors / np.maximum(np.sqrt(_dot(vectors, vectors)), 1e-20)[:, None]


def _dot(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    return np.einsum("ij,ij->i", first, second)


def _padded(volume: Volume) -> Volume:
    grid = volume.grid.crop(tuple(slice(-1, n + 1) for n in volume.grid.shape))
    return Volume(np.pad(volume.array.astype(np.uint8, copy=False), 1), grid)


def _in_blocks(labels: Volume) -> tuple[Volume, np.ndarray]:
    """Downsamples the labels to blocks. Also returns how full each block is, with an empty border."""
    block = np.round(BLOCK_MM / labels.grid.spacing_mm).clip(1, 6).astype(int)
    grid = labels.grid.scaled(block)
    label_map, most, bone = (np.zeros(np.add(grid.shape, 2), np.uint8) for _ in range(3))
    for value, box in structure_boxes(labels.array, range(256)).items():
        first = np.array([side.start for side in box]) // block
        part = labels.array[tuple(map(slice, first * block, (side.stop for side in box)))]
        share = _occupancy(part, value, block)
        here = tuple(map(slice, first, first + share.shape))
        label_map[here][(share >= _FULL // 2) & (share > most[here])] = value
        np.maximum(most[here], share, out=most[here])
        bone[here] += np.minimum(share, _FULL - bone[here])
    return Volume(label_map[1:-1, 1:-1, 1:-1], grid), bone


def _occupancy(array: np.ndarray, value: int, block: np.ndarray) -> np.ndarray:
    """Returns how much of each block holds ``value``, from 0 to ``_FULL``, with an empty border."""
    counts = np.zeros(-(-np.array(array.shape) // block) + 2, np.uint8)

    def count(start: int, stop: int) -> None:
        part = (array[start * block[0] : stop * block[0]] == value).view(np.uint8)
        for axis, size in enumerate(block):
            along = np.moveaxis(part, axis, 0)
            part = along[::size].copy("K")
            for offset in range(1, size):
                part[: len(along[offset::size])] += along[offset::size]
            part = np.moveaxis(part, 0, axis)
        counts[1 + start : 1 + stop, 1:-1, 1:-1] = part

    in_chunks(count, len(counts) - 2, 8)
    voxels = int(block.prod())
    share = np.round(np.arange(voxels + 1) * _FULL / voxels).astype(np.uint8)[counts]
    # A wall thinner than a block fills no block by half, and would vanish. So a partly filled block that has
    # no well-filled neighbour is taken for a wall, and is raised to over half.
    filled = share > 0.85 * _FULL
    by_face = filled.copy()
    by_corner = filled.copy()
    for axis, shift in product(range(3), (-1, 1)):
        by_face |= np.roll(filled, shift, axis)
        by_corner |= np.roll(by_corner, shift, axis)
    wall = (share > 0) & ~by_corner | (share >= _FULL / 2 / block.max()) & ~by_face
    share[wall] = np.maximum(share[wall], int(0.55 * _FULL))
    return share


def _clear_crossing_diagonals(label_map: np.ndarray) -> None:
    """Clears a voxel, in place, wherever two structures hold crossing diagonals of a cube of voxels.

    Otherwise their surfaces would pass through each other there. The structure with the lower value loses the
    voxel, so bone gives way to tooth.
    """
    flat = label_map.ravel()
    strides = label_map.strides

    def rising(step: int, start: int, stop: int) -> np.ndarray:
        return start + np.flatnonzero(
            (flat[start + step : stop + step] > flat[start:stop]) & (flat[start:stop] > 0)
        )

    for axis, step in enumerate(strides):
        here = np.concatenate(in_chunks(partial(rising, step), len(flat) - step, SLAB_VOXELS))
        for first, second in product((-1, 0, 1), repeat=2):
            aside = here + first * strides[axis - 1] + second * strides[axis - 2]
            flat[here[(flat[aside] == flat[here + step]) & (flat[aside + step] == flat[here])]] = 0


class _SlidingMesh:
    """One structure's surface in array indices, whose vertices slide along lines between voxel centres.

    Vertex n lies at ``inside[n] + along[n] outward[n]``.
    """

    def __init__(
        self, label_map: np.ndarray, value: int, box: Box, share: np.ndarray | None, for_shading: bool
    ) -> None:
        box = tuple(slice(axis.start - 1, axis.stop + 1) for axis in box)
        middles, self.triangles = _contour(label_map[box] == value)
        middles += np.array([axis.start for axis in box], np.float32)
        strides = np.array(label_map.strides)
        self.outward = np.ceil(middles) - np.floor(middles)
        low = middles.astype(np.int64) @ strides
        axes = (self.outward @ np.arange(3, dtype=np.float32)).astype(np.int8)
        high = low + strides[axes]
        rising = label_map.ravel()[low] == value
        self.outward *= np.where(rising, np.float32(1), np.float32(-1))[:, None]
        self.inside = middles - self.outward / 2
        inner = np.where(rising, low, high)
        outer = np.where(rising, high, low)
        self.touching = np.flatnonzero(label_map.ravel()[outer])
        self.contacts = low[self.touching] * 3 + axes[self.touching]
        self.along = np.full(len(middles), 0.5, np.float32)
        if share is not None:
            near, far = (share.ravel()[end].astype(np.float32) for end in (inner, outer))
            self.along = np.where(far < _FULL / 2, (near - _FULL / 2) / np.maximum(near - far, 1), self.along)
        diffusion = Diffusion(self.triangles, len(self.along))
        self.normals, flatness = _smooth_normals(self.points(), self.triangles, diffusion)
        if not for_shading:
            self._smooth(diffusion, flatness)

    def points(self) -> np.ndarray:
        return self.inside + self.along[:, None] * self.outward

    def surface(self, grid: Grid) -> Surface:
        mirrored = np.linalg.det(grid.index_to_mm) < 0
        return Surface(
            apply(grid.index_to_mm, self.points()),
            np.ascontiguousarray(self.triangles[:, ::-1] if mirrored else self.triangles),
            unit(self.normals @ grid.mm_to_index[:3, :3].astype(np.float32)),
            apply(grid.index_to_mm, self.inside),
        )

    def _smooth(self, diffusion: Diffusion, flatness: np.ndarray) -> None:
        """Removes the terraces, and then the steps of single voxels.

        Averaging each vertex with its neighbours also shrinks whatever is curved or thin. To undo that, each
        vertex's displacement along its normal is averaged in the same way. The steps cancel in that average
        and only the shrinkage remains, which is then added back.
        """
        points = self.points()
        facing = _dot(self.normals, self.outward).clip(0, None)
        # Sliding along a line that lies nearly in the surface hardly moves the surface, so the gain is
        # limited.
        leverage = 1.02 * facing / (facing**2 + 0.02)
        loss = _dot(diffusion.far(points) - points, self.normals)
        shrinkage = diffusion.far(flatness * loss) / np.maximum(diffusion.far(flatness), 0.05)
        self.along += flatness * leverage * (loss - shrinkage)
        self.along = self.along.clip(CLEARANCE_VOXELS, 1 - CLEARANCE_VOXELS)

        points = self.points()
        shift = diffusion.near(points) - points
        shift -= diffusion.near(_dot(shift, self.normals))[:, None] * self.normals
        held = np.zeros(len(shift), np.float32)
        held[self.touching] = 1
        held = np.maximum(held, 4 * diffusion.near(held)).clip(0, 1)
        self.along += held * leverage * _dot(shift, self.normals)
        self.along = self.along.clip(CLEARANCE_VOXELS, 1 - CLEARANCE_VOXELS)
        length = np.maximum(np.sqrt(_dot(shift, shift)), RELAXING_VOXELS)
        self.inside += shift * ((1 - held) * RELAXING_VOXELS / length)[:, None]


def _smooth_normals(
    points: np.ndarray, triangles: np.ndarray, diffusion: Diffusion
) -> tuple[np.ndarray, np.ndarray]:
    """Returns each vertex's unit normal, and how flat the surface is around it, from 0 to 1."""
    # Short steps keep the normals on the right side, even around a strut that is one voxel thick.
    normals = unit(diffusion.stepped(_vertex_normals(points, triangles), [1, 1, 1]))
    broad = diffusion.far(normals)
    flatness = ((np.sqrt(_dot(broad, broad)) - FLAT[0]) / (FLAT[1] - FLAT[0])).clip(0, 1)
    return unit(normals + flatness[:, None] * (broad - normals)), flatness


@kernel
def _vertex_normals(points: np.ndarray, triangles: np.ndarray) -> np.ndarray:
    """The sum of :func:`triangle_normals` around each vertex."""
    normals = np.zeros_like(points)
    for number in range(len(triangles)):
        a = triangles[number, 0]
        b = triangles[number, 1]
        c = triangles[number, 2]
        for axis, u, v in ((0, 1, 2), (1, 2, 0), (2, 0, 1)):
            part = (points[b, u] - points[a, u]) * (points[c, v] - points[a, v])
            part -= (points[b, v] - points[a, v]) * (points[c, u] - points[a, u])
            for corner in (a, b, c):
                normals[corner, axis] += part
    return normals


def _separate(one: _SlidingMesh, other: _SlidingMesh) -> None:
    """Where both surfaces have a vertex on the same line, sets the two a small gap apart."""
    _, first, second = np.intersect1d(one.contacts, other.contacts, assume_unique=True, return_indices=True)
    first = one.touching[first]
    second = other.touching[second]
    least = CLEARANCE_VOXELS + CONTACT_GAP_VOXELS / 2
    border = ((one.along[first] + 1 - other.along[second]) / 2).clip(least, 1 - least)
    one.along[first] = border - CONTACT_GAP_VOXELS / 2
    other.along[second] = 1 - border - CONTACT_GAP_VOXELS / 2


def _contour(mask: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Marching cubes: vertices as array indices halfway between voxels, and triangles that face outward."""
    from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
    from vtkmodules.vtkCommonDataModel import vtkImageData
    from vtkmodules.vtkFiltersCore import vtkFlyingEdges3D

    # VTK joins low-valued voxels that share only an edge. So bone is given the low value, which keeps a
    # slanted wall of one voxel in one piece.
    emptiness = np.logical_not(mask).view(np.uint8)
    image = vtkImageData()
    image.SetDimensions(emptiness.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(emptiness.ravel()))
    contour = vtkFlyingEdges3D()
    contour.SetInputData(image)
    contour.SetValue(0, 0.5)
    contour.ComputeNormalsOff()
    contour.ComputeScalarsOff()
    contour.Update()
    mesh = contour.GetOutput()
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return vtk_to_numpy(mesh.GetPoints().GetData())[:, ::-1].copy(), triangles.astype(np.int32)
