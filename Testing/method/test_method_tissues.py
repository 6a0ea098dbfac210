"""The tissue network, Eq. 7, and the physics of the scans that the network learns from."""

from types import SimpleNamespace

import numpy as np
import pytest
from scipy import special, stats

from CBCTJawSegLib import Parameters
from CBCTJawSegLib.core.field_of_view import FieldOfView
from CBCTJawSegLib.core.intensity import Normalised
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.system.code import PACKAGE
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.model.head_model import DISTANCE_STEP_MM, head_model
from CBCTJawSegLib.networks import cells, tissue_network, tissues
from CBCTJawSegLib.networks.odds import STEP, STRONGEST, to_log_odds
from CBCTJawSegLib.networks.tissues import classify_tissues, region_of, uses_network
from CBCTJawSegLib.paper.gaussian import gaussian_odds
from tools.generator.cone_beam import Orbit, project, reconstruct
from tools.generator.scanner import Protocol, scan


def hollow_bone(voxel_mm):
    """The model's left mandibular body as a shell around fatty marrow; and the signed distance to it."""
    bone = head_model().parts["lower"].bone
    grid = Grid.spanning((12, -4, -36), (48, 32, 0), voxel_mm)
    away_mm = Resampler(grid).values(bone).array * DISTANCE_STEP_MM
    shell = np.clip(0.5 + (0.9 - np.abs(away_mm + 0.9)) / 0.7, 0, 1)
    noise = np.random.default_rng(0).normal(0, 0.04, grid.shape)
    return Volume(np.float32(shell - 0.02 * (away_mm < -1) + noise), grid), away_mm


def as_scan(grey):
    return Normalised(grey, FieldOfView.filling(grey.grid))


def read(grey, grid=None):
    grid = grid or grey.grid
    region_mm = grid.points_mm()[::2, ::2, ::2]
    return classify_tissues(as_scan(grey), region_mm).odds(grid, region_mm)


@pytest.mark.parametrize("voxel_mm", [0.3, 0.4, 0.9])
def test_marrow_darker_than_muscle_is_bone_and_bright_shading_is_not(voxel_mm):
    grey, away_mm = hollow_bone(voxel_mm)
    grey.array[...] += 0.3 * np.linspace(-1, 1, grey.grid.shape[1]).clip(0)[:, None] ** 2
    dense = read(grey).dense > 0
    assert dense[away_mm < -2].mean() > 0.9 and dense[away_mm > 1].mean() < 0.01


def test_air_that_scatter_has_fogged_is_air_and_marrow_and_cropped_flesh_are_not():
    grey, away_mm = hollow_bone(0.4)
    pocket_mm = np.linalg.norm(grey.grid.points_mm() - (16, 20, -12), axis=-1) - 9
    grey.array[...] -= 0.6 * np.clip(np.minimum(-pocket_mm, away_mm - 1), 0, 1)
    air = (
        Resampler(grey.grid)
        .values(classify_tissues(as_scan(grey), region_of(grey.grid)).air(grey.grid))
        .array
        > 0.5
    )
    assert air[(pocket_mm < -2) & (away_mm > 2.5)].mean() > 0.9 and air[pocket_mm > 1].mean() < 0.001


def test_a_part_of_the_scan_gets_the_same_answer_as_the_whole(monkeypatch):
    monkeypatch.setattr(tissues, "TILE", 32)
    grey = hollow_bone(0.5)[0]
    box = np.s_[3:40, 20:51, 11:30]
    whole = read(grey)
    part = read(grey, grey.grid.crop(box))
    assert (part.dense > 0).any() and np.array_equal(part.dense, whole.dense[box])


def test_what_is_known_is_not_classified_again_and_stays_as_it_was(monkeypatch):
    monkeypatch.setattr(tissues, "TILE", 48)
    scan = as_scan(hollow_bone(0.5)[0])
    grid = scan.grey.grid
    corner_mm = grid.corners_mm()[:1] + 1
    first = classify_tissues(scan, corner_mm)
    second = classify_tissues(scan, region_of(grid), known=first)
    assert second.odds(grid, region_of(grid)).dense.max() > 0
    with pytest.raises(ValueError, match="smaller region"):
        first.odds(grid, region_of(grid))
    monkeypatch.setattr(tissues, "classify_block", None)
    assert classify_tissues(scan, region_of(grid), known=second).tiles.keys() == second.tiles.keys()


def test_the_seams_between_tiles_do_not_show(monkeypatch):
    grey = hollow_bone(0.5)[0]
    whole = read(grey).dense > 0
    monkeypatch.setattr(tissues, "TILE", 48)
    assert np.count_nonzero((read(grey).dense > 0) != whole) < 0.02 * whole.sum()


def test_scores_become_the_log_odds_of_a_softmax_at_the_right_voxels():
    rng = np.random.default_rng(0)
    voxels = rng.normal(0, 3, (len(cells.TISSUES), 4, 6, 8))
    by_jaw_class = rng.normal(0, 2, (2, 3, 4, 3))
    scores = np.float32(np.concatenate([*map(cells.to_cells, voxels), by_jaw_class], axis=-1))
    network = SimpleNamespace(run=lambda output_names, input_feed: [scores])
    odds, jaw_classes = tissue_network.classify_block(network, np.zeros((20, 22, 24), np.float32))
    chances = special.softmax(voxels, axis=0)
    dense = chances[cells.BONE] + chances[cells.TOOTH]
    expected = special.logit([dense, chances[cells.TOOTH] / dense]).clip(-STRONGEST, STRONGEST)
    assert to_log_odds(odds[:2]) == pytest.approx(expected, abs=STEP)
    lead = voxels[cells.AIR] - np.delete(voxels, cells.AIR, axis=0).max(axis=0)
    assert to_log_odds(odds[2]) == pytest.approx(lead.clip(-STRONGEST, STRONGEST), abs=STEP)
    assert jaw_classes == pytest.approx(255 * special.softmax(by_jaw_class, axis=-1), abs=0.51)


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
