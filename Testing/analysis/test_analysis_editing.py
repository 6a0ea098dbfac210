"""What the Slicer panel does to a result, done in plain Python."""

from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from made_up_head import TRUE_MM

from CBCTJawSegLib import (
    InputError,
    Landmark,
    export_result,
    jaw_hinge,
    merge_teeth,
    open_case,
    redraw_canal,
    renumber_tooth,
    split_tooth,
)
from CBCTJawSegLib.anatomy.editing import NumberedTeeth
from CBCTJawSegLib.anatomy.tooth_points import CUT_OFF, ROUGH
from CBCTJawSegLib.case.corrections import Corrections
from CBCTJawSegLib.case.packed import changes_between, edits_since, has_other_strokes, pack_delivered
from CBCTJawSegLib.case.painted import ERASED
from CBCTJawSegLib.core.result import Anatomy, Canal, Tooth
from CBCTJawSegLib.core.structures import PHARYNX, SINUSES
from CBCTJawSegLib.geometry import Grid, Volume, apply

GRID = Grid.spanning((-20, -8, -16), (20, 8, 6), 0.5)
CANAL = Canal("Right", ((-18.0, 0.0, -12.0), (0.0, 0.0, -12.0)), (True, True), 1.5)


@pytest.fixture
def row(case):
    """Three round teeth. The two that touch, on the patient's right, are both labelled 42, as a guess."""
    teeth = np.zeros(GRID.shape, np.uint8)
    for x, value in ((-13, 42), (-6, 42), (6, 31)):
        teeth[np.linalg.norm(GRID.points_mm() - (x, 0, 0), axis=-1) < 4] = value
    return replace(
        case.result,
        labels=Volume(np.uint8(2) * (teeth > 0), GRID).to_image(),
        extras={"teeth": Volume(teeth, GRID).to_image()},
        anatomy=Anatomy((Tooth(31, (6, 0, 0)), Tooth(42, (-9.5, 0, 0), guess=True))),
    )


def places(result):
    """Each tooth's x coordinate, by its number."""
    return {tooth.value: round(tooth.centre_mm[0]) for tooth in result.anatomy.teeth}


def value_at(image, point_mm):
    return image[image.TransformPhysicalPointToIndex(point_mm)]


@pytest.mark.parametrize(
    ("number", "expected"), [(43, {31: 6, 42: -6, 43: -13}), (41, {31: 6, 41: -6, 42: -13})]
)
def test_a_tooth_is_split_at_its_waist_and_each_part_is_numbered_by_its_side(row, number, expected):
    split = split_tooth(row, 42, number)
    assert places(split) == expected
    assert not any(tooth.guess for tooth in split.anatomy.teeth)
    merged = merge_teeth(split, number, 42)
    assert sitk.Hash(merged.extras["teeth"]) == sitk.Hash(row.extras["teeth"])


def test_renumbering_swaps_with_a_tooth_that_has_the_number_and_leaves_the_original_alone(row):
    swapped = renumber_tooth(row, 42, 31)
    assert [value_at(result.extras["teeth"], (6, 0, 0)) for result in (row, swapped)] == [31, 42]
    assert {tooth.value: tooth.guess for tooth in swapped.anatomy.teeth} == {31: False, 42: True}


@pytest.mark.parametrize(
    ("edit", "tooth", "number", "cause"),
    [
        (renumber_tooth, 36, 37, "no tooth 36"),
        (renumber_tooth, 31, 11, "no number for a tooth of that jaw"),
        (split_tooth, 42, 31, "tooth 31 already"),
        (merge_teeth, 42, 43, "no other tooth 43"),
    ],
)
def test_an_impossible_edit_of_a_tooth_is_refused(row, edit, tooth, number, cause):
    with pytest.raises(InputError, match=cause):
        edit(row, tooth, number)


def test_shifting_pushes_the_neighbours_as_far_as_the_next_gap(row):
    three = split_tooth(row, 42, 41)
    assert places(renumber_tooth(three, 42, 41, shift=True)) == {41: -13, 31: -6, 32: 6}
    assert places(renumber_tooth(three, 41, 42, shift=True)) == {43: -13, 42: -6, 31: 6}
    with pytest.raises(InputError, match="no number left for tooth 41"):
        renumber_tooth(three, 42, 38, shift=True)


