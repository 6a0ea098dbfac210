"""Numbering teeth and tracing canals, on made-up jaws; and their solvers against plain references."""

from itertools import pairwise, product

import numpy as np
import pytest
from pydicom.sr.codedict import codes
from scipy import ndimage
from scipy.interpolate import CubicSpline
from scipy.spatial import KDTree
from sklearn.neural_network import MLPClassifier

from CBCTJawSegLib import InputError, Landmark, Parameters
from CBCTJawSegLib.anatomy import arch, canals, numbering, outlines, root_gaps, teeth
from CBCTJawSegLib.anatomy.chin import centred_menton
from CBCTJawSegLib.anatomy.sharpness import edge_width_mm
from CBCTJawSegLib.anatomy.tooth_points import left_cusp_mm
from CBCTJawSegLib.anatomy.tubes import centre_line, described_tooth, draw_tube
from CBCTJawSegLib.convex.labelling import Labelled
from CBCTJawSegLib.convex.refine import Segmentation
from CBCTJawSegLib.core.bone_level import CorrectedGrey
from CBCTJawSegLib.core.field_of_view import FieldOfView
from CBCTJawSegLib.core.filters import blur
from CBCTJawSegLib.core.intensity import Normalised
from CBCTJawSegLib.core.numerics import perceptron
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.progress import SILENT
from CBCTJawSegLib.core.result import Canal, Tooth
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import EXTRAS, FDI
from CBCTJawSegLib.core.system.onnx_runtime import load_network
from CBCTJawSegLib.geometry import Grid, Volume, about, apply
from CBCTJawSegLib.model.coordinates import CANAL_COURSE_MM
from CBCTJawSegLib.networks.canal import WEIGHTS_FILE
from CBCTJawSegLib.networks.locating import JawPoints
from CBCTJawSegLib.networks.single_tooth import ToothOdds
from CBCTJawSegLib.registration.head import HeadScan

ROW = Grid.spanning((-40, -28, -28), (40, 34, 6), 0.5)
POINTS = ROW.points_mm()
STILL = Warp.linear(np.eye(4), Grid.spanning((-80, -80, -80), (80, 80, 80), 40))


def tooth(number, shift_mm=0.0, scale=1.0, length_mm=None, down_mm=0.0):
    """A crown on a tapering root, of the usual size and at the usual place."""
    places_mm, features = numbering.usual_teeth("lower")
    slot = FDI["lower"].index(number)
    along_mm, points, directions = arch.arch_curve("lower")
    at = np.abs(along_mm - places_mm[slot] - shift_mm).argmin()
    _, width, depth, length = scale * np.exp(features[slot])
    tangent = directions[at] / np.linalg.norm(directions[at])
    offsets = POINTS[..., :2] - points[at]
    down = (-POINTS[..., 2] - down_mm) / (length_mm or length)
    girth = np.interp(down, (0, 0.2, 0.45, 1), (0.45, 0.6, 0.48, 0.15), left=0, right=0)
    return np.hypot(offsets @ tangent / width, offsets @ (tangent[1], -tangent[0]) / depth) < girth


def found_in(masks, metal=False, users=None, warp=STILL, located=None, tooth_map=None):
    labels = np.where(np.any(masks, axis=0), 4, 2 * ((POINTS[..., 2] < -8) & ~np.array(metal))).astype(
        np.uint8
    )
    grey = Volume(np.float32(np.where(metal, 3, labels > 0)), ROW)
    scan = HeadScan(CorrectedGrey(grey), FieldOfView.filling(STILL.field.grid.scaled(2.5)))
    labelled = Labelled(Segmentation(labels, ROW, np.full_like(labels, 100)), {}, tooth_map=tooth_map)
    row = teeth.find_row(labelled, scan, "lower", warp, users or {}, located)
    return {one.value: one for one in row}, scan


def is_at(found, mask):
    return np.linalg.norm(found.shape.points_mm.mean(axis=0) - POINTS[mask].mean(axis=0)) < 1


