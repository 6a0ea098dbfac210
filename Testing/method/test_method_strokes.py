"""The rules of strokes, on made-up jaws."""

import numpy as np
import pytest

from CBCTJawSegLib.case.corrections import Corrections
from CBCTJawSegLib.case.identity import scan_digest
from CBCTJawSegLib.convex.refine import Segmentation
from CBCTJawSegLib.convex.strokes import REACH_MM, obey_strokes
from CBCTJawSegLib.core.bone_level import CorrectedGrey
from CBCTJawSegLib.core.filters import blur, distance_mm
from CBCTJawSegLib.core.structures import JAW_OF
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.pipeline.corrections import enforce_corrections

GRID = Grid.spanning((-45, -20, -20), (45, 20, 20), 0.8)
POINTS = GRID.points_mm()


def ball(centre, radius):
    return np.linalg.norm(POINTS - np.float32(centre), axis=-1) < radius


def box(*sides):
    return np.all(
        [(low < POINTS[..., n]) & (POINTS[..., n] < high) for n, (low, high) in enumerate(sides)], 0
    )


def obeyed(labels, strokes, grey=None):
    labels = labels.astype(np.uint8)
    strokes = Volume(strokes.astype(np.uint8), GRID)
    grey = Volume(np.float32(labels > 0 if grey is None else grey), GRID)
    after = obey_strokes(Segmentation(labels, GRID, np.full_like(labels, 100)), CorrectedGrey(grey), strokes)
    enforce_corrections(Corrections(strokes=strokes), after)
    return after.array


@pytest.mark.parametrize("seed", range(12))
def test_a_stroke_is_obeyed_stays_near_and_ignores_distant_ones(seed):
    rng = np.random.default_rng(seed)
    solid, upper, tooth = (blur(Volume(rng.normal(size=GRID.shape), GRID), mm).array > 0 for mm in (2, 8, 4))
    labels = solid * (2 - upper + 2 * tooth)
    grey = solid + rng.normal(0, 0.2, GRID.shape)
    kinds = rng.choice([1, 2, 3, 5], 2)
    marks = [ball((x, *rng.uniform(-8, 8, 2)), rng.uniform(1, 4)) for x in (-22, 22)]
    alone = [obeyed(labels, kind * mark, grey) for kind, mark in zip(kinds, marks, strict=True)]
    for kind, mark, after in zip(kinds, marks, alone, strict=True):
        under = after[mark] > 2 if kind == 3 else np.take(JAW_OF, after[mark]) == kind % 5
        assert under.all()
        assert distance_mm(Volume(mark, GRID))[after != labels].max(initial=0) <= REACH_MM
    together = obeyed(labels, kinds[0] * marks[0] + kinds[1] * marks[1], grey)
    assert np.array_equal(together, np.where(POINTS[..., 0] < 0, *alone))


def test_a_stroke_takes_the_loose_piece_that_it_touches_and_not_the_one_beside():
    piece = box((-12, 8), (-2, 2), (-2, 2))
    beside = box((-45, 45), (3.5, 9), (-9, 9))
    assert np.array_equal(obeyed(2 * (piece | beside), 5 * ball((0, 0, 0), 1.5)), 2 * beside)


def test_a_stroke_that_touches_nothing_changes_nothing():
    crown = 4 * ball((0, 0, 0), 4)
    assert np.array_equal(obeyed(crown, 5 * ball((7, 0, 0), 1.8)), crown)


def test_a_stroke_on_a_bracket_spares_the_crown():
    tooth = box((-4, 4), (-4, 4), (-18, 6))
    bracket = box((4, 7), (-1.5, 1.5), (0, 3))
    jaw = box((-45, 45), (-6, 6), (-20, -3))
    after = obeyed(np.where(tooth | bracket, 4, 2 * jaw), 5 * ball((6, 0, 1.5), 1.3))
    assert np.mean(after[bracket] == 0) > 0.8 and np.mean(after[tooth] == 4) > 0.99


def test_a_condyle_goes_to_the_mandible_as_far_as_the_joint():
    skull = box((-45, 45), (-20, 20), (5.5, 14))
    head = ball((0, 0, 0), 5)
    neck = box((-3, 3), (-3, 3), (-20, 0)) & ~head
    bridge = box((-1, 1), (-1, 1), (4, 6)) & ~head & ~skull
    after = obeyed(np.where(skull | head | bridge, 1, 2 * neck), 2 * ball((0, 0, -1), 1.5))
    assert (after[head] == 2).mean() > 0.98 and (after[skull] == 1).all()


@pytest.mark.parametrize("radius_mm", [1.3, 2.4])
def test_a_tooth_stroke_along_a_missed_root_gives_that_root_at_its_own_width(radius_mm):
    jaw = box((-45, 45), (-8, 8), (-20, 0))
    root = box((-9, 9), (-9, 9), (-14, 0)) & (np.linalg.norm(POINTS[..., :2], axis=-1) < radius_mm)
    stroke = box((-1, 1), (-1, 1), (-13, -1))
    is_tooth = obeyed(2 * jaw, 3 * stroke, np.where(root, 1.0, 0.3 * jaw)) == 4
    assert is_tooth[root].mean() > 0.9 and not is_tooth[~root].any()
    in_dense_bone = obeyed(2 * jaw, 3 * stroke)
    assert np.array_equal(in_dense_bone == 4, stroke) and np.array_equal(in_dense_bone > 0, jaw)


def test_a_stroke_that_agrees_holds_another_back():
    bar = box((-45, 45), (-3, 3), (-3, 3))
    wrong = 5 * ball((0, 0, 0), 1.5)
    beyond = bar & box((4, 5), (-9, 9), (-9, 9))
    assert not obeyed(2 * bar, wrong)[beyond].any()
    assert obeyed(2 * bar, wrong + 2 * ball((5.5, 0, 0), 1.5))[beyond].all()


def test_a_new_stroke_lifts_an_older_edit_and_an_old_one_does_not():
    edits, strokes = (Volume(np.uint8(value) * ball((0, 0, 0), mm), GRID) for value, mm in ((5, 4), (2, 2)))
    lifted = Corrections(edits={"jaws": edits}).then(Corrections(strokes=strokes))
    assert np.count_nonzero(lifted.edits["jaws"].array) == np.count_nonzero(edits.array) - np.count_nonzero(
        strokes.array
    )
    held = Corrections(strokes=strokes, edits={"jaws": edits}).then(Corrections(strokes=strokes))
    assert np.count_nonzero(held.edits["jaws"].array) == np.count_nonzero(edits.array)


def test_an_edit_erases_with_5_and_otherwise_gives_its_own_value():
    edits = 5 * ball((-9, 0, 0), 3) + 6 * ball((9, 0, 0), 3)
    labels = Volume(np.full(GRID.shape, 2, np.uint8), GRID)
    enforce_corrections(Corrections(edits={"jaws": Volume(np.uint8(edits), GRID)}), labels)
    assert np.array_equal(labels.array, np.select([edits == 5, edits == 6], [0, 6], 2))


def test_the_digest_by_which_stored_corrections_find_their_scan_stays():
    scan = Volume(np.arange(24, dtype=np.int16).reshape(2, 3, 4), Grid.spanning((0, 0, 0), (3, 2, 1), 1.0))
    assert scan_digest(scan)[:16] == "076ecf8556667078"
