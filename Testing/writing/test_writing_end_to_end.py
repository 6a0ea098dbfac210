"""demo, landmarks and a corrected rerun of segment, on the real pipeline and a coarse simulated scan."""

import json
import shutil

import numpy as np
import pytest
import SimpleITK as sitk

from CBCTJawSegLib import Landmark, load_result, read_landmarks
from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.core.structures import JAW_OF, MANDIBLE
from CBCTJawSegLib.writing.landmarks import write_landmarks


@pytest.fixture(scope="module")
def demo(tmp_path_factory, tiles):
    folder = tmp_path_factory.mktemp("démo") / "demo"
    assert main(["demo", "-o", str(folder), "--voxel-mm", "1.5"]) == 0
    return folder


def mandible_dice(folder):
    found, true = (
        np.take(JAW_OF, sitk.GetArrayFromImage(sitk.ReadImage(folder / name))) == MANDIBLE
        for name in ("labels.nii.gz", "simulated_truth.nii.gz")
    )
    return 2 * np.sum(found & true) / (found.sum() + true.sum())


def test_the_demo_finds_the_jaws_and_says_that_it_is_simulated(demo):
    report = json.loads((demo / "report.json").read_text())
    assert report["simulated"]
    assert "SIMULATED" in (demo / "report.html").read_text("utf-8")
    assert set(report["volumes_mm3"]) >= {"maxilla", "mandible", "pharynx"}
    assert mandible_dice(demo) > 0.85


def test_a_landmark_is_found_corrected_and_used_in_a_rerun(demo, tmp_path):
    folder = shutil.copytree(demo, tmp_path / "result")
    scan = str(folder / "simulated_scan.nrrd")
    points = str(folder / "landmarks.mrk.json")
    assert main(["landmarks", scan, "-o", points, "--overwrite"]) == 0
    found = read_landmarks(points)
    assert list(found) == list(DEFINITIONS)
    x, y, z = found["Me"].position_mm
    chin = Landmark((x + 1, y, z), "edited")
    write_landmarks(found | {"Me": chin}, points)

    assert main(["segment", scan, "-o", str(folder), "--overwrite", "--landmarks", points, "--teeth"]) == 0
    result = load_result(folder)
    assert result.simulated
    assert result.landmarks["Me"] == read_landmarks(folder / "landmarks.backup-2.mrk.json")["Me"] == chin
    assert (folder / "lower_teeth.stl").exists()
    assert mandible_dice(folder) > 0.85