@pytest.mark.parametrize("seed", range(5))
def test_teeth_keep_their_numbers_between_gaps(seed):
    rng = np.random.default_rng(seed)
    kept = {n: tooth(n, rng.normal(0, 0.4)) for n in FDI["lower"] if n % 10 < 3 or rng.random() < 0.7}
    found, _ = found_in(list(kept.values()))
    assert found.keys() == kept.keys() and all(is_at(found[n], mask) for n, mask in kept.items())


def test_a_number_that_rests_on_the_deformation_alone_loses_its_confidence():
    masks = [tooth(n) for n in (33, 34, 35, 36)]
    assert found_in(masks)[0][36].probability > teeth.SURE
    grid = Grid.spanning((-80, -80, -80), (80, 80, 80), 4)
    slid_mm = -11 * np.clip((grid.points_mm()[..., 1:2] + 2) / 16, 0, 1) * np.float32([0.25, 1, 0])
    slid = Warp(np.eye(4), Volume(slid_mm, grid))
    found, _ = found_in(masks, warp=slid)
    assert is_at(found[36], masks[-1]) and found[36].probability < 0.7
    cells_mm = POINTS[::12, ::12, ::12].reshape(-1, 3)
    located = JawPoints(cells_mm, cells_mm, *np.ones((2, len(cells_mm))))
    outvoted = found_in(masks, warp=slid, located=located)[0][36]
    assert is_at(outvoted, masks[-1]) and outvoted.probability < teeth.SURE


def test_the_locating_networks_cells_carry_a_point_between_them_into_the_model():
    rng = np.random.default_rng(0)
    to_model = about(np.zeros(3), 1.1 * rotation(20, -10, 5), (3, 40, -7))
    cells_mm, points_mm = rng.uniform(-30, 30, (2, 50, 3))
    located = JawPoints(cells_mm, apply(to_model, cells_mm), *rng.uniform(1, 9, (2, 50)))
    shifted = about(np.zeros(3), np.eye(3), (9, 9, 9)) @ to_model
    assert np.allclose(located.in_model_mm(points_mm, shifted), apply(to_model, points_mm), atol=1e-3)


def test_two_outlines_are_two_teeth_even_if_they_look_like_one():
    whole = tooth(36)
    is_crown = POINTS[..., 2] > -10
    assert len(found_in([whole])[0]) == 1
    found, _ = found_in([whole], tooth_map=Volume(np.uint8(whole * (1 + is_crown)), ROW))
    for part in (whole & is_crown, whole & ~is_crown):
        assert any(is_at(one, part) for one in found.values())


def test_a_bud_that_was_not_parted_from_its_milk_tooth_gets_an_outline_of_its_own(monkeypatch):
    milk = tooth(35, length_mm=9)
    bud = tooth(35, down_mm=11) & (POINTS[..., 2] > -25)
    assert bud.sum() > 1.2 * milk.sum()

    def read_tooth(network, grey, to_scan, jaw):
        """A perfect network, which draws the tooth that lies nearest to the box's origin."""
        this = min((milk, bud), key=lambda mask: np.linalg.norm(POINTS[mask] - to_scan[:3, 3], axis=1).min())
        return ToothOdds(*(Volume(np.float32(10 * mask - 5), ROW) for mask in (this, milk | bud, ~this)))

    monkeypatch.setattr(outlines, "read_tooth", read_tooth)
    rough = arch.Shape(POINTS[milk | bud], 0.5**3, "lower", STILL)
    drawn = outlines._outlines(Volume(np.float32(milk | bud), ROW), [rough], SILENT)
    labels = Segmentation(4 * np.uint8(milk | bud), ROW, np.full(ROW.shape, 100, np.uint8))
    tooth_map = Resampler(ROW).labels(outlines._redraw(labels, [*drawn, drawn[0]])).array
    assert np.array_equal(tooth_map, milk + 2 * bud)


