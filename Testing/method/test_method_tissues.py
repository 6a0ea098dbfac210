"""The tissue network, Eq. 7, and the physics of the scans that the network learns from."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from CBCTJawSegLib import Parameters
from CBCTJawSegLib.core.field_of_view import FieldOfView
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.system.code import PACKAGE
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.model.head_model import DISTANCE_STEP_MM, head_model
from CBCTJawSegLib.networks import cells, tiling, tissue_input, tissue_network, tissues
from CBCTJawSegLib.networks.odds import STEP, STRONGEST, to_log_odds
from CBCTJawSegLib.networks.tissues import PosedScan, classify_tissues, region_of, uses_network
from CBCTJawSegLib.paper.gaussian import gaussian_odds
from tools.generator.cone_beam import Orbit, project, reconstruct
from tools.generator.scanner import Protocol, scan

IN_PLACE = {"upper": np.eye(4), "lower": np.eye(4)}


def hollow_bone(voxel_mm):
    """The model's left mandibular body as a shell around fatty marrow; and the signed distance to it."""
    bone = head_model().parts["lower"].bone
    grid = Grid.spanning((12, -4, -36), (48, 32, 0), voxel_mm)
    away_mm = Resampler(grid).values(bone).array * DISTANCE_STEP_MM
    shell = np.clip(0.5 + (0.9 - np.abs(away_mm + 0.9)) / 0.7, 0, 1)
    noise = np.random.default_rng(0).normal(0, 0.04, grid.shape)
    return Volume(np.float32(shell - 0.02 * (away_mm < -1) + noise), grid), away_mm


def tube(voxel_mm):
    """A plain tube of cortex around fatty marrow, in noisy soft tissue; and the distance from its axis."""
    grid = Grid.spanning([-16] * 3, [16] * 3, voxel_mm)
    x, y, z = np.moveaxis(grid.points_mm(), -1, 0)
    away_mm = np.hypot(x, z * 0.6)
    shell = np.clip(0.5 + (1 - np.abs(away_mm - 4.5)) / 0.8, 0, 1)
    noise = np.random.default_rng(0).normal(0, 0.04, grid.shape)
    return Volume(np.float32(shell - 0.03 * (away_mm < 4) + noise), grid), away_mm, y


def as_scan(grey, poses=IN_PLACE):
    return PosedScan(grey, FieldOfView.filling(grey.grid), poses=poses)


def read(grey, grid=None, poses=IN_PLACE):
    grid = grid or grey.grid
    region_mm = grid.points_mm()[::2, ::2, ::2]
    return classify_tissues(as_scan(grey, poses), region_mm).odds(grid, region_mm)


@pytest.mark.parametrize("voxel_mm", [0.3, 0.4, 0.9])
def test_marrow_darker_than_muscle_is_bone_and_bright_shading_is_not(voxel_mm):
    grey, away_mm, y = tube(voxel_mm)
    grey.array[...] += 0.3 * np.clip(y / 16, 0, 1) ** 2
    dense = read(grey, poses={}).dense[:] > 0
    middle = np.abs(y) < 10
    assert dense[middle & (away_mm < 5)].mean() > 0.97
    assert dense[middle & (away_mm > 6.5)].mean() < 0.01


def test_the_place_alone_draws_no_bone():
    grey, away_mm = hollow_bone(0.5)
    in_gap = np.abs(grey.grid.points_mm()[..., 1] - 14) < 9
    grey.array[in_gap] = np.random.default_rng(0).normal(0, 0.03, in_gap.sum())
    dense = read(grey).dense[:] > 0
    # Right at a cut, marrow that is as dark as the gap has no edge.
    assert dense[(away_mm < -1) & (np.abs(grey.grid.points_mm()[..., 1] - 14) > 13)].mean() > 0.9
    assert not dense[np.abs(grey.grid.points_mm()[..., 1] - 14) < 7].any()


