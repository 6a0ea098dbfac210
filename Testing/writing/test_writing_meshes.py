"""Meshes, read back with VTK's readers and measured with its filters."""

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance
from vtkmodules.vtkIOGeometry import vtkGLTFReader, vtkOBJReader, vtkSTLReader
from writing_samples import MIRRORED, OBLIQUE, centre_mm, image_of, jaws

from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.meshes import surfaces
from CBCTJawSegLib.core.meshes.surfaces import build_surfaces
from CBCTJawSegLib.core.structures import STRUCTURES
from CBCTJawSegLib.writing.meshes import write_meshes, write_surface


def read(path):
    reader = {".stl": vtkSTLReader, ".obj": vtkOBJReader}.get(path.suffix, vtkGLTFReader)()
    reader.SetFileName(str(path))
    reader.Update()
    data = reader.GetOutput()
    while data.IsA("vtkMultiBlockDataSet"):
        data = data.GetBlock(0)
    return data


def arrays(mesh):
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    return vtk_to_numpy(mesh.GetPoints().GetData()).astype(float), triangles


def volume_and_centre(vertices, triangles):
    """By the divergence theorem; the volume is negative if the triangles face inward."""
    corners = vertices.astype(float)[triangles]
    cones = np.linalg.det(corners) / 6
    return cones.sum(), cones @ corners.sum(axis=1) / 4 / cones.sum()


def is_watertight(triangles):
    """Each edge is walked once in each direction."""
    edges = [tuple(edge) for edge in triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()]
    return len(set(edges)) == len(edges) and set(edges) == {edge[::-1] for edge in edges}