@pytest.mark.parametrize("axis", range(3))
def test_an_edges_width_is_that_of_the_blur_in_its_worst_direction(axis):
    grid = Grid.spanning((-12, -12, -12), (12, 12, 12), 0.3)
    ball = Volume(np.linalg.norm(grid.points_mm(), axis=-1) < 8, grid)
    labels = ball.with_array(4 * np.uint8(ball.array))
    noise = np.random.default_rng(0).normal(0, 0.02, grid.shape).astype(np.float32)
    for sigma_mm in (0.45, 0.8):
        grey = blur(ball, np.roll((sigma_mm, 0.3, 0.3), axis))
        width_mm = edge_width_mm(CorrectedGrey(grey.with_array(grey.array + noise)), labels)
        assert width_mm == pytest.approx(np.sqrt(2 * np.pi) * sigma_mm, rel=0.12)


def test_a_bridge_is_parted_and_its_false_tooth_gets_no_number():
    masks = {n: tooth(n) for n in (42, 41, 31, 32, 33, 34, 35, 37)}
    pontic = tooth(36, scale=1.1) & (POINTS[..., 2] > -7.5)
    found, _ = found_in([*masks.values(), pontic], metal=pontic)
    assert found.keys() == {*masks, 121} and is_at(found[121], pontic)


def test_an_implant_is_no_tooth_and_takes_its_crown():
    crown = tooth(36) & (POINTS[..., 2] > -7.5)
    axis = np.linalg.norm(POINTS[..., :2] - POINTS[crown].mean(axis=0)[:2], axis=-1)
    rod = (axis < 2) & (POINTS[..., 2] < -8) & (POINTS[..., 2] > -19)
    found, _ = found_in([crown, *map(tooth, (33, 34, 35, 37))], metal=rod)
    assert found.keys() == {33, 34, 35, 37, 221} and is_at(found[221], crown | rod)


def test_a_milk_tooth_over_its_successor_gets_no_number():
    milk = tooth(35, length_mm=11)
    bud = tooth(35, down_mm=14) & (POINTS[..., 2] > -25)
    found, _ = found_in([milk, bud, *map(tooth, (32, 33, 34, 36))])
    assert is_at(found[121], milk) and is_at(found[35], bud)
    assert found[121].probability < teeth.SURE


def test_a_short_molar_over_the_next_ones_bud_keeps_its_number():
    molar = tooth(36, length_mm=13)
    bud = tooth(37, shift_mm=-7, down_mm=15) & (POINTS[..., 2] > -25)
    found, _ = found_in([molar, bud, *map(tooth, (32, 33, 34, 35))])
    assert is_at(found[36], molar)


def test_a_lone_molar_between_two_places_is_a_guess_until_a_landmark_settles_it():
    lone = tooth(36, 5.5, length_mm=18.5)
    (first,) = found_in([lone])[0].values()
    assert first.value in (36, 37) and first.probability < teeth.SURE
    pinned, _ = found_in(
        [lone], users={"LL6MB": Landmark(tuple(left_cusp_mm(first.shape.points_mm, first.shape.frame)))}
    )
    assert pinned[36].probability > 0.99


def test_an_incisor_of_impossible_length_loses_its_confidence():
    confidences = []
    for length_mm in (19, 28):
        found, scan = found_in([tooth(41, length_mm=length_mm), *map(tooth, (43, 42, 31, 32))])
        described = [Tooth(number, (0, 0, 0)) for number in found]
        marks = teeth.tooth_landmarks(
            list(found.values()), described, scan, dict.fromkeys(teeth.LANDMARKS, Landmark(None))
        )
        assert marks["LR1R"].position_mm[2] == pytest.approx(-length_mm, abs=1)
        assert marks["LL6MB"].note == "tooth missing"
        confidences.append(marks["LR1R"].confidence)
    assert confidences[0] > 0.9 and confidences[1] < 0.3


