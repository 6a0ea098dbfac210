"""A figure is withheld or marked by what it rests on; and what is fitted to the bone."""

from dataclasses import replace

import numpy as np
import pytest
from made_up_head import head

from CBCTJawSegLib import InputError, Landmark, measure, nudge_frame, save_result
from CBCTJawSegLib.anatomy.cephalometry.field import Field
from CBCTJawSegLib.anatomy.cephalometry.planes import head_frame, reference_planes
from CBCTJawSegLib.anatomy.gonions import gonion_on_bone
from CBCTJawSegLib.anatomy.symmetry import midsagittal_plane
from CBCTJawSegLib.anatomy.volumes import narrowest_section, volume_figures
from CBCTJawSegLib.core.field_of_view import FieldOfView
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.result import Anatomy, Quality, Region, Tooth
from CBCTJawSegLib.geometry import Grid, Volume, about, apply

COARSE = Grid.spanning((-90, -90, -90), (90, 90, 90), 45)


def with_region(case, name, figures):
    return replace(
        case.result, quality=Quality("doubtful", regions=(Region(name, "check", "Faint.", figures),))
    )


@pytest.mark.parametrize(
    ("region", "resting_on_it"),
    [
        ("Left condyle", {"ramus_height_left_mm", "condylar_volume_left_mm3"}),
        ("Right body", {"body_length_right_mm"}),
        ("Left ramus", {"ramus_height_left_mm", "body_length_left_mm", "FMA_deg", "SN_MP_deg", "IMPA_deg"}),
    ],
)
def test_just_the_figures_that_rest_on_a_region_are_marked_or_withheld(case, region, resting_on_it):
    sound, doubtful, missing = (
        measure(with_region(case, region, figures), case.scan).measurements
        for figures in ("given", "marked", "withheld")
    )
    assert {key for key, one in doubtful.items() if one.doubtful != sound[key].doubtful} == resting_on_it
    assert {key for key, one in missing.items() if one.value is None} == resting_on_it
    for key in resting_on_it:
        assert f"the {region.lower()} is to be checked" in doubtful[key].remark
        assert f"the {region.lower()} is missing" in missing[key].remark


def test_a_ramus_without_its_condyle_gets_no_height(case):
    labels = Volume.of(case.result.labels)
    x, y, z = np.moveaxis(labels.grid.points_mm(), -1, 0)
    labels.array[(labels.array == 2) & (x > 0) & (y > 45) & (z > 27)] = 0
    figures = measure(replace(case.result, labels=labels.to_image())).measurements
    assert "left condyle does not reach its joint" in figures["ramus_height_left_mm"].note
    assert figures["ramus_height_left_mm"].value is None and figures["ramus_height_right_mm"].value


def test_a_sinus_that_the_field_cuts_gets_no_volume_and_a_cut_jaw_is_marked():
    result = head(top_mm=50).result
    grid = Grid.of(result.labels)
    air = sum(
        value * (np.linalg.norm(grid.points_mm() - centre, axis=-1) < 10)
        for value, centre in ((1, (-25, 10, 25)), (2, (25, 10, 45)))
    )
    result = replace(result, extras={"air": Volume(air.astype(np.uint8), grid).to_image()})
    figures = volume_figures(result, result.volumes_mm3(), Field.of_grid(grid))
    assert figures["right_sinus"].value == pytest.approx(4.19, rel=0.03) and not figures["right_sinus"].remark
    assert (
        figures["left_sinus"].value is None and "cuts the left maxillary sinus" in figures["left_sinus"].note
    )
    assert figures["maxilla"].doubtful and not figures["mandible"].doubtful


@pytest.mark.parametrize(("level_mm", "is_cut"), [(25, False), (45, True)])
def test_the_narrowest_section_of_a_pharynx_that_the_field_cuts_is_marked(level_mm, is_cut):
    result = head(top_mm=50).result
    grid = Grid.of(result.labels)
    air = 3 * (np.linalg.norm(grid.points_mm() - (0, 30, level_mm), axis=-1) < 10).astype(np.uint8)
    result = replace(result, extras={"air": Volume(air, grid).to_image()})
    volumes = volume_figures(result, result.volumes_mm3(), Field.of_grid(grid))
    section = narrowest_section(Anatomy(narrowest_mm2=120), volumes)
    assert section.value == 120 and bool(section.doubtful) == is_cut