@pytest.mark.parametrize("voxel_mm", [0.3, 0.4, 0.9])
def test_a_hollow_mandible_is_filled(voxel_mm):
    grey, away_mm = hollow_bone(voxel_mm)
    grey.array[...] += 0.3 * np.linspace(-1, 1, grey.grid.shape[1]).clip(0)[:, None] ** 2
    dense = read(grey).dense[:] > 0
    assert dense[away_mm < -2].mean() > 0.9 and dense[away_mm > 1].mean() < 0.01


def test_air_that_scatter_has_fogged_is_air_and_marrow_and_cropped_flesh_are_not():
    grey, away_mm = hollow_bone(0.4)
    pocket_mm = np.linalg.norm(grey.grid.points_mm() - (16, 20, -12), axis=-1) - 9
    grey.array[...] -= 0.6 * np.clip(np.minimum(-pocket_mm, away_mm - 1), 0, 1)
    air = (
        Resampler(grey.grid)
        .values(classify_tissues(as_scan(grey), region_of(grey.grid)).air(grey.grid))
        .array
        > 127
    )
    assert air[(pocket_mm < -2) & (away_mm > 2.5)].mean() > 0.9 and air[pocket_mm > 1].mean() < 0.001


def test_a_part_of_the_scan_gets_the_same_answer_as_the_whole(monkeypatch):
    monkeypatch.setattr(tiling, "TILE", 32)
    grey = hollow_bone(0.5)[0]
    box = np.s_[3:40, 20:51, 11:30]
    whole = read(grey)
    part = read(grey, grey.grid.crop(box))
    assert (part.dense[:] > 0).any() and np.array_equal(part.dense[:], whole.dense[:][box])


def test_what_is_known_is_not_classified_again_and_stays_as_it_was(monkeypatch):
    monkeypatch.setattr(tiling, "TILE", 48)
    scan = as_scan(hollow_bone(0.5)[0])
    grid = scan.grey.grid
    corner_mm = grid.corners_mm()[:1] + 1
    first = classify_tissues(scan, corner_mm)
    second = classify_tissues(scan, region_of(grid), known=first)
    assert second.odds(grid, region_of(grid)).dense[:].max() > 0
    with pytest.raises(ValueError, match="smaller region"):
        first.odds(grid, region_of(grid))
    monkeypatch.setattr(tissues, "classify_block", None)
    assert classify_tissues(scan, region_of(grid), known=second).tiles.keys() == second.tiles.keys()


def test_the_seams_between_tiles_do_not_show(monkeypatch):
    grey = hollow_bone(0.5)[0]
    whole = read(grey).dense[:] > 0
    monkeypatch.setattr(tiling, "TILE", 48)
    assert np.count_nonzero((read(grey).dense[:] > 0) != whole) < 0.02 * whole.sum()


def test_scores_become_the_log_odds_of_a_softmax_at_the_right_voxels():
    rng = np.random.default_rng(0)
    voxels = rng.normal(0, 3, (len(tissue_input.TISSUES), 4, 6, 8))
    by_cell = rng.normal(0, 2, (2, 2, 3, 4, 3))
    scores = np.float32(np.concatenate([*map(cells.to_cells, voxels), *by_cell], axis=-1))
    network = SimpleNamespace(run=lambda output_names, input_feed: [scores])
    odds, *classes = tissue_network.classify_block(network, np.zeros((20, 24, 24), np.float32), {})
    soft, air, bone, tooth, foreign, canal, implant = voxels
    others = special.logsumexp([soft, air, np.maximum(foreign, implant)], axis=0)
    expected = [
        special.logsumexp([bone, tooth, canal], axis=0) - others,
        tooth - np.maximum(bone, canal),
        air - np.max([soft, bone, tooth, foreign, canal, implant], axis=0),
    ]
    assert to_log_odds(odds) == pytest.approx(np.clip(expected, -STRONGEST, STRONGEST), abs=2 * STEP)
    assert np.array(classes) == pytest.approx(255 * special.softmax(by_cell, axis=-1), abs=0.51)


