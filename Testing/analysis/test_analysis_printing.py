"""Printable models and the ordinary meshes, on small constructed shapes."""

import json
from dataclasses import replace
from itertools import combinations

import numpy as np
import pytest
from scipy import ndimage
from vtkmodules.util.numpy_support import vtk_to_numpy
from vtkmodules.vtkCommonTransforms import vtkTransform
from vtkmodules.vtkFiltersCore import vtkImplicitPolyDataDistance, vtkPolyDataConnectivityFilter
from vtkmodules.vtkFiltersModeling import vtkCollisionDetectionFilter
from vtkmodules.vtkIOGeometry import vtkSTLReader

from CBCTJawSegLib import InputError, print_models
from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.core.meshes.crossings import crossing_triangles
from CBCTJawSegLib.core.meshes.light_surfaces import ERROR_MM, lightened
from CBCTJawSegLib.core.meshes.surfaces import build_surfaces
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.writing.meshes import poly_data

GRID = Grid.spanning((-24, -10, -10), (24, 10, 10), 0.4)
POINTS = GRID.points_mm()
X, Y, Z = np.moveaxis(POINTS, -1, 0)


def ball(x, radius):
    return np.linalg.norm(POINTS - (x, 0, 0), axis=-1) < radius


def printed(case, mask, folder, grid=GRID, **options):
    labels = Volume(2 * mask.astype(np.uint8), grid).to_image()
    return print_models(replace(case.result, labels=labels), folder, **options)


def read(path):
    """The mesh, its number of shells, and its volume. It must be closed."""
    reader = vtkSTLReader()
    shells = vtkPolyDataConnectivityFilter()
    reader.SetFileName(str(path))
    shells.SetInputConnection(reader.GetOutputPort())
    shells.SetExtractionModeToAllRegions()
    shells.Update()
    mesh = reader.GetOutput()
    triangles = vtk_to_numpy(mesh.GetPolys().GetConnectivityArray()).reshape(-1, 3)
    edges = [tuple(edge) for edge in triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()]
    assert len(set(edges)) == len(edges) and set(edges) == {edge[::-1] for edge in edges}
    volume = np.linalg.det(vtk_to_numpy(mesh.GetPoints().GetData()).astype(float)[triangles]).sum() / 6
    return mesh, shells.GetNumberOfExtractedRegions(), volume


def distances(mesh, points):
    measure = vtkImplicitPolyDataDistance()
    measure.SetInput(mesh)
    return np.array([measure.EvaluateFunction(*point) for point in np.asarray(points, float)])


@pytest.mark.parametrize("handedness", [1, -1])
def test_a_hollow_bone_with_specks_becomes_one_solid_shell_in_its_place(case, tmp_path, handedness):
    grid = Grid(GRID.shape, np.diag([handedness, 1, 1, 1]) @ GRID.index_to_mm)
    printed(case, ball(-10, 8) & ~ball(-10, 6) | ball(10, 1) | ball(20, 2), tmp_path, grid)
    mesh, shells, volume = read(tmp_path / "mandible.stl")
    assert (shells, volume) == (1, pytest.approx(4 / 3 * np.pi * 8**3, rel=0.02))
    radii = np.linalg.norm(vtk_to_numpy(mesh.GetPoints().GetData()) - (-10 * handedness, 0, 0), axis=1)
    assert np.abs(radii - 8).mean() < 0.05
    assert json.loads((tmp_path / "print.json").read_text())["mandible"]["left_out"] == 2
    assert not (tmp_path / "maxilla.stl").exists()


@pytest.mark.parametrize("wall_mm", [1.0, 2.0])
def test_a_thin_slanted_wall_is_thickened_and_a_narrow_gap_is_bridged(case, tmp_path, wall_mm):
    wall = (np.abs(Z - 0.3 * Y - 0.1 * X) < 0.21) & (np.abs(X) < 12) & (np.abs(Y) < 7)
    printed(case, wall | ball(-14, 6) | ball(18, 5), tmp_path, wall_mm=wall_mm)
    mesh, shells, _ = read(tmp_path / "mandible.stl")
    normal = np.array([-0.1, -0.3, 1]) / np.sqrt(1.1)
    middles = np.array([(x, y, 0.3 * y + 0.1 * x) for x in range(-3, 8, 2) for y in range(-3, 4, 2)])
    thickness = 6 - distances(mesh, middles + 3 * normal) - distances(mesh, middles - 3 * normal)
    assert shells == 1
    assert wall_mm <= thickness.min() and thickness.max() < wall_mm + 1.2