def mandible(wall, seed=0, floor_mm=-36):
    """A bar along the model's course, with a canal 3 mm above that whose wall is ``wall(y)`` bright."""
    grid = Grid.spanning((8, -16, floor_mm), (52, 50, 24), 0.5)
    rng = np.random.default_rng(seed)
    course = CubicSpline(np.arange(9), CANAL_COURSE_MM)(np.linspace(0, 8, 400))
    line = course + np.array([0, -2.0, 2.2])
    points = grid.points_mm()
    to_course, to_line = (KDTree(c).query(points, distance_upper_bound=9)[0] for c in (course, line))
    marrow = 0.2 + 0.6 * blur(Volume(rng.normal(size=grid.shape), grid), 0.5).array
    bright = wall(points[..., 1])
    grey = np.select(
        [to_course > 8, to_course > 6.5, (to_line < 1.5) & (bright > 0), (to_line < 2) & (bright > 0)],
        [0, 1, 0, bright],
        marrow,
    )
    grey = blur(Volume(grey + rng.normal(0, 0.05, grid.shape), grid), 0.3)
    scan = Normalised(grey, FieldOfView.filling(grid))
    labels = Volume(2 * np.uint8(to_course < 8), grid)
    return canals.trace_canal(load_network(WEIGHTS_FILE), scan, labels, STILL, "Left"), KDTree(line)


def test_a_canal_is_traced_where_it_is_and_inferred_where_it_does_not_show():
    canal, truth = mandible(lambda y: 0.7 * (np.abs(y - 18) > 5))
    line, seen = centre_line(canal)
    assert truth.query(line[seen])[0].max() < 1 and seen.mean() > 0.4
    assert not seen[np.abs(line[:, 1] - 18) < 3].any() and canal.radius_mm == pytest.approx(1.5, abs=0.35)


def test_a_canal_does_not_count_as_seen_along_the_edge_of_the_field():
    line, seen = centre_line(mandible(lambda y: np.full_like(y, 0.7))[0])
    floor_mm = line[seen, 2].min() - 1.5
    line, seen = centre_line(mandible(lambda y: np.full_like(y, 0.7), floor_mm=floor_mm)[0])
    assert line[:, 2].min() < floor_mm + 2 and line[seen, 2].min() > floor_mm + 2.5


@pytest.mark.parametrize("seed", range(3))
def test_a_canal_that_does_not_show_is_not_drawn(seed):
    assert mandible(np.zeros_like, seed)[0] is None


def test_a_tube_tells_seen_from_inferred_and_a_root_its_distance():
    canal = Canal("Left", tuple((0.2, y, -8.9) for y in (-10, 0, 10)), (True, True, False), 2.0)
    canvas = Volume(np.zeros(ROW.shape, np.uint8), ROW)
    draw_tube(canvas, canal)
    for value, side in ((2, -1), (4, 1)):
        assert (canvas.array == value).sum() / 8 == pytest.approx(np.pi * 4 * (10 + 4 / 3), rel=0.1)
        assert (side * POINTS[canvas.array == value][:, 1]).min() > -0.3
    root = described_tooth(Tooth(36, (0, 0, 0)), np.array([[0.2, 5, -3.65], [0, 5, 9]]), [canal], 0.5)
    assert (root.canal_mm, root.canal_seen) == (3.0, False)


def test_the_best_path_is_the_best_of_all(monkeypatch):
    monkeypatch.setattr(canals, "BENDING", 0.4)
    gains = np.random.default_rng(0).normal(0, 2, (4, 3, 3)).astype(np.float32)

    def total(path):
        steps = np.diff(path, axis=0)
        turns = sum(np.square(b - a).sum() for a, b in pairwise(steps))
        return (
            gains[range(4), *np.transpose(path)].sum() - 0.4 * turns if np.abs(steps).max() < 2 else -np.inf
        )

    best = max(product(product(range(3), repeat=2), repeat=4), key=total)
    assert canals.best_path(gains)[0].tolist() == list(map(list, best))


def test_a_stored_classifier_answers_as_scikit_learns(monkeypatch):
    fitted = []
    fit = MLPClassifier.fit
    monkeypatch.setattr(MLPClassifier, "fit", lambda self, x, y: fitted.append((fit(self, x, y), x)))
    table = np.random.default_rng(0).normal((5, -3, 0), (1, 9, 0.1), (500, 3)).astype(np.float32)
    layers = perceptron.fit(table, table[:, 0] > 5, (8, 4), epochs=20, decay=0.01)
    ((classifier, scaled),) = fitted
    chances = 1 / (1 + np.exp(-perceptron.log_odds(layers, table)))
    assert chances == pytest.approx(classifier.predict_proba(scaled)[:, 1], abs=1e-4)