@pytest.mark.parametrize("seed", range(5))
def test_the_occlusal_plane_is_fitted_to_whichever_teeth_are_there(case, seed):
    rng = np.random.default_rng(seed)
    turn = about((0, 0, 0), rotation(*rng.normal(0, 12, 3)))
    teeth = []
    for quadrant, side, up in ((1, -1, 1), (2, 1, 1), (3, 1, -1), (4, -1, -1)):
        for place in (1, *rng.choice(range(2, 8), 3, replace=False)):
            angle = place * 0.24
            # One molar has overerupted into a gap.
            height = up * 0.5 - 5 * ((quadrant, place) == (1, 6))
            tip = (side * 25 * np.sin(angle), 10 - 28 * np.cos(angle), height)
            axes = ((1, 0, 0), (0, -1, 0), (0, 0, up))
            teeth.append(Tooth(10 * quadrant + int(place), tip, tip_mm=tip, axes=axes).moved(turn))
    result = replace(case.result, anatomy=Anatomy(tuple(teeth)))
    plane = reference_planes({}, result)["occlusal"]
    assert (
        np.degrees(np.linalg.norm(plane.normal - turn[:3, 2])) < 1.5
        and abs(plane.height_mm(np.zeros(3))) < 0.4
    )


def test_the_midsagittal_plane_is_that_of_the_upper_face_wherever_the_model_was_put():
    motion = about((0, 0, 0), rotation(3, -4, 6), (2, 0, 0))
    labels = Volume.of(head(motion).result.labels)
    field = FieldOfView.filling(labels.grid)
    point_mm, normal = midsagittal_plane(labels, field, Warp.linear(np.eye(4), COARSE))
    assert np.degrees(np.linalg.norm(normal - motion[:3, 0])) < 0.3
    assert abs(apply(np.linalg.inv(motion), point_mm)[0]) < 0.2
    lower_face = FieldOfView.filling(labels.grid.crop(np.s_[0:70, 0:100, 0:110]))
    assert midsagittal_plane(labels, lower_face, Warp.linear(motion, COARSE)) is None


@pytest.mark.parametrize("gonial_angle_deg", [110, 125, 140])
def test_the_gonion_lies_on_the_bisector_of_the_borders(gonial_angle_deg):
    """The angle of the jaw is a wedge whose corner is rounded with a radius of 12 mm."""
    grid = Grid.spanning((40, -10, -45), (50, 70, 50), 0.5)
    offsets = grid.points_mm()[..., 1:] - (40, -5)
    turns = np.radians([-10, -10 - (180 - gonial_angle_deg)])
    normals = np.column_stack([np.cos(turns), np.sin(turns)])
    direction = np.arctan2(offsets[..., 1], offsets[..., 0])
    in_corner = (direction < turns[0]) & (direction > turns[1])
    depth_mm = np.where(in_corner, np.linalg.norm(offsets, axis=-1), (offsets @ normals.T).max(axis=-1))
    labels = Volume(np.uint8(2) * ((depth_mm < 12) & (np.abs(grid.points_mm()[..., 0] - 45) < 3)), grid)
    true_mm = np.array([45, 40 + 12 * np.cos(turns.mean()), -5 + 12 * np.sin(turns.mean())])
    start = Landmark(tuple(true_mm + np.array([0, -4, -2])), "automatic")
    still = Warp.linear(np.eye(4), COARSE)
    found = gonion_on_bone(start, labels, FieldOfView.filling(grid), still)
    assert found.status == "automatic" and np.linalg.norm(found.position_mm - true_mm) < 1
    cut = FieldOfView.filling(grid.crop(np.s_[0:75, 0:161, 0:21]))
    assert gonion_on_bone(start, labels, cut, still).status == "doubtful"


@pytest.mark.parametrize("frame", ["frankfort", "occlusal"])
def test_a_nudge_turns_the_head_in_its_frame_and_is_saved(case, frame, tmp_path):
    save_result(nudge_frame(case.result, 2, -3, 4), tmp_path / "nudged", scan=case.scan)
    before, after = (measure(result, case.scan) for result in (case.result, tmp_path / "nudged"))
    plain, nudged = (head_frame(one.landmarks, frame, one.result).axes for one in (before, after))
    assert nudged @ plain.T == pytest.approx(rotation(-2, 3, 4), abs=2e-3)
    cants = [one.measurements["occlusal_cant_deg"].value for one in (before, after)]
    assert cants[1] - cants[0] == pytest.approx(3, abs=0.2)
    with pytest.raises(InputError, match="at most 20 degrees"):
        nudge_frame(case.result, float("nan"))