def slanted_wall(size, normal):
    """The thinnest closed wall with this normal: one voxel in each column."""
    z, y, x = np.indices((size,) * 3) - size // 2
    return (np.round(z + normal[0] * x + normal[1] * y) == 0) & (np.maximum(abs(x), abs(y)) < size // 4)


@pytest.mark.parametrize("seed", range(8))
def test_any_labels_on_any_grid_give_closed_outward_meshes(tmp_path, seed):
    rng = np.random.default_rng(seed)
    noise = ndimage.gaussian_filter(rng.normal(size=rng.integers(8, 20, 3)), seed % 4 * 0.5)
    labels = image_of((noise > 0).astype(np.uint8), rng.uniform(0.15, 4, 3), (OBLIQUE, MIRRORED)[seed // 4])
    (path,) = write_meshes(labels, tmp_path)
    vertices, triangles = arrays(read(path))
    assert is_watertight(triangles)
    assert len(triangles) == (path.stat().st_size - 84) / 50
    expected = np.count_nonzero(noise > 0) * np.prod(labels.GetSpacing())
    assert volume_and_centre(vertices, triangles)[0] == pytest.approx(expected, rel=0.15)


@pytest.mark.parametrize("direction", [OBLIQUE, MIRRORED], ids=["right-handed", "left-handed"])
@pytest.mark.parametrize("suffix", [".stl", ".obj", ".glb"])
def test_each_format_holds_the_bone_in_its_place_and_size(tmp_path, suffix, direction):
    _, labels = jaws(direction=direction)
    path = tmp_path / f"mandible{suffix}"
    write_surface(build_surfaces(labels)[2], STRUCTURES[2], path)
    vertices, triangles = arrays(read(path))
    if suffix.startswith(".gl"):
        left, up, forward = 1000 * vertices.T
        vertices = np.column_stack([left, -forward, up])
        assert b'"coordinateSystem": "LPS", "units": "mm"' in path.read_bytes()
    else:
        assert b"UNITS=mm" in path.read_bytes()[:80]
        assert b"SPACE=LPS" in path.read_bytes()[:80]
    volume, centre = volume_and_centre(vertices, triangles)
    voxels = np.count_nonzero(sitk.GetArrayViewFromImage(labels) == 2)
    assert is_watertight(triangles)
    assert volume == pytest.approx(voxels * np.prod(labels.GetSpacing()), rel=0.03)
    assert centre == pytest.approx(centre_mm(labels, 2), abs=0.2)


def test_stl_facet_normals_point_away_from_a_left_handed_ball(tmp_path):
    ball = np.linalg.norm(np.indices((15, 15, 15)) - 7, axis=0) < 6
    labels = image_of(ball.astype(np.uint8), direction=MIRRORED)
    (path,) = write_meshes(labels, tmp_path)
    facets = np.frombuffer(path.read_bytes(), [("rows", "<f4", (4, 3)), ("", "<u2")], offset=84)["rows"]
    outward = facets[:, 1:].mean(axis=1) - centre_mm(labels, 1)
    assert (np.sum(facets[:, 0] * outward, axis=1) / np.linalg.norm(outward, axis=1)).min() > 0.9


def test_smoothing_removes_the_voxel_steps():
    ball = np.linalg.norm(np.indices((41, 41, 41)) - 20, axis=0) < 17.3
    labels = image_of(ball.astype(np.uint8))
    surface = build_surfaces(labels)[1]
    corners = surface.vertices_mm[surface.triangles]
    area = np.linalg.norm(np.cross(*(corners[:, 1:] - corners[:, :1]).transpose(1, 0, 2)), axis=1).sum() / 2
    assert area == pytest.approx(4 * np.pi * 17.3**2, rel=0.015)  # Plain marching cubes gives 9% more.


@pytest.mark.parametrize("normal", [(0, 0), (1, 0), (0.3, 0.6)])
def test_a_wall_of_one_voxel_stays_whole(tmp_path, normal):
    wall = slanted_wall(48, normal)
    labels = image_of(wall.astype(np.uint8), origin=(0, 0, 0))
    mesh = read(*write_meshes(labels, tmp_path))
    vertices, triangles = arrays(mesh)
    assert len(vertices) - len(triangles) / 2 == 2  # Euler: one piece without holes.
    assert volume_and_centre(vertices, triangles)[0] == pytest.approx(wall.sum(), rel=0.1)
    distance = vtkImplicitPolyDataDistance()
    distance.SetInput(mesh)
    centres = np.argwhere(wall)[:, ::-1].astype(float)
    outside = np.array([distance.EvaluateFunction(*centre) for centre in centres])
    assert outside[np.abs(centres[:, :2] - 24).max(axis=1) < 10].max() < 0
    assert outside.max() < 0.25  # The sharp rim is rounded.


def test_a_strut_and_a_speck_do_not_collapse():
    array = np.zeros((30, 9, 9), np.uint8)
    array[2:28, 2, 2] = 1
    array[5, 6, 6] = 2
    strut, speck = build_surfaces(image_of(array)).values()
    assert volume_and_centre(strut.vertices_mm, strut.triangles)[0] > 0.45 * 25
    assert volume_and_centre(speck.vertices_mm, speck.triangles)[0] > 0.15


def test_a_bone_that_fills_the_scan_is_capped_at_its_edge():
    surface = build_surfaces(image_of(np.ones((20, 22, 24), np.uint8), origin=(0, 0, 0)))[1]
    assert is_watertight(surface.triangles)
    assert volume_and_centre(surface.vertices_mm, surface.triangles)[0] == pytest.approx(10560, rel=0.01)


def test_a_large_fine_scan_is_meshed_on_blocks_that_keep_place_volume_and_thin_walls(monkeypatch):
    array = slanted_wall(96, (0.3, 0.6)).astype(np.uint8)
    array[np.linalg.norm(np.indices(array.shape).T - (83, 20, 22), axis=-1).T < 11.5] = 2
    labels = image_of(array, (0.2, 0.2, 0.2), MIRRORED)
    fine = build_surfaces(labels)
    monkeypatch.setattr(surfaces, "LARGE_VOXELS", 0)
    wall, ball = build_surfaces(labels).values()
    assert len(ball.triangles) < len(fine[2].triangles) / 3
    assert is_watertight(ball.triangles)
    volume, centre = volume_and_centre(ball.vertices_mm, ball.triangles)
    assert volume == pytest.approx(np.count_nonzero(array == 2) * 0.2**3, rel=0.03)
    assert centre == pytest.approx(centre_mm(labels, 2), abs=0.03)
    assert len(wall.vertices_mm) - len(wall.triangles) / 2 == 2


def test_only_structures_that_are_present_get_files(tmp_path):
    _, labels = jaws(teeth=True)
    written = write_meshes(labels * (labels % 2 == 0), tmp_path, ["STL", "gltf"])
    assert sorted(tmp_path.iterdir()) == sorted(written)
    assert {p.name for p in written} == {"mandible.stl", "mandible.glb", "lower_teeth.stl", "lower_teeth.glb"}


def test_foreign_label_values_and_formats_are_refused(tmp_path):
    _, labels = jaws()
    with pytest.raises(InputError, match="from 0 to 4"):
        write_meshes(labels * 9, tmp_path)
    with pytest.raises(InputError, match="'ply'"):
        write_meshes(labels, tmp_path, ["ply"])
    assert not list(tmp_path.iterdir())
