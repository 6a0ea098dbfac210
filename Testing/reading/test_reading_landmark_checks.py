"""Plausible heads pass in any subset; swaps and impossible distances are caught by name."""

from itertools import combinations

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.landmark_types import DEFINITIONS, Landmark
from CBCTJawSegLib.reading.landmark_checks import as_landmarks, check_landmarks

from .made_up_landmarks import HEAD

SIDES = [("ROr", "LOr"), ("RGo", "LGo"), ("UR6MB", "UL6MB"), ("LR6MB", "LL6MB")]
OPPOSED = [("UR1O", "LR1O"), ("UR1R", "LR1R"), ("UR6MB", "LR6MB"), ("UL6MB", "LL6MB")]
TEETH = [label for label in HEAD if DEFINITIONS[label].on_tooth]


def head(turn=(0, 0, 0), opening=0, jaw_shift=(0, 0, 0), scale=1):
    hinge = np.array([0, 20, 20])
    points = {}
    for label, point in HEAD.items():
        if DEFINITIONS[label].jaw == "lower":
            point = Rotation.from_euler("x", opening, degrees=True).apply(point - hinge) + hinge + jaw_shift
        points[label] = Rotation.from_rotvec(turn, degrees=True).apply(point) * scale + (100, -200, 900)
    return points


def random_head(rng):
    axis = rng.normal(size=3)
    turn = axis / np.linalg.norm(axis) * rng.choice([30, rng.uniform(0, 30)])
    shift = rng.uniform((-12, -18, -5), (12, 15, 3))
    points = head(turn, rng.choice([0, rng.uniform(0, 35)]), shift, rng.uniform(0.75, 1.2))
    return {label: point + rng.normal(0, 1.5, 3) for label, point in points.items()}


def swapped(points, *pairs):
    other = dict(pairs) | {b: a for a, b in pairs}
    return {other.get(label, label): point for label, point in points.items()}


def only(points, labels):
    return {label: points[label] for label in labels}


def verdict(points):
    try:
        check_landmarks(points)
    except InputError as error:
        return str(error)
    return "passes"


def test_tilted_open_and_deformed_heads_pass_in_any_subset():
    rng = np.random.default_rng(0)
    for _ in range(150):
        points = random_head(rng)
        assert verdict(points) == "passes"
        assert verdict(only(points, rng.permutation(list(HEAD))[: rng.integers(0, 9)])) == "passes"


@pytest.mark.parametrize(
    "jaw_shift", [(0, -20, 0), (0, 18, 6), (14, 0, 0)], ids=["reversed", "deep", "cross"]
)
@pytest.mark.parametrize("pitch", [-30, 30])
def test_every_pair_of_a_bad_bite_passes(jaw_shift, pitch):
    points = head((pitch, 0, 0), jaw_shift=jaw_shift)
    assert {verdict(only(points, pair)) for pair in combinations(HEAD, 2)} == {"passes"}


@pytest.mark.parametrize("label", HEAD)
def test_one_point_may_be_8_mm_off(label):
    for shift in np.vstack([np.eye(3), -np.eye(3)]) * 8:
        assert verdict(HEAD | {label: HEAD[label] + shift}) == "passes"


@pytest.mark.parametrize("pair", SIDES)
def test_left_and_right_swapped(pair):
    rng = np.random.default_rng(1)
    for _ in range(8):
        points = random_head(rng)
        for wrong in (swapped(points, pair), swapped(only(points, pair), pair)):
            assert f"Left and right look swapped: check {pair[0]}, {pair[1]}." in verdict(wrong)
        wrong = only(swapped(points, *SIDES), [*pair, "Me", "N"])
        assert "Left and right" in verdict(wrong)


def test_all_sides_swapped_or_mirrored():
    assert "Left and right" in verdict(swapped(HEAD, *SIDES))
    assert "Left and right" in verdict({label: (-x, y, z) for label, (x, y, z) in HEAD.items()})


def test_one_side_alone_is_caught_beside_the_midline():
    assert "Left and right" in verdict(only(swapped(HEAD, *SIDES), ["RGo", "Me", "N", "PNS"]))
    assert "Left and right" in verdict(only(swapped(HEAD, *SIDES), ["UR6MB", "UR1O", "UR1R", "PNS"]))


