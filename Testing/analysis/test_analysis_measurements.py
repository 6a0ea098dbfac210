"""Planes and measurements on constructed points, whose values are known exactly."""

import numpy as np
import pytest

from CBCTJawSegLib.anatomy.cephalometry.measurements import measure_landmarks
from CBCTJawSegLib.anatomy.cephalometry.planes import head_frame, reference_planes
from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.landmark_types import Landmark
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.geometry import about, apply


def ray(degrees, length):
    """In the lateral view, turned from forward toward down."""
    return length * np.array([0, -np.cos(np.radians(degrees)), -np.sin(np.radians(degrees))])


def constructed():
    """The Frankfort plane is z = 0. SN rises by 7 degrees, and the occlusal plane falls by 10."""
    left = np.array([1, 0, 0])
    nasion = np.array([0, -90, 30])
    bite = np.array([0, -92, -50])
    gonions = (0, -15, -55)
    forward = ray(10, 1)
    up = ray(-80, 1)
    menton = gonions + ray(25, 72)
    upper = bite + 1.5 * forward - up
    lower = bite - 1.5 * forward + up
    molars = bite - 30 * forward
    return {
        **{"N": nasion, "S": nasion - ray(-7, 70), "Ba": (0, 5, -15), "Me": menton + 4 * left},
        **{"A": nasion + ray(173 - 82, 55), "B": nasion + ray(173 - 79, 95)},
        **{"RPo": (-58, 0, 0), "LPo": (58, 0, 0), "ROr": (-33, -75, 0), "LOr": (33, -75, 0)},
        **{
            "RGo": gonions - 50 * left,
            "LGo": gonions + 50 * left,
            "RCo": (-50, -15, -1),
            "LCo": (50, -15, -4),
        },
        **{
            "UR1O": upper,
            "UR1R": upper - ray(173 - 104, 23),
            "LR1O": lower,
            "LR1R": lower - ray(205 + 93, 21),
        },
        **{"UR6MB": molars - 25 * left + up, "LR6MB": molars - 25 * left - up},
        **{"UL6MB": molars + 25 * left - up, "LL6MB": molars + 25 * left + up},
        **{"ANS": (0, -95, -22), "PNS": (0, -45, -22)},
    }


def placed(motion=None, **changes):
    motion = np.eye(4) if motion is None else motion
    return {
        n: Landmark(tuple(apply(motion, np.array(p, float))), "automatic") for n, p in constructed().items()
    } | changes


@pytest.mark.parametrize("turn", [(0, 0, 0), (17, -9, 23), (170, 80, -100)])
def test_every_measurement_is_exact_in_any_head_position(turn):
    points = constructed()
    expected = {
        **{"SNA_deg": 82, "SNB_deg": 79, "ANB_deg": 3, "Wits_mm": (points["A"] - points["B"]) @ ray(10, 1)},
        **{"FMA_deg": 25, "SN_MP_deg": 32, "U1_SN_deg": 104, "IMPA_deg": 93, "interincisal_deg": 131},
        **{"overjet_mm": 3, "overbite_mm": 2, "chin_deviation_mm": 4},
        "occlusal_cant_deg": np.degrees(np.arcsin(2 * np.cos(np.radians(10)) / np.hypot(50, 2))),
        **{"ramus_height_right_mm": 54, "ramus_height_left_mm": 51},
        **{"body_length_right_mm": 90, "body_length_left_mm": np.hypot(72, 46)},
        **{"condylar_volume_right_mm3": None, "condylar_volume_left_mm3": None},
    }
    measured = measure_landmarks(placed(about((5, 6, 7), rotation(*turn), (30, -200, 1000))))
    assert {key: one.value for key, one in measured.items()} == pytest.approx(expected, abs=1e-9)


def test_a_jaw_in_front_of_the_other_changes_the_signs():
    points = placed()
    swapped = points | {"A": points["B"], "B": points["A"], "UR1O": points["LR1O"], "LR1O": points["UR1O"]}
    before = measure_landmarks(points)
    after = measure_landmarks(swapped)
    for key in ("ANB_deg", "Wits_mm", "overjet_mm", "overbite_mm"):
        assert after[key].value == pytest.approx(-before[key].value)


def test_a_value_is_marked_by_a_doubtful_point_and_withheld_without_one():
    doubtful = Landmark(placed()["S"].position_mm, "doubtful", 0.2)
    measured = measure_landmarks(
        placed(S=doubtful, B=Landmark(None, "absent"), LGo=Landmark(None, "skipped"))
    )
    assert {key for key, one in measured.items() if one.doubtful} == {"SNA_deg", "U1_SN_deg"}
    assert measured["SNA_deg"].remark == "doubtful: the sella (S) is uncertain"
    assert (measured["ANB_deg"].value, measured["ANB_deg"].note) == (None, "point B was not found")
    assert measured["FMA_deg"].value is measured["body_length_left_mm"].value is None
    assert measured["body_length_right_mm"].text == "90.0 mm"


def test_points_that_coincide_give_no_value():
    measured = measure_landmarks(placed(S=placed()["N"]))
    assert measured["SNA_deg"].value is None
    assert "coincide" in measured["SNA_deg"].note


def test_the_frame_undoes_the_heads_position_and_never_mirrors():
    motion = about((0, 0, 0), rotation(20, -15, 30), (10, 20, 30))
    points = placed(motion)
    assert head_frame(points).scan_to_head == pytest.approx(np.linalg.inv(motion), abs=1e-9)
    planes = reference_planes(points)
    assert planes["occlusal"].normal == pytest.approx(motion[:3, :3] @ ray(-80, 1))
    assert planes["mandibular"].normal == pytest.approx(motion[:3, :3] @ ray(-65, 1))
    swapped = points | {
        a: points[b] for pair in (("ROr", "LOr"), ("RPo", "LPo")) for a, b in (pair, pair[::-1])
    }
    assert np.linalg.det(head_frame(swapped).axes) == pytest.approx(1)


def test_a_small_field_gets_the_occlusal_frame_and_its_dental_values():
    small = placed(**dict.fromkeys(("N", "S", "Ba", "ROr", "LOr", "RPo", "LPo"), Landmark(None, "absent")))
    frame = head_frame(small)
    assert frame.name == "occlusal"
    assert apply(frame.scan_to_head, small["UR1O"].position_mm) == pytest.approx((0, -1.5, -1))
    assert measure_landmarks(small)["overjet_mm"].value == pytest.approx(3)
    with pytest.raises(InputError, match="Frankfort frame is not defined: the right orbitale"):
        head_frame(small, "frankfort")
