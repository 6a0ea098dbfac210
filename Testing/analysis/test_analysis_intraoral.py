"""Intraoral scans of a made-up mouth: placing them, refusing wrong ones, and printing their crowns."""

import re

import made_up_mouth as known
import numpy as np
import pytest
import SimpleITK as sitk
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from CBCTJawSegLib import (
    InputError,
    export_result,
    place_intraoral,
    print_models,
    save_intraoral,
    save_result,
)
from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.core.meshes.crossings import crossing_triangles
from CBCTJawSegLib.core.meshes.mesh import Mesh
from CBCTJawSegLib.geometry import about, apply
from CBCTJawSegLib.reading.meshes import read_mesh
from CBCTJawSegLib.writing.meshes import write_stl

MIRROR = np.diag([-1.0, 1, 1, 1])
CUSPS_MM = np.array([known.balls_of(number)[1][0] for number in (47, 41, 37)])


def pose_of(seed):
    rng = np.random.default_rng(seed)
    return about(np.zeros(3), Rotation.random(rng=rng).as_matrix(), rng.uniform(-200, 200, 3))


def place(**meshes):
    return place_intraoral(known.mouth().result, known.mouth().scan, **meshes)


def error_mm(arch, pose, points_mm=CUSPS_MM):
    return np.linalg.norm(apply(arch.to_mesh - pose, points_mm), axis=1).max()


def part_of(mesh, is_kept):
    return Mesh(mesh.vertices_mm, mesh.triangles[is_kept(*mesh.vertices_mm.T)[mesh.triangles].all(axis=1)])


def write_text_mesh(mesh, path):
    points = [f"{x} {y} {z}" for x, y, z in mesh.vertices_mm]
    if path.suffix == ".stl":
        facets = ("".join(f"vertex {points[n]}\n" for n in triangle) for triangle in mesh.triangles)
        lines = [
            "solid",
            *(f"facet normal 0 0 0\nouter loop\n{one}endloop\nendfacet" for one in facets),
            "endsolid",
        ]
    elif path.suffix.lower() == ".obj":
        lines = [f"v {point}" for point in points] + [f"f {a} {b} {c}" for a, b, c in mesh.triangles + 1]
    else:
        lines = ["ply", "format ascii 1.0", f"element vertex {len(points)}"]
        lines += [f"property float {axis}" for axis in "xyz"] + [f"element face {len(mesh.triangles)}"]
        lines += ["property list uchar int vertex_indices", "end_header", *points]
        lines += [f"3 {a} {b} {c}" for a, b, c in mesh.triangles]
    path.write_text("\n".join(lines) + "\n")


@pytest.mark.parametrize("seed", range(3))
def test_an_arch_is_placed_from_any_pose_whichever_way_its_triangles_are_wound(seed):
    mesh = known.intraoral_scan("lower").moved(pose_of(seed))
    arch = place(lower=Mesh(mesh.vertices_mm, mesh.triangles[:, :: (-1) ** seed])).arches["lower"]
    assert error_mm(arch, pose_of(seed)) < 0.1
    assert len(arch.teeth) == 12 and all(tooth.fits for tooth in arch.teeth.values()) and not arch.doubt


def test_a_part_of_an_arch_is_placed_on_its_own_teeth():
    left = part_of(known.intraoral_scan("lower"), lambda x, y, z: x > 9)
    arch = place(lower=left.moved(pose_of(4))).arches["lower"]
    assert error_mm(arch, pose_of(4), CUSPS_MM[2:]) < 0.1 and min(arch.teeth) > 31 and max(arch.teeth) == 37


def test_a_crown_that_was_restored_meanwhile_is_named_and_does_not_pull_the_arch():
    mesh = known.intraoral_scan("lower")
    centre_mm = known.balls_of(36)[0][0]
    is_crown = np.linalg.norm(mesh.vertices_mm - centre_mm, axis=1, keepdims=True) < 6
    arch = place(lower=Mesh(mesh.vertices_mm + is_crown * (0, 0, 0.9), mesh.triangles)).arches["lower"]
    assert error_mm(arch, np.eye(4)) < 0.1
    assert [number for number, tooth in arch.teeth.items() if "differs" in tooth.remark] == [36]