def test_parts_that_are_really_apart_are_kept_and_named(case, tmp_path):
    models = printed(case, ball(-14, 9) | ball(16, 7) | ball(2, 3.5), tmp_path, max_triangles=2000)
    assert [read(tmp_path / name)[1] for name in ("mandible.stl", "mandible_fragments.stl")] == [2, 1]
    names = [part.name for part in models.jaws["mandible"].parts]
    assert names == [
        "mandible part 1, right front",
        "mandible part 2, left front",
        "mandible part 3, middle front",
    ]
    assert sum(len(surface.triangles) for surface in models.jaws["mandible"].surfaces.values()) <= 2000

    (tmp_path / "mandible.stl").write_text("drilled")
    assert printed(case, ball(0, 5), tmp_path, overwrite=True).backups == {
        "mandible.stl": "mandible.backup-1.stl"
    }
    assert not (tmp_path / "mandible_fragments.stl").exists()


def test_the_command_crops_the_skull_and_holds_it_straight(saved, tmp_path):
    assert (
        main(["print", str(saved), "-o", str(tmp_path), "--crop", "--frame", "frankfort", "--wall", "1.1"])
        == 0
    )
    skull, _, _ = read(tmp_path / "maxilla_print_frankfort.stl")
    _, shells, _ = read(tmp_path / "mandible_print_frankfort.stl")
    assert shells == 1 and not (tmp_path / "mandible.stl").exists()
    assert skull.GetBounds()[5] == pytest.approx(6, abs=1.5)
    assert b"FRAME=frankfort" in (tmp_path / "maxilla_print_frankfort.stl").read_bytes()[:80]


def test_what_cannot_be_printed_is_refused(case, saved, tmp_path):
    with pytest.raises(InputError, match="no jaw"):
        printed(case, ball(0, 0.5), tmp_path)
    with pytest.raises(InputError, match="least wall is nan"):
        print_models(case.result, tmp_path, wall_mm=float("nan"))
    with pytest.raises(InputError, match="holds a result"):
        print_models(saved, saved, overwrite=True)
    assert not list(tmp_path.iterdir())


def test_a_gentle_slope_loses_its_terraces_and_most_of_its_triangles():
    smooth = build_surfaces(Volume((Z < 0.1 * X + 0.05 * Y).astype(np.uint8), GRID).to_image())[1]
    x, y, z = smooth.vertices_mm.T
    top = (np.abs(x) < 18) & (np.abs(y) < 5) & (z > -5)
    assert np.std((z - 0.1 * x - 0.05 * y)[top]) < 0.025  # Steps of 0.4 mm give 0.115.
    light = lightened({1: smooth})[1]
    assert len(light.triangles) < len(smooth.triangles) / 5
    assert np.abs(distances(poly_data(light), smooth.vertices_mm[::7])).max() <= ERROR_MM + 1e-4


def test_decimating_in_chunks_leaves_no_seam_and_does_not_depend_on_the_threads(monkeypatch):
    smooth = build_surfaces(Volume((ball(-5, 9) | ball(6, 8)).astype(np.uint8), GRID).to_image())
    in_one_piece = lightened(smooth)[1]
    monkeypatch.setattr("CBCTJawSegLib.core.meshes.decimation.CHUNK", len(smooth[1].vertices_mm) // 5)
    alone, shared = (lightened(smooth, threads=count)[1] for count in (1, 4))
    assert np.array_equal(alone.triangles, shared.triangles)
    assert len(shared.triangles) < 1.1 * len(in_one_piece.triangles)
    edges = [tuple(edge) for edge in shared.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2).tolist()]
    assert len(set(edges)) == len(edges) and set(edges) == {edge[::-1] for edge in edges}
    assert np.abs(distances(poly_data(shared), smooth[1].vertices_mm[::7])).max() <= ERROR_MM + 1e-4


@pytest.mark.parametrize("blur", [0, 1.5])
def test_structures_that_touch_everywhere_never_cross(blur):
    noise = ndimage.gaussian_filter(
        np.random.default_rng(0).normal(size=(4, 10, 10, 10)), (0, blur, blur, blur)
    )
    labels = Volume(noise.argmax(axis=0).astype(np.uint8), GRID.crop((slice(0, 10),) * 3)).to_image()
    surfaces = lightened(build_surfaces(labels))
    for one, other in combinations(surfaces.values(), 2):
        collision = vtkCollisionDetectionFilter()
        for index, surface in enumerate((one, other)):
            collision.SetInputData(index, poly_data(surface))
            collision.SetTransform(index, vtkTransform())
        collision.Update()
        assert collision.GetNumberOfContacts() == 0
    shifted = replace(surfaces[1], vertices_mm=surfaces[1].vertices_mm + np.float32(0.2))
    assert len(crossing_triangles(shifted, surfaces[2])) > 10
