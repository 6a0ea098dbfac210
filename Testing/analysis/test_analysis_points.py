"""The cephalometric points, the asymmetry map and their files, on a constructed head."""

import csv
import json
import shutil
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from made_up_head import TRUE_MM, head

from CBCTJawSegLib import InputError, Landmark, measure, read_landmarks
from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.core.landmark_types import ALL_DEFINITIONS, DEFINITIONS
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.geometry import Volume, about, apply

TURNED = about((0, 25, 20), rotation(6, -4, 7), (1.3, -0.8, 0.6))


def test_each_point_is_found_by_its_definition_in_a_turned_head():
    case = head(TURNED, voxel_mm=1.0)
    found = measure(case.result, case.scan).landmarks
    misses = {n: np.linalg.norm(apply(TURNED, p) - found[n].position_mm) for n, p in TRUE_MM.items()}
    assert max(misses.values()) < 2.5, misses
    assert np.median(list(misses.values())) < 1, misses
    assert {found[label].status for label in TRUE_MM} == {"automatic"}


def test_a_field_that_cuts_the_condyles_off_has_no_condylion():
    case = head(top_mm=34.0)
    measured = measure(case.result, case.scan)
    absent = {label for label in TRUE_MM if measured.landmarks[label].status == "absent"}
    assert absent == {"S", "RPo", "LPo", "RCo", "LCo"}
    assert measured.measurements["ramus_height_left_mm"].note == "the left condyle is outside the scan"
    assert measured.frame.name == "occlusal"
    assert "own plane" in measured.asymmetry().against


def test_an_enlarged_condyle_shows_in_its_volume_and_in_the_asymmetry_map(case):
    labels = Volume.of(case.result.labels)
    lump = (np.linalg.norm(labels.grid.points_mm() - (55, 56, 32), axis=-1) < 5) & (labels.array == 0)
    labels.array[lump] = 2
    before = measure(case.result, case.scan)
    after = measure(replace(case.result, labels=labels.to_image()))
    right, left = (f"condylar_volume_{side}_mm3" for side in ("right", "left"))
    assert before.measurements[right].value == pytest.approx(before.measurements[left].value, rel=0.01)
    gain = after.measurements[left].value - after.measurements[right].value
    assert gain == pytest.approx(lump.sum() * 1.25**3, rel=0.15)
    assert np.abs(before.asymmetry().distances_mm).mean() < 0.125  # A tenth of a voxel.
    found = after.asymmetry()
    assert found.distances_mm.max() == pytest.approx(6, abs=1)
    assert found.surface.vertices_mm[found.distances_mm.argmax(), 0] > 55


def test_a_result_folder_has_all_the_points_the_measurements_and_the_surgeons_report(saved, caplog):
    assert list(read_landmarks(saved / "landmarks.mrk.json", cephalometric=True)) == list(ALL_DEFINITIONS)
    assert list(read_landmarks(saved / "landmarks.mrk.json")) == list(DEFINITIONS)
    assert not caplog.records
    with (saved / "measurements.csv").open(encoding="utf-8-sig") as file:
        table = {row["measurement"]: float(row["value"]) for row in csv.DictReader(file)}
    assert table == pytest.approx(
        {key: one.value for key, one in measure(saved).measurements.items()}, abs=0.02
    )
    page = (saved / "report.html").read_text("utf-8")
    for text in (
        "<td>Left condyle</td><td>to be checked: Faint.</td>",
        "Panoramic view",
        "Lateral cephalogram",
        "1.25 mm",
    ):
        assert text in page
    assert page.index("<details>") > page.index("Places to check</h2>")


def test_the_command_follows_a_dragged_point_and_a_case_label_stays_text(case, saved, tmp_path, capsys):
    folder = shutil.copytree(saved, tmp_path / "result")
    markups = json.loads((folder / "landmarks.mrk.json").read_text())
    (point,) = (p for p in markups["markups"][0]["controlPoints"] if p["label"] == "B")
    point["position"][1] -= 5
    markups["markups"][0]["controlPoints"].append(point | {"label": "Screw", "description": ""})
    (folder / "landmarks.mrk.json").write_text(json.dumps(markups))
    sitk.WriteImage(case.scan, tmp_path / "scan.nrrd")
    command = ["measure", str(folder), "--scan", str(tmp_path / "scan.nrrd"), "--label", "<b>$7</b>", "-o"]
    assert main([*command, str(folder), "--overwrite"]) == 1
    assert "holds a result" in capsys.readouterr().err
    assert main([*command, str(tmp_path / "out")]) == 0
    assert "Left out 1 point(s)" in capsys.readouterr().err
    record = json.loads((tmp_path / "out" / "measurements.json").read_text())
    assert record["landmarks"]["B"]["status"] == "edited"
    assert record["measurements"]["Wits_mm"]["value"] == pytest.approx(
        measure(saved).measurements["Wits_mm"].value - 5, abs=0.1
    )
    assert "&lt;b&gt;$7&lt;/b&gt;" in (tmp_path / "out" / "report.html").read_text("utf-8")
    assert main([*command, str(tmp_path / "out")]) == 1
    assert "--overwrite" in capsys.readouterr().err


def test_an_export_in_the_frankfort_frame_keeps_every_voxel_and_says_so(saved, tmp_path):
    assert main(["export", str(saved), "-o", str(tmp_path)]) == 0
    points = read_landmarks(tmp_path / "landmarks_frankfort.mrk.json", cephalometric=True)
    assert [points[n].position_mm[2] for n in ("ROr", "LOr", "RPo", "LPo")] == pytest.approx(
        [0] * 4, abs=0.05
    )
    old, new = (
        sitk.ReadImage(path) for path in (saved / "labels.nii.gz", tmp_path / "labels_frankfort.nii.gz")
    )
    assert np.array_equal(sitk.GetArrayViewFromImage(old), sitk.GetArrayViewFromImage(new))
    back = sitk.ReadTransform(str(tmp_path / "head_frame_frankfort.tfm")).TransformPoint
    assert back(new.GetOrigin()) == pytest.approx(old.GetOrigin(), abs=1e-3)
    assert b"FRAME=frankfort" in (tmp_path / "mandible_frankfort.stl").read_bytes()[:80]


def test_an_edited_segmentation_file_is_what_is_measured(saved, tmp_path):
    folder = shutil.copytree(saved, tmp_path / "result")
    stored = sitk.ReadImage(folder / "segmentation.seg.nrrd")
    stored[: stored.GetWidth() // 4, :, :] = 0
    sitk.WriteImage(stored, folder / "segmentation.seg.nrrd")
    measured = measure(folder)
    assert measured.edited
    assert measured.landmarks["RCo"] == Landmark(None, "absent", 0.0, "no bone there")


def test_a_result_of_another_scan_on_the_same_grid_is_refused(case):
    with pytest.raises(InputError, match="not of that scan"):
        measure(case.result, head(advance_mm=4).scan)
