"""Grey-value normalisation and the pieces of the registration."""

from functools import cache

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CBCTJawSegLib.core.bone_level import with_bone_at
from CBCTJawSegLib.core.filters import dilate
from CBCTJawSegLib.core.intensity import METAL, from_bytes, normalise
from CBCTJawSegLib.core.numerics.radial_basis import RadialBasis
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from CBCTJawSegLib.model.demo import demo_scan
from CBCTJawSegLib.model.generate import generated_atlas
from CBCTJawSegLib.model.head_model import MODEL_FILE, head_model
from CBCTJawSegLib.paper.elastix import elastix_transform
from CBCTJawSegLib.registration.deformable import fit_deformation
from CBCTJawSegLib.registration.linear import fit_landmarks
from CBCTJawSegLib.registration.matching import Anchors, Target, blurred, boneness
from CBCTJawSegLib.registration.pinning import SLACK_MM, misses_mm, pin
from CBCTJawSegLib.registration.templates import templates


@cache
def coarse_demo():
    return demo_scan(voxel_mm=1.5)


def random_warp(grid, seed, width_mm=30.0, size_mm=2.0):
    basis = RadialBasis(grid, width_mm, size_mm)
    return Warp(
        np.eye(4), Volume(basis.field(np.random.default_rng(seed).normal(size=basis.shape), grid), grid)
    )


def random_pose(seed):
    return about((0, 0, 0), Rotation.random(random_state=seed).as_matrix() * 1.05, (30, -200, 900))


def model_points():
    return np.array(list(head_model().landmarks_mm.values()))


@pytest.mark.parametrize("seed", range(5))
def test_a_warp_and_its_inverse_cancel(seed):
    warp = Warp(random_pose(seed), random_warp(templates()["lower"].field_grid, seed, 20.0, 3.0).field)
    points = np.random.default_rng(seed).uniform(-40, 40, (500, 3))
    assert np.abs(warp.to_model(warp.to_scan(points)) - points).max() < 0.15


@pytest.mark.parametrize("seed", range(5))
def test_the_landmark_fit_drops_an_outlier_unless_the_user_placed_it(seed):
    points = model_points()
    seen = apply(random_pose(seed), points)
    truth = seen[6].copy()
    seen[6] = seen[6] + 25
    assert np.linalg.norm(apply(fit_landmarks(points, seen), points[6]) - truth) < 1
    assert (
        np.linalg.norm(apply(fit_landmarks(points, seen, trusted=np.ones(15, bool)), points[6]) - truth) > 5
    )


@pytest.mark.parametrize("seed", range(5))
def test_flat_or_mirrored_landmarks_never_give_a_squashed_or_mirrored_fit(seed):
    crowns = model_points()[[7, 8, 11, 12, 13, 14]]
    noisy = apply(random_pose(seed), crowns) + np.random.default_rng(seed).normal(0, 1.5, crowns.shape)
    assert np.linalg.svd(fit_landmarks(crowns, noisy)[:3, :3])[1] == pytest.approx([1.05] * 3, abs=0.12)
    assert np.linalg.det(fit_landmarks(model_points(), model_points() * (-1, 1, 1))) > 0


def test_pinning_reaches_the_landmark_and_leaves_the_far_side_alone():
    warp = Warp.linear(random_pose(0), templates()["lower"].field_grid)
    points = np.float32([[-24, 3, 0], [44, 47, -12]])
    anchors = Anchors(points[:1], warp.to_scan(points[:1]) + 4)
    pinned = pin(warp, anchors)
    assert misses_mm(pinned, anchors)[0] < SLACK_MM + 1
    assert np.array_equal(pinned.to_scan(points[1]), warp.to_scan(points[1]))


def drawn_skull():
    grey = generated_atlas(0).layers["upper"].grey
    feature = blurred(grey.with_array(boneness(from_bytes(grey.array))), 2.0)
    return Resampler(templates()["upper"].field_grid).values(feature)


@pytest.mark.parametrize("how", ["elastix", "radial basis functions"])
def test_a_known_deformation_is_recovered_and_no_file_is_written(how, tmp_path, monkeypatch, capfd):
    monkeypatch.chdir(tmp_path)
    template = templates()["upper"]
    truth = random_warp(template.field_grid, 1, 50.0)
    start = Warp.linear(np.eye(4), template.field_grid)
    skull = drawn_skull()
    feature = Resampler(template.field_grid, truth.to_model).values(skull)
    target = Target(feature, feature.with_array(np.ones_like(feature.array)))
    if how == "elastix":
        found = elastix_transform(skull, feature, template.distance_mm.array < 6)
    else:
        found = fit_deformation(template.samples[2.0], target, start, displacements_mm={30.0: 2.0}).to_scan
    points = template.samples[2.0].points_mm
    before, after = (
        np.linalg.norm(move(points) - truth.to_scan(points), axis=1).mean() for move in (start.to_scan, found)
    )
    assert after < 0.6 * before
    assert not list(tmp_path.iterdir()) and capfd.readouterr().out == ""