def test_a_landmark_goes_with_the_number_of_its_tooth(row):
    upright = ((1, 0, 0), (0, -1, 0), (0, 0, -1))
    row = replace(row, anatomy=Anatomy(tuple(replace(tooth, axes=upright) for tooth in row.anatomy.teeth)))
    renumbered = renumber_tooth(row, 31, 41)
    assert renumbered.landmarks["LR1O"].position_mm == pytest.approx((6, 0, 3.5), abs=0.3)
    assert renumber_tooth(renumbered, 41, 32).landmarks["LR1O"].note == "tooth missing"


def test_a_result_without_numbered_teeth_is_refused(case):
    with pytest.raises(InputError, match="no numbered teeth"):
        renumber_tooth(case.result, 31, 32)


def test_corrected_numbers_carry_over_to_a_tooth_that_has_grown(row):
    corrected = NumberedTeeth(Volume.of(row.extras["teeth"])).renumbered(31, 32)
    rerun = Volume.of(row.extras["teeth"])
    rerun.array[np.linalg.norm(GRID.points_mm() - (6, 0, 0), axis=-1) < 5] = 31
    carried = NumberedTeeth(rerun).numbered_as(corrected.labels, frozenset()).labels.array
    assert np.array_equal(carried, np.where(rerun.array == 31, 32, rerun.array))


def test_a_redrawn_canal_moves_its_tube_and_the_distance_of_the_root_above_it(row):
    first = redraw_canal(row, CANAL)
    second = redraw_canal(first, replace(CANAL, points_mm=((-18.0, 0.0, -9.0), (0.0, 0.0, -9.0))))
    assert [value_at(second.extras["canals"], (-9, 0, z)) for z in (-12, -9)] == [0, 1]
    gaps = [result.anatomy.teeth[1].canal_mm for result in (first, second)]
    assert gaps == pytest.approx([6.5, 3.5], abs=0.3)
    assert len(second.anatomy.canals) == 1


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"side": "right"}, "side"),
        ({"points_mm": ((0, 0, 0),)}, "two points"),
        ({"seen": (True,)}, "whether it is seen"),
        ({"radius_mm": 0}, "radius"),
    ],
)
def test_a_canal_that_cannot_be_drawn_is_refused(row, change, cause):
    with pytest.raises(InputError, match=cause):
        redraw_canal(row, replace(CANAL, **change))


def test_opening_the_mouth_lowers_the_chin_and_keeps_the_condyles_in_place(case):
    opening = jaw_hinge(case.result).opening(20)
    moves = {label: apply(opening, TRUE_MM[label]) - TRUE_MM[label] for label in ("Pog", "RCo", "LCo")}
    assert moves["Pog"][2] < -15
    assert max(np.linalg.norm(moves["RCo"]), np.linalg.norm(moves["LCo"])) < 2


def test_edits_add_up_until_a_new_stroke_covers_them():
    def voxels(*values):
        return np.array([[values]], np.uint8)

    delivered = voxels(1, 2, 2, 0)
    assert edits_since(pack_delivered(delivered, None, None), delivered, None) is None
    packed = pack_delivered(delivered, voxels(1, 0, 0, 0), None)
    edited = voxels(1, 0, 1, 2)
    assert np.array_equal(edits_since(packed, edited, None), voxels(1, ERASED, 1, 2))
    assert np.array_equal(edits_since(packed, edited, voxels(2, 0, 0, 0)), voxels(0, ERASED, 1, 2))
    assert np.array_equal(changes_between(delivered, edited), voxels(0, 2, 3, 1))


def test_a_stroke_that_is_repainted_as_another_kind_is_a_new_stroke():
    labels = np.array([[[1, 2]]], np.uint8)
    first = np.array([[[5, 0]]], np.uint8)
    second = np.array([[[3, 0]]], np.uint8)
    packed = pack_delivered(labels, first, first)
    assert not has_other_strokes(packed, first) and edits_since(packed, labels, first) is not None
    assert has_other_strokes(packed, second) and edits_since(packed, labels, second) is None
    of_format_1 = np.array([[[1 + 8 + 16, 2]]], np.uint8)
    assert not has_other_strokes(of_format_1, first) and edits_since(of_format_1, labels, first) is not None


