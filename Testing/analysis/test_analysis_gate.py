"""What comes back in a result's files is taken if it is a correction, and refused by name if it is not."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from made_up_head import head

from CBCTJawSegLib import InputError, load_result, measure, open_case, save_result
from CBCTJawSegLib.case.delivered import copies_of, label_maps
from CBCTJawSegLib.case.identity import ScanIdentity
from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.core.filters import rescale
from CBCTJawSegLib.evaluation.evaluate import evaluate
from CBCTJawSegLib.geometry import Grid, Volume, bounding_box
from CBCTJawSegLib.writing.volumes import write_segmentation

array = sitk.GetArrayFromImage
CHIN_MM = (0, -16, -29)


@pytest.fixture(scope="module")
def made():
    """A head that lies off the middle of its scan, as every patient does."""
    motion = np.eye(4)
    motion[:3, 3] = 4, 0, 0
    made = head(motion)
    identity = ScanIdentity.of(Volume.of(made.scan), "", Volume.of(made.result.labels))
    state = identity.to_state() | copies_of(label_maps(made.result))
    return replace(made, result=replace(made.result, state=state))


@pytest.fixture(scope="module")
def delivered(made, tmp_path_factory):
    folder = tmp_path_factory.mktemp("gate") / "result"
    save_result(made.result, folder, scan=made.scan)
    return folder


@pytest.fixture
def folder(delivered, tmp_path):
    return shutil.copytree(delivered, tmp_path / "result")


def rewrite(folder, change):
    changed = change(Volume.of(sitk.ReadImage(folder / "labels.nii.gz")))
    sitk.WriteImage(
        changed if isinstance(changed, sitk.Image) else changed.to_image(), folder / "labels.nii.gz"
    )


def near_the_chin(grid):
    return np.linalg.norm(grid.points_mm() - CHIN_MM, axis=-1) < 9


def finer(labels):
    like = Volume(np.zeros((1, 1, 1)), labels.grid.scaled(0.7))
    image = like.to_image()
    size = like.grid.shape[::-1]
    geometry = image.GetOrigin(), image.GetSpacing(), image.GetDirection()
    return sitk.Resample(labels.to_image(), size, sitk.Transform(), sitk.sitkLabelLinear, *geometry)


HARMLESS = {
    "cropped": lambda labels: labels.crop(bounding_box(labels.array)),
    "reordered": lambda labels: sitk.DICOMOrient(labels.to_image(), "IRA"),
    "as another type": lambda labels: labels.with_array(labels.array.astype(np.int32)),
    "resampled": finer,
}


@pytest.mark.parametrize("how", HARMLESS)
def test_a_harmless_change_is_no_edit_and_hides_none(made, folder, how):
    rewrite(folder, HARMLESS[how])
    case = open_case(folder)
    assert not case.corrections and np.array_equal(array(case.result.labels), array(made.result.labels))

    labels = Volume.of(made.result.labels)
    chin = near_the_chin(labels.grid) & (labels.array > 0)
    rewrite(folder, lambda _: HARMLESS[how](labels.with_array(labels.array * ~chin)))
    case = open_case(folder)
    changed = array(case.result.labels) != labels.array
    assert case.edited and changed[chin].mean() > 0.95 and changed.sum() < 1.1 * chin.sum()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda labels: labels.with_array(labels.array[:, :, ::-1]), "mirrored from left to right"),
        (lambda labels: labels.with_array(labels.array[::-1]), "upside down"),
        (lambda labels: labels.with_array(np.uint8([0, 2, 1])[labels.array]), "The two are exchanged"),
        (
            lambda labels: labels.with_array(np.uint8(labels.array == 2)),
            "labelled as the maxilla is the mandible",
        ),
        (lambda labels: sitk.GetImageFromArray(labels.array), "lost or changed its header"),
        (
            lambda labels: labels.with_array(np.roll(labels.array, 8, axis=1)),
            "displaced, or are another scan's",
        ),
        (lambda labels: labels.with_array(labels.array * np.uint8(7)), "the value 7 stands for no structure"),
    ],
)
def test_a_senseless_change_is_refused_by_name(folder, change, cause):
    rewrite(folder, change)
    with pytest.raises(InputError, match=cause):
        measure(folder)


def test_erasing_a_whole_jaw_or_painting_one_is_an_edit(made, folder):
    rewrite(folder, lambda labels: labels.with_array(labels.array * (labels.array == 2)))
    without_skull = open_case(folder).result
    assert list(without_skull.volumes_mm3()) == ["mandible"]
    painted_again = open_case(replace(without_skull, labels=made.result.labels)).result
    assert np.array_equal(array(painted_again.labels), array(made.result.labels))


def test_a_renamed_segment_is_known_by_its_id(made, folder):
    path = folder / "segmentation.seg.nrrd"
    path.write_bytes(path.read_bytes().replace(b"_Name:=Mandible\n", b"_Name:=Mandible corrected\n"))
    assert b"corrected" in path.read_bytes() and not open_case(folder).corrections


def test_deleted_labels_are_restored(made, folder):
    (folder / "labels.nii.gz").unlink()
    assert np.array_equal(array(open_case(folder).result.labels), array(made.result.labels))


def edit_points(folder, edit):
    content = json.loads((folder / "landmarks.mrk.json").read_text())
    points = {point["label"]: point for point in content["markups"][0]["controlPoints"]}
    edit(points)
    content["markups"][0]["controlPoints"] = list(points.values())
    (folder / "landmarks.mrk.json").write_text(json.dumps(content))


@pytest.mark.parametrize("pair", [("ROr", "LOr"), ("RPo", "LPo"), ("A", "B")])
def test_swapped_points_are_refused(folder, pair):
    def swap(points):
        one, other = (points[label] for label in pair)
        one["position"], other["position"] = other["position"], one["position"]

    edit_points(folder, swap)
    with pytest.raises(InputError, match=f"swapped.*{pair[0]}"):
        measure(folder)


def test_a_list_that_was_dragged_as_a_whole_is_refused(folder):
    def drag(points):
        for point in points.values():
            point["position"] = np.add(point["position"], (0, -9, -6)).tolist()

    edit_points(folder, drag)
    with pytest.raises(InputError, match="moved by the same 11 mm"):
        measure(folder)


def test_a_deleted_point_is_not_used_and_one_off_the_bone_marks_its_figures(folder):
    def edit(points):
        del points["S"], points["RGo"]
        points["B"]["position"][1] -= 14

    edit_points(folder, edit)
    figures = measure(folder).measurements
    assert figures["SNA_deg"].value is None and figures["body_length_right_mm"].value is None
    assert figures["ANB_deg"].doubtful == ("B",) and "from the bone" in figures["ANB_deg"].remark
    assert not figures["body_length_left_mm"].doubtful


@pytest.mark.parametrize(
    "save_again",
    [
        lambda scan: scan.with_array(scan.array / np.float32(3) + 9),
        lambda scan: scan.with_array(np.uint8(scan.array.clip(0, 2040) // 8)),
        lambda scan: scan.crop(tuple(slice(2, n - 2) for n in scan.grid.shape)),
        lambda scan: rescale(scan, 0.8),
    ],
)
def test_the_scan_is_recognised_after_it_has_been_saved_again(made, save_again):
    before, after = (
        measure(made.result, s) for s in (made.scan, save_again(Volume.of(made.scan)).to_image())
    )
    for key in ("ANB_deg", "ramus_height_left_mm"):
        assert after.measurements[key].value == pytest.approx(before.measurements[key].value, abs=0.3)


def test_another_patients_scan_and_one_after_an_operation_are_not(made):
    motion = np.eye(4)
    motion[:3, 3] = 4, 0, 0
    with pytest.raises(InputError, match="not of that scan"):
        measure(made.result, head(motion, person=1).scan)
    scan = Volume.of(made.scan)
    advanced = np.where(near_the_chin(Grid.of(made.scan)), np.roll(scan.array, -4, axis=1), scan.array)
    with pytest.raises(InputError, match="not of that scan"):
        measure(made.result, scan.with_array(advanced).to_image())


def test_overwriting_never_drops_an_edit_that_cannot_be_read(made, folder, tmp_path, capsys):
    sitk.WriteImage(made.scan, tmp_path / "scan.nrrd")
    rewrite(folder, lambda labels: labels.with_array(labels.array[::-1]))
    edited = (folder / "labels.nii.gz").read_bytes()
    assert main(["segment", str(tmp_path / "scan.nrrd"), "-o", str(folder), "--overwrite"]) != 0
    assert "--clear all" in capsys.readouterr().err and (folder / "labels.nii.gz").read_bytes() == edited


def test_a_loaded_result_holds_what_was_edited_in_its_segmentation(made, folder):
    labels = Volume.of(made.result.labels)
    chin = near_the_chin(labels.grid) & (labels.array > 0)
    write_segmentation(labels.with_array(labels.array * ~chin).to_image(), folder / "segmentation.seg.nrrd")
    result = load_result(folder)
    assert chin.any() and not array(result.labels)[chin].any()
    assert open_case(result).corrections.kinds == open_case(folder).corrections.kinds != ()
    assert result.landmarks.keys() == made.result.landmarks.keys()


def test_an_evaluation_scores_what_was_edited_in_a_folders_segmentation(made, folder, tmp_path):
    automatic = shutil.copytree(folder, tmp_path / "automatic")
    labels = Volume.of(made.result.labels)
    corrected = labels.array * ~near_the_chin(labels.grid)
    write_segmentation(labels.with_array(corrected).to_image(), folder / "segmentation.seg.nrrd")
    before, after = (np.isin(one, (2, 4)).sum() for one in (labels.array, corrected))
    dice = evaluate(automatic, folder).comparison.structures["mandible"].dice
    assert after < before and dice == pytest.approx(2 * after / (before + after))


def test_loading_a_result_refuses_labels_that_were_saved_upside_down(folder):
    rewrite(folder, lambda labels: labels.with_array(labels.array[::-1]))
    with pytest.raises(InputError, match="upside down"):
        load_result(folder)
