"""Eq. 1, Eq. 2 and Eq. 10 against independent references."""

from itertools import product

import cvxpy
import numpy as np
import pytest
from scipy import ndimage
from sklearn.linear_model import ElasticNet

from CBCTJawSegLib import InputError, Parameters
from CBCTJawSegLib.convex.band import Band
from CBCTJawSegLib.convex.refine import convex_segmentation
from CBCTJawSegLib.convex.solver import solve_memberships
from CBCTJawSegLib.core.bone_level import CorrectedGrey
from CBCTJawSegLib.core.intensity import from_bytes, to_bytes
from CBCTJawSegLib.core.parameters import radius_voxels
from CBCTJawSegLib.core.structures import NO_DATA
from CBCTJawSegLib.fusion.elastic_net import sparse_code
from CBCTJawSegLib.fusion.fuse import AlignedAtlases, fuse
from CBCTJawSegLib.fusion.patches import BRIGHTNESS
from CBCTJawSegLib.fusion.prior import Prior
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.paper.gaussian import gaussian_odds
from tools.head_model.enclosure import enclosure


def on_grid(array, spacing=(1.0, 1.0, 1.0)):
    matrix = np.eye(4)
    matrix[:3, :3] = np.diag(spacing)[::-1]
    return Volume(array, Grid(array.shape, matrix))


def reference_code(atoms, patch, lambda1, lambda2):
    alpha = (lambda1 + lambda2) / len(patch)
    ratio = lambda1 / (lambda1 + lambda2)
    net = ElasticNet(alpha, l1_ratio=ratio, positive=True, fit_intercept=False, tol=1e-10, max_iter=200_000)
    return net.fit(atoms.T, patch).coef_


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize(("lambda1", "lambda2"), [(0.1, 0.05), (0.01, 0.1), (0.5, 0.01), (0.1, 0.0)])
def test_the_elastic_net_agrees_with_scikit_learn(seed, lambda1, lambda2):
    rng = np.random.default_rng(seed)
    rows = ndimage.gaussian_filter1d(rng.normal(size=(201, 125)), 1.0) + 0.6  # Alike, as real patches are.
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    ours = sparse_code(rows[1:], rows[0], lambda1=lambda1, lambda2=lambda2)
    assert np.count_nonzero(ours) > 1
    assert ours == pytest.approx(reference_code(rows[1:], rows[0], lambda1, lambda2), abs=1e-3)


def test_identical_atoms_share_their_weight_and_opposed_ones_get_none():
    atom = np.full(27, 27**-0.5)
    assert sparse_code(np.array([atom] * 4), atom, lambda1=0.1, lambda2=0.05) == pytest.approx(
        [0.9 / 4.05] * 4, abs=1e-4
    )
    assert not sparse_code(np.array([-atom]), atom, lambda1=0.1, lambda2=0.05).any()


def shifted_balls(shifts, size=21):
    """Atlases of a bright ball, each a little off."""
    points = np.moveaxis(np.indices((size,) * 3), 0, -1) - size // 2
    inside = np.array([np.linalg.norm(points - shift, axis=-1) < 0.3 * size for shift in shifts])
    return ndimage.gaussian_filter(inside.astype("f4"), (0, 0.6, 0.6, 0.6)), inside.astype(np.uint8)


def test_exact_fusion_is_equation_2():
    greys, labels = shifted_balls([(0, 0, 0), (1, 0, 1), (0, -2, 0)], 13)
    greys += np.random.default_rng(0).normal(0, 0.05, greys.shape).astype("f4")
    stored = to_bytes(greys)
    centre = (6, 3, 8)
    probabilities = fuse(
        on_grid(greys[0]), AlignedAtlases(stored[1:], labels[1:], 2), Parameters(), exact=True
    )

    def patch(volume, at):
        values = from_bytes(volume[tuple(slice(c - 1, c + 2) for c in at)]).ravel()
        vector = np.append(values, BRIGHTNESS * 27**0.5)
        return vector / np.linalg.norm(vector)

    places = [(a, tuple(np.add(centre, step))) for a in (1, 2) for step in product((-1, 0, 1), repeat=3)]
    code = reference_code(
        np.array([patch(stored[a], at) for a, at in places]), patch(stored[0], centre), 0.1, 0.05
    )
    expected = code @ [labels[a][at] for a, at in places] / code.sum()
    assert 0.02 < expected < 0.98
    assert probabilities[1][centre] == pytest.approx(expected, abs=0.012)


@pytest.mark.parametrize("method", ["patch", "sparse"])
def test_patches_correct_a_shift_that_all_the_atlases_share(method):
    greys, labels = shifted_balls([(0, 0, 0), (1, 1, 0), (1, 0, 1), (1, 1, 1)])
    atlases = AlignedAtlases(to_bytes(greys[1:]), labels[1:], 2)

    def wrong(name):
        return np.count_nonzero(
            fuse(on_grid(greys[0]), atlases, Parameters(method=name)).argmax(axis=0) != labels[0]
        )

    assert wrong(method) < 0.2 * wrong("vote")