@pytest.mark.parametrize(("doubt", "status"), [("", "automatic"), (ROUGH, "doubtful"), (CUT_OFF, "absent")])
def test_renumbering_makes_a_root_tip_no_surer(row, doubt, status):
    incisor = Tooth(31, (6, 0, 0), root_doubt=doubt, axes=((1, 0, 0), (0, -1, 0), (0, 0, -1)))
    before = replace(row, anatomy=Anatomy((incisor, row.anatomy.teeth[1])))
    landmarks = renumber_tooth(before, 31, 41).landmarks
    assert (landmarks["LR1O"].status, landmarks["LR1R"].status) == ("automatic", status)


@pytest.mark.parametrize(("erased_x_mm", "narrowest_mm2"), [(-10, 120), (10, None)])
def test_the_narrowest_section_is_dropped_only_if_the_pharynx_is_edited(row, erased_x_mm, narrowest_mm2):
    x = GRID.points_mm()[..., 0]
    air = Volume(np.where(x < 0, SINUSES["Right"], PHARYNX).astype(np.uint8), GRID)
    before = replace(row, extras={"air": air.to_image()}, anatomy=Anatomy(narrowest_mm2=120))
    edits = Volume(np.uint8(ERASED) * (np.abs(x - erased_x_mm) < 2), GRID)
    after = open_case(before).corrected(Corrections(edits={"air": edits})).result
    assert after.anatomy.narrowest_mm2 == narrowest_mm2


def test_an_export_holds_the_corrected_teeth_and_replaces_nothing_unasked(row, tmp_path):
    paths = export_result(
        renumber_tooth(row, 31, 32), tmp_path, ["STL", "nifti"], structures=["jaws", "teeth"]
    )
    names = ["labels.nii.gz", "mandible.stl", "teeth.nii.gz", "tooth_32.stl", "tooth_42.stl"]
    assert [path.name for path in paths] == names
    assert value_at(sitk.ReadImage(tmp_path / "teeth.nii.gz"), (6, 0, 0)) == 32
    with pytest.raises(InputError, match="already holds"):
        export_result(row, tmp_path, "nifti")
    with pytest.raises(InputError, match="needs the scan"):
        export_result(row, tmp_path / "report", "html")
    assert not (tmp_path / "report").exists()


def test_a_result_folder_is_exported_with_a_report(case, saved, tmp_path):
    (report,) = export_result(saved, tmp_path, "html", scan=case.scan, edited=True)
    assert "was edited" in report.read_text("utf-8")


@pytest.mark.parametrize("has_map_of_teeth", [True, False])
def test_a_root_that_is_painted_longer_in_the_jaws_never_keeps_its_old_distance(row, has_map_of_teeth):
    before = redraw_canal(row, replace(CANAL, points_mm=((-18.0, 0.0, -12.0), (18.0, 0.0, -12.0))))
    tip = Landmark((6.0, 0.0, -4.0), "automatic", 0.9)
    extras = {name: image for name, image in before.extras.items() if has_map_of_teeth or name != "teeth"}
    before = replace(before, landmarks={"LR1R": tip}, extras=extras)
    x, y, z = np.moveaxis(GRID.points_mm(), -1, 0)
    root = Volume(np.uint8(4) * ((np.hypot(x - 6, y) < 1.2) & (z < -2) & (z > -8.2)), GRID)
    after = open_case(before).corrected(Corrections(edits={"jaws": root})).result
    (old,), (new,) = ([tooth for tooth in one.anatomy.teeth if tooth.value == 31] for one in (before, after))
    if has_map_of_teeth:
        assert new.canal_mm == pytest.approx(old.canal_mm - 4.5, abs=0.3) and not new.canal_doubts
    else:
        assert "edited since" in new.root_doubt and not old.root_doubt
    assert after.landmarks["LR1R"].status == "doubtful"