@pytest.mark.parametrize(
    ("jaw", "person", "change", "cause"),
    [
        ("lower", 1, np.eye(4), "another patient's"),
        ("upper", 0, np.eye(4), "wrong jaw"),
        ("lower", 0, MIRROR, "mirrored"),
        ("lower", 0, np.diag([1 / 25.4] * 3 + [1]), "inches"),
        ("lower", 0, np.diag([0.001] * 3 + [1]), "in metres"),
    ],
)
def test_a_wrong_mesh_is_refused_by_name(jaw, person, change, cause):
    with pytest.raises(InputError, match=cause):
        place(lower=known.intraoral_scan(jaw, person).moved(pose_of(5) @ change))


def test_pairs_of_points_place_two_teeth_with_a_doubt_but_never_a_mirrored_arch(tmp_path):
    mesh = known.intraoral_scan("lower")
    middles_mm = np.array([known.balls_of(number)[0][0] for number in (36, 37)])
    two = part_of(mesh, lambda x, y, z: (x > 0) & (y > middles_mm[0, 1] - 4.5)).moved(pose_of(6))
    with pytest.raises(InputError, match="three pairs of points"):
        place(lower=two)
    in_scan_mm = np.array([*middles_mm, middles_mm[0] + (4, 0, -4)])
    pairs = np.stack([apply(pose_of(6), in_scan_mm + 0.6), in_scan_mm], axis=1)
    placed = place(lower=two, pairs={"lower": pairs})
    arch = placed.arches["lower"]
    save_intraoral(placed, tmp_path / "placed")
    printed = print_models(placed.result, tmp_path / "print", intraoral=tmp_path / "placed")
    assert arch.doubt in " ".join(printed.summary())
    assert error_mm(arch, pose_of(6), middles_mm) < 0.1 and "too few crowns" in arch.doubt
    with pytest.raises(InputError, match="mirrored"):
        place(
            lower=mesh.moved(MIRROR), pairs={"lower": np.stack([apply(MIRROR, CUSPS_MM), CUSPS_MM], axis=1)}
        )
    with pytest.raises(InputError, match="same order"):
        place(lower=mesh, pairs={"lower": np.stack([CUSPS_MM[[1, 0, 2]] * 1.3, CUSPS_MM], axis=1)})