def test_an_atlas_has_no_say_outside_its_field():
    greys, labels = shifted_balls([(0, 0, 0)] * 3)
    labels[1:, 10:] = NO_DATA
    probabilities = fuse(
        on_grid(greys[0]), AlignedAtlases(to_bytes(greys), labels, 2), Parameters(method="vote")
    )
    assert np.array_equal(probabilities[1], labels[0])


def test_sizes_are_millimetres_but_never_under_three_voxels():
    assert [2 * radius_voxels(3.6, mm) + 1 for mm in (0.15, 0.4, 0.8, 4.0)] == [25, 9, 5, 3]


def test_a_dictionary_too_large_for_memory_is_refused():
    greys, labels = shifted_balls([(0, 0, 0)])
    with pytest.raises(InputError, match="too large"):
        fuse(
            on_grid(greys[0], (0.4,) * 3),
            AlignedAtlases(to_bytes(greys), labels, 2),
            Parameters(patch_mm=20, search_mm=10),
        )


@pytest.mark.parametrize(("seed", "labels"), [(0, 2), (1, 3), (2, 3), (3, 5)])
def test_the_convex_step_agrees_with_a_general_solver(seed, labels):
    rng = np.random.default_rng(seed)
    mask = rng.random((4, 5, 4)) < 0.85
    spacing = rng.uniform(0.4, 2, 3)
    voxels = [tuple(voxel) for voxel in np.argwhere(mask)]
    costs = rng.random((len(voxels), labels)) * 2
    weights = rng.uniform(0.1, 1, len(voxels))
    costs -= costs.min(axis=1, keepdims=True)
    ours = solve_memberships(
        costs, Band.where(on_grid(mask, spacing).grid, mask), weights, tolerance=1e-5, iterations=20_000
    )

    u = cvxpy.Variable(costs.shape, nonneg=True)
    energy = 0
    differences = np.zeros((3, len(voxels), len(voxels)))
    for (n, voxel), axis in product(enumerate(voxels), range(3)):
        ahead = tuple(voxel + np.eye(3, dtype=int)[axis])
        if ahead in voxels:
            differences[axis, n, [voxels.index(ahead), n]] = 1 / spacing[axis], -1 / spacing[axis]
    for label in range(labels):
        gradient = cvxpy.vstack([matrix @ u[:, label] for matrix in differences])
        energy += costs[:, label] @ u[:, label] + weights / 2 @ cvxpy.norm(gradient, 2, axis=0)
    least = cvxpy.Problem(cvxpy.Minimize(energy), [cvxpy.sum(u, axis=1) == 1]).solve()

    assert ours.memberships.min() >= 0 and ours.memberships.sum(axis=1) == pytest.approx(1, abs=1e-5)
    assert ours.energy == pytest.approx(least, rel=1e-3)
    assert ours.energy - ours.gap <= least + 1e-3
    u.value = ours.memberships.astype(float)
    assert energy.value == pytest.approx(least, rel=1e-3)


@pytest.mark.parametrize("seed", range(5))
def test_pieces_agree_with_scipy(seed):
    mask = np.random.default_rng(seed).random((9, 8, 7)) < 0.35
    band = Band.where(on_grid(mask).grid, mask)
    ours = band.pieces(np.ones(len(band), np.uint8))
    theirs, count = ndimage.label(mask)
    assert len(set(ours)) == len(set(zip(ours, theirs[mask], strict=True))) == count


def test_marrow_is_enclosed_but_a_gap_in_the_bone_is_not():
    z, y, x = np.indices((70, 31, 31))
    tube = (np.abs(np.hypot(y - 15, x - 15) - 5) < 1.1) & (np.abs(z - 45) > 10)
    voxels = np.array([(15, 15, 15), (45, 15, 15), (15, 15, 24)])
    marrow, gap, outside = enclosure(
        on_grid(tube.astype(np.uint8)), voxels, np.ones(3, np.uint8), reach_mm=14, least=0
    )
    assert marrow > 0.9 and gap < 0.2 and outside < 0.6


def test_a_crown_that_outgrows_every_atlas_is_still_drawn_and_bone_that_only_they_have_is_not():
    grid = Grid.spanning((-10, -10, -20), (10, 10, 20), 0.5)
    x, y, z = np.moveaxis(grid.points_mm(), -1, 0)
    jaw = (np.hypot(x, y) < 6) & (z < -4)
    tooth = (np.hypot(x, y) < 3) & (z >= -4) & (z < 9)
    spur = (x > 6) & (x < 9) & (np.abs(y) < 1) & (np.abs(z + 12) < 2)
    expected = np.float32(jaw | spur | tooth & (z < 7))
    ones = np.ones(grid.shape, np.float32)
    lower = np.broadcast_to(np.float32([0, 1, 0]), (*grid.shape, 3))
    prior = Prior(Volume(expected, grid), lower, expected * tooth, ones > 0, ones > 0, 0.3 * ones, None)
    grey = Volume(np.float32(0.8 * jaw + 1.4 * tooth), grid)
    odds = gaussian_odds(grey, prior.bone, prior.bone.with_array(prior.teeth), Parameters().rho_mm)
    labels = convex_segmentation(CorrectedGrey(grey), prior, odds, beta=Parameters().beta).array
    assert np.mean(labels[tooth] == 4) > 0.95 and np.mean(labels[jaw] == 2) > 0.95
    assert not labels[spur].any()
