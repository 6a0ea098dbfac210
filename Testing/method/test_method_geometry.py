"""Grids, sampling and filters, against SimpleITK and scipy on seeded random cases."""

from time import sleep

import numpy as np
import pytest
import SimpleITK as sitk
from scipy import ndimage
from scipy.spatial.transform import Rotation

from CBCTJawSegLib import InputError, Parameters
from CBCTJawSegLib.core.filters import blur, dilate, downsample, enlarged, rescale
from CBCTJawSegLib.core.numerics.labels import box_where
from CBCTJawSegLib.core.numerics.runs import Runs, without_cavities
from CBCTJawSegLib.core.sampling import Resampler, by_plane, sample, scatter
from CBCTJawSegLib.core.system.threads import thread_map, using_threads
from CBCTJawSegLib.core.voxels import blank_voxels, image_of
from CBCTJawSegLib.geometry import Grid, Volume, about, apply, bounding_box

seeds = pytest.mark.parametrize("seed", range(12))


def random_image(seed):
    rng = np.random.default_rng(seed)
    image = sitk.GetImageFromArray(rng.normal(size=rng.integers(5, 12, 3)).astype(np.float32))
    image.SetSpacing(rng.uniform(0.2, 3, 3).tolist())
    image.SetOrigin(rng.uniform(-100, 100, 3).tolist())
    image.SetDirection(
        (Rotation.random(random_state=seed).as_matrix() * rng.choice([-1, 1], 3)).ravel().tolist()
    )
    return image, rng


@seeds
def test_a_grid_puts_voxels_where_itk_does(seed):
    image, rng = random_image(seed)
    volume = Volume.of(image)
    index = [int(rng.integers(n)) for n in volume.grid.shape]
    expected = image.TransformIndexToPhysicalPoint(index[::-1])
    assert volume.grid.points_mm()[tuple(index)] == pytest.approx(expected, abs=1e-4)
    assert volume.to_image().TransformIndexToPhysicalPoint(index[::-1]) == pytest.approx(expected)


@seeds
def test_upright_keeps_every_value_in_its_place_and_never_mirrors(seed):
    volume = Volume.of(random_image(seed)[0])
    upright = volume.upright()
    assert sample(upright, volume.grid.points_mm()) == pytest.approx(volume.array, abs=2e-3)
    assert (np.diag(upright.grid.index_to_mm[2::-1, :3]) > 0).all()


@seeds
def test_resampling_agrees_with_itk(seed):
    image, rng = random_image(seed)
    volume = Volume.of(image)
    centre = volume.grid.corners_mm().mean(axis=0)
    matrix = about(centre, Rotation.from_rotvec(rng.normal(0, 0.3, 3)).as_matrix(), rng.normal(size=3))
    target = Grid.spanning(centre - 5, centre + 5, 0.7)
    ours = Resampler(target, lambda points: apply(matrix, points)).values(volume, outside=99)
    transform = sitk.AffineTransform(matrix[:3, :3].ravel().tolist(), matrix[:3, 3].tolist())
    theirs = sitk.GetArrayFromImage(sitk.Resample(image, ours.to_image(), transform, sitk.sitkLinear, 99))
    assert np.mean(np.abs(ours.array - theirs) < 2e-3) > 0.999


@seeds
def test_planes_are_those_of_the_whole_resampling(seed):
    image, rng = random_image(seed)
    volume = Volume.of(image)
    finer = volume.grid.scaled(rng.uniform(0.2, 1, 3))
    planes = list(map(by_plane(volume, finer), range(finer.shape[0])))
    assert np.array(planes) == pytest.approx(Resampler(finer).values(volume).array, abs=2e-3)


@seeds
def test_labels_take_the_heaviest_of_their_neighbours(seed):
    image, rng = random_image(seed)
    labels = Volume.of(image).with_array(rng.choice(np.uint8([0, 2, 255]), image.GetSize()[::-1]))
    onto = Resampler(labels.grid.scaled(0.37).crop((slice(2, 12),) * 3))
    weights = np.array(
        [onto.values(labels.with_array((labels.array == v) * np.float32(1))).array for v in (0, 2, 255)]
    )
    chosen = np.searchsorted([0, 2, 255], onto.labels(labels).array)
    assert np.take_along_axis(weights, chosen[None], 0)[0] == pytest.approx(weights.max(axis=0), abs=1e-3)


def test_scatter_is_the_adjoint_of_sample():
    rng = np.random.default_rng(0)
    field = rng.normal(size=(5, 6, 7, 3)).astype("f4")
    values = rng.normal(size=(50, 3)).astype("f4")
    points = rng.uniform(-1, 14, (50, 3)).astype("f4")
    grid = Grid.spanning((0, 0, 0), (12, 10, 8), 2.0)
    back = scatter(values, points, grid)
    assert np.vdot(back, field) == pytest.approx(
        np.vdot(values, sample(Volume(field, grid), points)), rel=1e-4
    )


@seeds
def test_shrinking_does_not_shift_a_ramp(seed):
    image, rng = random_image(seed)
    grid = Grid((30, 31, 32), Grid.of(image).index_to_mm)
    slope = rng.normal(size=3)
    small = rescale(Volume((grid.points_mm() @ slope).astype("f4"), grid), rng.integers(1, 5, 3))
    inner = (slice(1, -1),) * 3
    assert small.array[inner] == pytest.approx((small.grid.points_mm() @ slope)[inner], abs=1e-3)