@pytest.mark.parametrize("labels", [list(HEAD), TEETH])
def test_upper_and_lower_swapped(labels):
    rng = np.random.default_rng(2)
    for _ in range(8):
        assert "Upper and lower" in verdict(only(swapped(random_head(rng), *OPPOSED), labels))


@pytest.mark.parametrize("labels", [["UR1R", "LR1R"], ["UR1R", "UR1O"], ["LR1R", "LR1O", "Me"]])
@pytest.mark.parametrize("pitch", [-20, 0, 20])
def test_upper_and_lower_swapped_in_a_small_subset(labels, pitch):
    assert "Upper and lower" in verdict(only(swapped(head((pitch, 0, 0)), *OPPOSED), labels))


@pytest.mark.parametrize("pair", [("UR1O", "LR1O"), ("UL6MB", "LL6MB")])
def test_swapped_crowns_can_be_told_only_in_an_open_mouth(pair):
    assert verdict(swapped(HEAD, pair)) == "passes"
    assert "Upper and lower" in verdict(swapped(head(opening=16), pair))
    assert "Upper and lower" in verdict(swapped(only(head(opening=35), pair), pair))


@pytest.mark.parametrize("pair", [("N", "Me"), ("UR1O", "UR1R"), ("PNS", "N")])
def test_any_two_swapped_are_named(pair):
    message = verdict(swapped(HEAD, pair))
    assert "swapped" in message and all(label in message for label in pair)


def test_ras_taken_for_lps():
    assert "RAS" in verdict(head((0, 0, 180)))


@pytest.mark.parametrize("turn", [(0, 180, 0), (90, 0, 0), (0, -90, 0)])
def test_a_head_stored_in_another_pose_passes_but_not_its_mirror_image(turn):
    assert verdict(head(turn)) == "passes"
    assert "swapped" in verdict(swapped(head(turn), *SIDES))


@pytest.mark.parametrize("scale", [0, 0.001, 0.1, 2.5, 10])
def test_impossible_distances(scale):
    assert "mm apart" in verdict(head(scale=scale))
    assert "mm apart" in verdict(only(head(scale=scale), ["RGo", "LGo"]))


def test_automatic_points_show_the_pose_but_are_not_judged():
    turned = head((0, 0, 180))
    automatic = {label: Landmark(point, "automatic") for label, point in turned.items()}
    assert verdict(automatic | only(turned, ["RGo", "LGo"])) == "passes"
    assert verdict(automatic | {"Me": Landmark((0, 0, 0), "automatic"), "N": turned["N"]}) == "passes"


def test_an_edited_point_on_the_far_side_of_its_automatic_partner():
    automatic = {label: Landmark(point, "automatic") for label, point in HEAD.items()}
    assert "Left and right" in verdict(automatic | {"RGo": HEAD["LGo"]})


def test_labels_in_any_spelling():
    given = {"orr": [1, 2, 3], "GoL": np.arange(3), " MENTON ": None, "ur1o": Landmark((1, 2, 3), "absent")}
    assert as_landmarks(given) == {
        "ROr": Landmark((1, 2, 3)),
        "LGo": Landmark((0, 1, 2)),
        "Me": Landmark(None, "skipped"),
        "UR1O": Landmark(None, "absent"),
    }


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"UR10": (1, 2, 3)}, "Did you mean UR1O"),
        ({"N'": (1, 2, 3)}, "Unknown landmark: N on the skin."),
        ({"Smith_John": (1, 2, 3)}, "Unknown landmark: number 1 of those given."),
        ({"ROr": (1, 2, 3), "OrR": (1, 2, 3)}, "twice"),
        ({"Me": (1, 2)}, "three finite"),
        ({"Me": "123"}, "three finite"),
        ({"Me": (1, 2, np.nan)}, "three finite"),
        ({"Me": Landmark(None)}, "three finite"),
        ([(1, 2, 3)], "map labels"),
    ],
)
def test_bad_landmarks_are_refused_by_name(given, cause):
    assert cause in verdict(given)
