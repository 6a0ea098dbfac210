"""Before and after, on a constructed head with known motions."""

import json
from dataclasses import replace

import numpy as np
import pytest
import SimpleITK as sitk
from made_up_head import Head, head

from CBCTJawSegLib import InputError, compare_scans, save_change
from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.core.numerics.rotations import rotation
from CBCTJawSegLib.core.result import Anatomy, Tooth
from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.geometry import Grid, Volume, about, apply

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
    change = compared(case, operated, on="mandible")
    assert change.jaws["maxilla"].shift_mm == pytest.approx((-6, 0, 0), abs=0.3)
    assert "Mandible: the reference, so whether it has moved cannot be told." in change.summary()


def test_a_lost_condyle_shows_at_its_full_height(case):
    labels = sitk.GetArrayFromImage(case.result.labels)
    scan = Volume.of(case.scan)
    x, y, z = np.moveaxis(scan.grid.points_mm(), -1, 0)
    gone = (labels == 2) & (x > 30) & (y > 45) & (z > 30)
    lost = scan.with_array(labels * ~gone).to_image()
    later = Head(scan.with_array(scan.array * ~gone).to_image(), replace(case.result, labels=lost))
    assert compared(case, later).maps["mandible"].distances_mm.min() == pytest.approx(-9, abs=1.25)


def test_a_tooth_is_followed_by_itself_and_not_with_the_bone_around_it(case):
    scan = Volume.of(case.scan)
    points_mm = scan.grid.points_mm()
    centre_mm = np.array([0, -15, 8.0])
    shift_mm = np.array([0, 1.5, 0])

    def with_tooth(at_mm):
        away_mm = np.linalg.norm((points_mm - at_mm) / (1, 1, 2), axis=-1)
        grey = np.where(away_mm < 5, sample(scan, points_mm - (at_mm - centre_mm)), scan.array)
        teeth = scan.with_array(np.uint8(11 * (away_mm < 3.5))).to_image()
        anatomy = Anatomy(teeth=(Tooth(11, tuple(at_mm.tolist())),))
        result = replace(case.result, extras={"teeth": teeth}, anatomy=anatomy)
        return Head(scan.with_array(grey.astype(np.int16)).to_image(), result)

    change = compared(with_tooth(centre_mm), with_tooth(centre_mm + shift_mm))
    assert change.teeth["tooth_11"].shift_mm == pytest.approx((-1.5, 0, 0), abs=0.3)
    assert change.landmarks["UR1R"].distance_mm == pytest.approx(1.5, abs=0.4)
    assert change.jaws["maxilla"].distance_mm < 0.4


def test_a_mirror_image_is_refused_by_name_even_if_it_is_of_the_same_patient(case):
    grid = Grid.of(case.scan)
    mirrored = Volume(
        Volume.of(case.scan).array, Grid(grid.shape, np.diag([-1.0, 1, 1, 1]) @ grid.index_to_mm)
    )
    scan = Volume(sample(mirrored, grid.points_mm()).astype(np.int16), grid).to_image()
    with pytest.raises(InputError, match="mirrored"):
        compared(case, Head(scan, case.result), same_patient=True)


def test_a_small_field_is_registered_on_its_skull_and_only_what_it_holds_is_compared(case):
    change = compared(head(MOTION, seed=2, top_mm=33.0), case)
    assert change.reference == "skull" and "too little of the cranial base" in change.notes[0]
    assert change.jaws and all("relative to the maxilla" in jaw.doubt for jaw in change.jaws.values())
    assert np.abs(apply(change.first_to_second @ MOTION, TEETH_MM) - TEETH_MM).max() < 0.2
    assert "N" not in change.landmarks
    assert max(np.abs(found.distances_mm).max() for found in change.maps.values()) < 2 * 1.25  # Voxels.


def test_two_people_are_refused_and_nothing_is_written(case, saved, tmp_path, capsys):
    with pytest.raises(InputError, match="two different people"):
        compared(case, other := head(MOTION, person=1))
    confirmed = compared(case, other, same_patient=True)
    assert np.abs(apply(confirmed.first_to_second, TEETH_MM) - apply(MOTION, TEETH_MM)).max() < 1
    assert main(["compare", str(saved), str(saved), "-o", str(tmp_path / "out")]) == 1
    assert "--first-result" in capsys.readouterr().err
    assert not (tmp_path / "out").exists()


def test_the_command_reuses_results(case, saved, tmp_path, capsys):
    sitk.WriteImage(case.scan, scan := str(tmp_path / "scan.nrrd"))
    results = ["--first-result", str(saved), "--second-result", str(saved)]
    assert main(["compare", scan, scan, *results, "-o", str(tmp_path / "out")]) == 0
    printed = capsys.readouterr().out
    assert "Mandible at LR1O: +0.0 mm forward" in printed and "Segmenting" not in printed