@seeds
def test_blur_and_grow_agree_with_scipy(seed):
    volume = Volume.of(random_image(seed)[0])
    expected = ndimage.gaussian_filter(volume.array, 1.0 / volume.grid.spacing_mm, truncate=2.5)
    assert blur(volume, 1.0).array == pytest.approx(expected, abs=1e-4)
    assert np.array_equal(dilate(volume.array, (2, 0, 1)), ndimage.maximum_filter(volume.array, (5, 1, 3)))


def test_enlarging_undoes_shrinking_on_blocks():
    blocks = (
        np.random.default_rng(0).integers(0, 9, (4, 5, 6)).astype("f4").repeat(2, 0).repeat(2, 1).repeat(2, 2)
    )
    fine = Volume(blocks, Grid(blocks.shape, Grid.spanning((0, 0, 0), (1, 1, 1), 0.4).index_to_mm))
    assert enlarged(downsample(fine, 0.8), fine.grid) == pytest.approx(blocks, abs=1e-4)


def test_margins_put_an_enlarged_boundary_where_the_surface_is():
    coarse, fine = (Grid.spanning((-8, -8, -8), (8, 8, 8), mm) for mm in (0.8, 0.2))
    depth, true_depth = (6 - np.linalg.norm(grid.points_mm(), axis=-1) for grid in (coarse, fine))
    labels = Volume(np.uint8(depth > 0), coarse)
    confidence = np.uint8(np.clip(100 * np.abs(depth), 1, 255))
    plain, smooth = (Resampler(fine).labels(labels, confidence=m).array > 0 for m in (None, confidence))
    assert np.abs(true_depth[smooth != (true_depth > 0)]).max() < 0.05
    assert np.abs(true_depth[plain != (true_depth > 0)]).max() > 0.2


@pytest.mark.parametrize("threads", [1, 3])
def test_nested_pools_never_run_more_threads_than_asked(threads):
    running = set()
    counts = []

    def work(item):
        running.add(item)
        sleep(0.002)
        counts.append(len(running))
        running.remove(item)

    with using_threads(threads):
        thread_map(lambda outer: thread_map(work, [(outer, inner) for inner in range(6)]), range(5))
    assert len(counts) == 30 and max(counts) <= threads


def test_parameters_are_read_in_any_letter_case_and_whole_numbers_with_a_point():
    typed = Parameters.from_dict({"method": "SPARSE", "appearance": " Gaussian", "generated_atlases": 20.0})
    assert typed == Parameters(method="sparse", appearance="gaussian", generated_atlases=20)
    assert type(typed.generated_atlases) is int
    with pytest.raises(InputError, match=r"generated_atlases is 20\.5"):
        Parameters(generated_atlases=20.5)


@seeds
def test_a_bounding_box_is_that_of_scipy(seed):
    rng = np.random.default_rng(seed)
    values = (rng.random(rng.integers(3, 12, 3)) < 0.01) * rng.choice([-1, 1])
    values = values.astype(rng.choice([bool, np.uint8, np.int8, np.int16, np.float32]))
    values = np.flip(values, np.flatnonzero(rng.random(3) < 0.5))
    assert bounding_box(values) == (*ndimage.find_objects((values != 0).view(np.uint8)), None)[0]
    margin = rng.uniform(0, 3, 3)
    assert box_where(values, lambda part: part != 0, margin) == bounding_box(values, margin)


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4"])
def test_blank_voxels_become_an_image_without_a_copy(dtype):
    voxels = blank_voxels((30, 40, 50), dtype)
    assert not voxels.any()
    voxels[3, 4, 5] = 7
    address = voxels.ctypes.data
    image = image_of(voxels)
    del voxels
    assert image.GetSize() == (50, 40, 30) and image[5, 4, 3] == 7
    assert sitk.GetArrayViewFromImage(image).ctypes.data == address


@pytest.mark.parametrize(
    "view", [lambda a: a[::-1], lambda a: a.transpose(1, 0, 2), lambda a: a[:2], lambda a: a.view(np.int16)]
)
def test_another_view_of_blank_voxels_becomes_an_image_of_that_view(view):
    voxels = blank_voxels((4, 4, 4), np.uint16)
    voxels[...] = 1000 * np.arange(64).reshape(4, 4, 4)
    assert np.array_equal(sitk.GetArrayFromImage(image_of(view(voxels))), view(voxels))


@seeds
def test_the_pieces_of_runs_are_those_of_scipy(seed):
    rng = np.random.default_rng(seed)
    noise = rng.random(rng.integers(6, 20, 3))
    sparse, dense = (np.pad(noise < share, 1) for share in (0.1, 0.7))
    expected = ndimage.label(sparse, np.ones((3, 3, 3)))[0]
    runs = Runs.of(sparse)
    assert np.array_equal(runs.pieces_at(np.flatnonzero(sparse)) + 1, expected[sparse])
    assert np.array_equal(runs.sizes(), np.bincount(expected[sparse])[1:])
    assert np.array_equal(runs.voxels(runs.pieces == 1), np.flatnonzero(expected == 2))
    filled = ndimage.binary_fill_holes(dense)
    assert filled.sum() > dense.sum()
    assert np.array_equal(without_cavities(dense), filled)


def test_an_empty_mask_has_no_pieces():
    empty = np.zeros((3, 4, 5), bool)
    assert not len(Runs.of(empty).sizes())
    assert not without_cavities(empty).any()