@pytest.mark.parametrize("name", ["Zoë's scan.STL", "scan.ply", "scan.obj"])
def test_each_format_is_read_and_a_damaged_file_is_refused_without_its_name(name, tmp_path, capfd):
    mesh = part_of(known.intraoral_scan("lower"), lambda x, y, z: x > 25)
    path = tmp_path / name
    write_stl(mesh, "test", path) if name.endswith("STL") else write_text_mesh(mesh, path)
    read = read_mesh(path)
    assert read.vertices_mm[read.triangles] == pytest.approx(mesh.vertices_mm[mesh.triangles], abs=1e-4)
    whole = path.read_bytes()
    for content in (whole[: len(whole) // 20], b"This is no mesh.\n" * 10):
        path.write_bytes(content)
        with pytest.raises(InputError, match=r"damaged|no triangles") as refusal:
            read_mesh(path)
        assert "scan" not in str(refusal.value) + capfd.readouterr().err


@pytest.mark.parametrize("suffix", [".stl", ".ply", ".obj"])
def test_a_text_mesh_is_read_however_it_was_saved(suffix, tmp_path):
    mesh = Mesh(np.array([[0.5, -1.25, 2], [3.5, 4, -5.75], [6, 7.5, 8.125]]), np.array([[0, 1, 2]]))
    path = tmp_path / f"mesh{suffix}"
    write_text_mesh(mesh, path)
    text = path.read_text()
    commas = re.sub(r"(?<!ascii \d)\.", ",", text)
    for variant in (text, text.upper(), "\ufeff" + text, commas, text.replace("\n", "\r\n")):
        path.write_bytes(variant.encode())
        read = read_mesh(path)
        assert np.array_equal(read.vertices_mm[read.triangles[0]], mesh.vertices_mm)
    for separator in (",", ", "):
        path.write_text(text.replace("3.5 4.0 ", f"3.5{separator}4.0{separator}"))
        with pytest.raises(InputError, match="commas between"):
            read_mesh(path)


def test_the_commands_write_itk_transforms_and_print_one_closed_shell_with_the_scanned_crowns(tmp_path):
    mouth = known.mouth(1, 0.5)
    to_model = np.linalg.inv(known.motion_of(1))
    result, scan, placed = (str(tmp_path / name) for name in ("result", "scan.nrrd", "placed"))
    save_result(mouth.result, result, scan=mouth.scan)
    sitk.WriteImage(mouth.scan, scan)
    for seed, jaw in enumerate(("upper", "lower")):
        write_stl(known.intraoral_scan(jaw).moved(pose_of(seed)), jaw, tmp_path / "mesh.stl")
        assert (
            main(["intraoral", result, "--scan", scan, f"--{jaw}", str(tmp_path / "mesh.stl"), "-o", placed])
            == 0
        )
        transform = sitk.ReadTransform(f"{placed}/{jaw}.tfm")
        for point_mm in apply(known.motion_of(1), CUSPS_MM):
            in_mesh_mm = apply(pose_of(seed) @ to_model, point_mm)
            assert transform.TransformPoint(point_mm.tolist()) == pytest.approx(in_mesh_mm, abs=0.1)

    def misses_mm(intraoral):
        jaw = print_models(result, tmp_path / "print", intraoral=intraoral, overwrite=True).jaws["mandible"]
        (surface,) = jaw.surfaces.values()
        edges = np.sort(surface.triangles[:, [0, 1, 1, 2, 2, 0]].reshape(-1, 2), axis=1)
        assert len(jaw.parts) == 1 and set(np.unique(edges, axis=0, return_counts=True)[1]) == {2}
        assert not len(crossing_triangles(surface, surface))
        points_mm = apply(to_model, surface.vertices_mm)
        crown_mm = points_mm[
            (np.linalg.norm(points_mm - known.balls_of(36)[0][0], axis=1) < 6) & (points_mm[:, 2] > -5)
        ]
        away_mm = np.min(
            [np.linalg.norm(crown_mm - centre, axis=1) - radius for centre, radius in known.balls_of(36)],
            axis=0,
        )
        return np.abs(away_mm).mean()

    assert misses_mm(placed) < min(0.04, 0.7 * misses_mm(None))
    with pytest.raises(InputError, match="does not lie on these teeth"):
        print_models(known.mouth().result, tmp_path / "other", intraoral=placed)


def test_an_export_with_the_head_straight_moves_the_scan_and_its_transform_alike(tmp_path):
    mouth = known.mouth(1, 0.5)
    mesh = known.intraoral_scan("lower").moved(pose_of(7))
    arches = place_intraoral(mouth.result, mouth.scan, lower=mesh).arches
    export_result(mouth.result, tmp_path, "stl", arches=arches, frame="occlusal", scan=mouth.scan)
    straight = read_mesh(tmp_path / "lower_placed_occlusal.stl")
    transform = sitk.ReadTransform(tmp_path / "lower_occlusal.tfm")
    first_mm = straight.vertices_mm[straight.triangles[0, 0]]
    assert transform.TransformPoint(first_mm.tolist()) == pytest.approx(
        mesh.vertices_mm[mesh.triangles[0, 0]], abs=0.01
    )
    to_mandible_mm = KDTree(read_mesh(tmp_path / "mandible_occlusal.stl").vertices_mm).query(
        straight.vertices_mm[::50]
    )[0]
    assert np.mean(to_mandible_mm < 0.6) > 0.3