@pytest.mark.parametrize("slab_mm, contrast", [(3, 1), (9, 1), (9, 0), (40, 0)])
def test_elastix_leaves_a_thin_or_blank_field_about_where_it_is(slab_mm, contrast):
    skull = drawn_skull()
    slab = np.abs(skull.grid.points_mm()[..., 2] - 20) < slab_mm / 2
    found = elastix_transform(skull, skull.with_array(contrast * skull.array), slab)
    points = skull.grid.points_mm()[slab]
    assert found is None or np.linalg.norm(found(points) - points, axis=-1).max() < 5


@pytest.mark.parametrize(
    ("gain", "offset", "padding"), [(0.05, 80, 0), (3, 9000, -32000), (1e-4, 0, 5), (1, 0, -1000)]
)
def test_normalising_is_blind_to_the_grey_scale_and_the_padding(gain, offset, padding):
    demo = coarse_demo()
    scan = Volume.of(demo.image)
    labels = Volume.of(demo.labels).array
    inside = scan.array != -3024
    plain = normalise(scan).grey.array
    other = normalise(
        scan.with_array(np.where(inside, scan.array * np.float32(gain) + offset, padding))
    ).grey.array
    assert np.abs(other - plain)[labels > 0].mean() < 0.03
    assert 0.7 < np.percentile(other[labels == 2], 85) < 1.3
    assert abs(np.median(other[inside & (labels == 0) & (plain > -0.5)])) < 0.03


@pytest.mark.parametrize("rim", ["sliver", "blend"])
def test_what_is_left_of_the_padding_at_the_rim_is_not_taken_for_air(rim):
    scan = Volume.of(coarse_demo().image)
    padding = scan.array == -3024
    values = scan.array.copy()
    if rim == "sliver":
        values[padding] = -1000
        values[:, [0, -1]] = -3024
    else:
        values[dilate(padding, 1) & ~padding] = -2200
    air = (values > -1100) & (values < -900)
    assert np.median(normalise(scan.with_array(values)).grey.array[air]) < -0.8


def test_the_model_is_small_holds_no_pickle_and_has_its_right_on_the_right():
    assert MODEL_FILE.stat().st_size < 25e6
    with np.load(MODEL_FILE, allow_pickle=False) as arrays:
        assert all(arrays[name].dtype != object for name in arrays)
    marks = head_model().landmarks_mm
    assert all(marks[name][0] < 0 for name in ("ROr", "RGo", "UR1O", "LR1O", "UR6MB", "LR6MB"))
    assert marks["N"][2] > marks["UR1R"][2] > marks["LR1R"][2] > marks["Me"][2]


def test_a_grid_spans_its_box():
    corners = Grid.spanning((-3, 0, 5), (4, 2, 6), 0.8).corners_mm()
    assert (corners.min(axis=0) <= (-3, 0, 5)).all() and (corners.max(axis=0) >= (4, 2, 6)).all()


@pytest.mark.parametrize("padding", [-3024, -1500, -1000, 0, 150, 3000, 32767])
def test_the_value_of_the_padding_changes_no_grey(padding):
    scan = Volume.of(coarse_demo().image)
    other = scan.with_array(np.where(scan.array == -3024, np.int16(padding), scan.array))
    assert np.mean(np.abs(normalise(other).grey.array - normalise(scan).grey.array) > 0.01) < 1e-3


def test_the_field_of_view_is_the_scanners_cylinder_even_where_air_has_the_paddings_value():
    scan = Volume.of(coarse_demo().image)
    points = scan.grid.points_mm()
    radius_mm = np.hypot(points[..., 0], points[..., 1])
    notch = (np.abs(points[..., 0]) < 9) & (points[..., 1] < -66) & (np.abs(points[..., 2]) < 9)
    field = normalise(scan.with_array(np.where(notch, np.int16(-3024), scan.array))).field
    assert field.contains(points[radius_mm < 76]).all() and not field.contains(points[radius_mm > 80]).any()
    assert field.is_measured([(0, -72, 0), (0, 0, 0)]).tolist() == [False, True]
    assert not field.contains([(0, 0, 90)]).any()


def test_metal_stays_metal_however_dense_the_bone():
    grey = with_bone_at(normalise(Volume.of(coarse_demo().image)).grey, 2.0)
    assert 0 < np.count_nonzero(grey.array > METAL) < 1000