def test_the_gaussian_model_estimates_its_means_and_variances():
    grid = Grid.spanning((-20, -20, -20), (20, 20, 20), 1.0)
    rng = np.random.default_rng(0)
    bone = np.indices(grid.shape)[0] // 2 % 2 == 0
    values = np.float32(np.where(bone, rng.normal(1.1, 0.25, grid.shape), rng.normal(0.2, 0.1, grid.shape)))
    prior = Volume(np.float32(0.005 + 0.99 * bone), grid)
    found = gaussian_odds(Volume(values, grid), prior, prior.with_array(0 * values), rho_mm=10)
    expected = stats.norm.logpdf(values, 1.1, 0.25) - stats.norm.logpdf(values, 0.2, 0.1)
    between = (values > 0.3) & (values < 0.55)
    assert to_log_odds(found.dense)[between] == pytest.approx(expected[between], abs=0.8)


def test_the_network_is_the_default_but_for_coarse_voxels():
    fine, coarse = (Grid.spanning((0, 0, 0), (9, 9, 9), mm) for mm in (0.4, 3.5))
    assert uses_network(fine, Parameters()) and not uses_network(coarse, Parameters())
    assert uses_network(coarse, Parameters(appearance="network"))
    assert not uses_network(fine, Parameters(appearance="gaussian"))


def test_all_the_weights_take_at_most_15_mb():
    files = [path for path in PACKAGE.rglob("*") if path.suffix in (".onnx", ".npz")]
    assert tissue_network.WEIGHTS_FILE in files and sum(path.stat().st_size for path in files) < 15e6


def test_a_ball_casts_the_shadow_that_geometry_says_and_is_reconstructed():
    orbit = Orbit(300.0, 121, 72, (-30, 30))
    first = np.array([-35.5, -35.5, -30])
    centre = (5, -9, 8)
    y, x, z = np.indices((72, 72, 61)) + first[:, None, None, None]
    away = np.sqrt((x - centre[0]) ** 2 + (y - centre[1]) ** 2 + (z - centre[2]) ** 2)
    views = project(np.float32(np.clip(14.5 - away, 0, 1)), first, orbit)
    u, v = np.meshgrid(np.arange(72) - 35.5, np.arange(-30, 31), indexing="ij")
    for view in (0, 17, 76):
        c = np.cos(2 * np.pi * view / 121)
        s = np.sin(2 * np.pi * view / 121)
        source = np.array([300 * s, -300 * c, 0])
        rays = np.stack([u * c, u * s, v], axis=-1) - source
        misses = np.linalg.norm(np.cross(rays, centre - source), axis=-1) / np.linalg.norm(rays, axis=-1)
        assert views[view][misses < 11] == pytest.approx(
            2 * np.sqrt(14**2 - misses[misses < 11] ** 2), rel=0.06
        )
    found = reconstruct(views, orbit, away.shape, first, extension=5)
    assert found[away < 11] == pytest.approx(1, abs=0.04)
    assert np.abs(found[(away > 17) & (np.hypot(x, y) < 30)]).mean() < 0.02


def test_only_part_of_the_rotation_sees_the_top_of_a_field_and_it_is_hazy():
    def water(grid):
        return np.where(
            np.linalg.norm(grid.points_mm()[..., :2], axis=-1) < 70, np.float32(0), np.float32(-1000)
        )

    protocol = Protocol(np.zeros(3), diameter_mm=96, height_mm=80, voxel_mm=2.0)
    (hu, seen), (again, _) = (
        scan(protocol, water(protocol.grid), water, np.random.default_rng(3)) for _ in range(2)
    )
    assert np.array_equal(hu.array, again.array)
    assert seen[12, 24, 4] == 1 and seen[12, 0, 0] == 0
    assert 0.5 <= seen[-1, 24, 4] < 0.65
    ring = seen[-1] > 0
    assert hu.array[-1][ring].mean() > hu.array[12][ring].mean() + 300