def test_each_tooth_has_the_code_that_dicom_gives_it():
    standard = {code.value: code.meaning.lower().split() for code in codes.cid4018.concepts.values()}
    for number in (*FDI["upper"], *FDI["lower"]):
        ours = EXTRAS["teeth"][number]
        assert set(standard.pop(ours.snomed_code)) <= set(ours.snomed_meaning.lower().split())
        assert ("right" in ours.snomed_meaning) == (number // 10 in (1, 4))
    assert not standard


def test_structures_are_asked_for_as_people_type_them():
    assert (
        Parameters(structures="Air; teeth").structures == Parameters(structures=["teeth", "air"]).structures
    )
    assert Parameters(structures="ALL").structures == ("teeth", "canals", "air")
    with pytest.raises(InputError, match="Unknown structure 'nerve'"):
        Parameters(structures="nerve")


def test_teeth_that_have_run_together_are_parted():
    masks = {n: tooth(n, scale=1.25, length_mm=20) for n in (45, 44, 43, 42, 41, 31, 32, 33, 34, 35)}
    assert ndimage.label(np.any(list(masks.values()), axis=0))[1] == 1
    found, _ = found_in(list(masks.values()))
    assert found.keys() == masks.keys() and all(is_at(found[n], mask) for n, mask in masks.items())


@pytest.mark.parametrize(
    ("status", "edge_mm", "expected_mm"), [("automatic", 60, 0), ("edited", 60, 4), ("automatic", 8, 4)]
)
def test_menton_goes_to_the_middle_of_a_whole_chin_unless_it_was_placed(status, edge_mm, expected_mm):
    grid = Grid.spanning((-40, -30, -45), (edge_mm, 30, -10), 1.0)
    x, y, z = np.moveaxis(grid.points_mm(), -1, 0)
    bone = np.hypot(np.hypot(x, y - 10) - 25, z + 29) < 7
    scan = HeadScan(CorrectedGrey(Volume(np.float32(bone), grid)), FieldOfView.filling(grid))
    mark = centred_menton(Landmark((4, -15, -36), status), Volume(2 * np.uint8(bone), grid), scan, STILL)
    assert mark.position_mm == pytest.approx((expected_mm, -15, -36), abs=0.2)


@pytest.mark.parametrize("with_canal", [True, False])
@pytest.mark.parametrize("is_clear", [True, False])
def test_an_unclear_root_tip_is_doubted_even_if_the_canal_is_drawn_only_later(is_clear, with_canal):
    masks = [tooth(number, length_mm=17) for number in (47, 46, 45, 44)]
    found, scan = found_in(masks)
    apex_mm = found[46].shape.apex_mm()
    labels = np.where(np.any(masks, axis=0), 4, 2).astype(np.uint8)
    is_unsure = (np.linalg.norm(POINTS - apex_mm, axis=-1) < 2.5) & (not is_clear)
    segmentation = Segmentation(labels, ROW, np.where(is_unsure, 5, 100).astype(np.uint8))
    course = tuple(tuple(apex_mm + np.array([0, along, -5])) for along in (-9, -3, 3, 9))
    canal = Canal("Right", course, (True,) * 4, 1.2)
    rough = root_gaps.described(found[46], [canal] * with_canal, Labelled(segmentation, {}), scan)
    assert rough.root_doubt == root_gaps.ROUGH
    outlined = Labelled(segmentation, {}, tooth_map=Volume(masks[1].view(np.uint8), ROW))
    one = root_gaps.described(found[46], [canal] * with_canal, outlined, scan)
    one = described_tooth(one, found[46].shape.points_mm, [canal], 0.45)
    assert one.canal_mm == pytest.approx(3.5, abs=0.7)
    assert one.canal_doubts == (() if is_clear else (root_gaps.UNCLEAR,))
