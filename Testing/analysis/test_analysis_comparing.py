"""Before and after, on a constructed head with known motions."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from made_up_head import head

from CBCTJawSegLib import InputError, compare_scans, save_change
from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.geometry import about, apply

MOTION = about((0, 25, 20), rotation(4, -3, 5), (1.7, 2.2, -1.4))
TEETH_MM = np.array([(0, -20, 0), (-24, 6, 3), (24, 6, 3)], float)


def compared(first, second, **options):
    return compare_scans(
        first.scan, second.scan, first_result=first.result, second_result=second.result, **options
    )


@pytest.fixture(scope="module")
def operated():
    return head(MOTION, advance_mm=6, seed=1)


def test_the_files_hold_the_heads_motion_and_the_mandibles_advancement(case, operated, tmp_path):
    change = compared(case, operated)
    save_change(change, tmp_path, label="A & B")
    itk = sitk.ReadTransform(str(tmp_path / "transform.tfm"))
    assert np.abs([itk.TransformPoint(p) for p in TEETH_MM.tolist()] - apply(MOTION, TEETH_MM)).max() < 0.2
    assert change.transform.TransformPoint((1, 2, 3)) == pytest.approx(itk.TransformPoint((1, 2, 3)))
    record = json.loads((tmp_path / "comparison.json").read_text())
    assert record["registered_on"] == "cranial-base"
    assert change.jaws["mandible"].shift_mm == pytest.approx((6, 0, 0), abs=0.3)
    assert record["jaws"]["maxilla"]["distance_mm"] < 0.3
    assert record["landmarks"]["Pog"]["forward_mm"] == pytest.approx(6, abs=0.4)
    assert record["landmarks"]["A"]["distance_mm"] < 0.5
    found = change.maps["mandible"]
    assert found.distances_mm[found.surface.vertices_mm[:, 1].argmin()] == pytest.approx(6, abs=0.8)
    assert found.distances_mm.min() < -3
    assert "A &amp; B" in (tmp_path / "report.html").read_text("utf-8")


def test_on_the_mandible_it_is_the_maxilla_that_has_moved(case, operated):
    jaws = compared(case, operated, on="mandible").jaws
    assert jaws["maxilla"].shift_mm == pytest.approx((-6, 0, 0), abs=0.3)


def test_a_small_field_is_registered_on_its_skull_and_only_what_it_holds_is_compared(case):
    change = compared(head(MOTION, seed=2, top_mm=33.0), case)
    assert change.reference == "skull" and "too little of the cranial base" in change.notes[0]
    assert np.abs(apply(change.first_to_second @ MOTION, TEETH_MM) - TEETH_MM).max() < 0.2
    assert "N" not in change.landmarks
    assert max(np.abs(found.distances_mm).max() for found in change.maps.values()) < 2 * 1.25  # Voxels.


def test_two_people_are_refused_and_nothing_is_written(case, saved, tmp_path, capsys):
    with pytest.raises(InputError, match="two different people"):
        compared(case, head(MOTION, person=1))
    assert main(["compare", str(saved), str(saved), "-o", str(tmp_path / "out")]) == 1
    assert "--first-result" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_command_reuses_results(case, saved, tmp_path, capsys):
    sitk.WriteImage(case.scan, scan := str(tmp_path / "scan.nrrd"))
    results = ["--first-result", str(saved), "--second-result", str(saved)]
    assert main(["compare", scan, scan, *results, "-o", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr().out
    assert "Mandible at LR1O: +0.0 mm forward" in printed and "Segmenting" not in printed
