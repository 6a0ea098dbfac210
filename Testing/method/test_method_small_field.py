"""The whole method on small fields, at a real CBCT's voxel size.

The scans are generated from the head model, so these tests show behaviour and not accuracy.
"""

import numpy as np
import pytest
import SimpleITK as sitk
from method_scans import array, ball, changed, cylinder

from benchmarks import fields
from CBCTJawSegLib import (
    AnatomyError,
    Parameters,
    Workbench,
    normalise_scan,
    segment,
)
from CBCTJawSegLib.core.filters import dilate, rescale
from CBCTJawSegLib.core.numerics.labels import on_grid
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.core.sampling import sample
from CBCTJawSegLib.evaluation.metrics import dice, landmark_errors
from CBCTJawSegLib.geometry import Volume
from CBCTJawSegLib.model.demo import DemoScan, demo_scan
from CBCTJawSegLib.pipeline import steps
from CBCTJawSegLib.registration import automatic

pytestmark = pytest.mark.usefixtures("tiles")


@pytest.fixture(scope="module")
def demo():
    """A field of 8 x 7 cm around the teeth, with voxels of 0.5 mm."""
    whole = demo_scan(voxel_mm=0.5, half_field_mm=(68, 68, 66))
    field = (0, -26, -28), 80, 72
    return DemoScan(cylinder(whole.image, *field, -3024), cylinder(whole.labels, *field, 0), whole.landmarks)


@pytest.fixture(scope="module")
def result(demo):
    return segment(demo.image, teeth=True)


def test_the_jaws_the_teeth_and_the_landmarks_in_the_field_are_found(demo, result):
    scores = dice(result.labels, demo.labels)
    assert scores["mandible"] > 0.9 and scores["maxilla"] > 0.85
    assert scores["upper_teeth"] > 0.8 and scores["lower_teeth"] > 0.8
    errors = landmark_errors(result.landmarks, demo.landmarks)
    assert len(errors) >= 9 and np.median(list(errors.values())) < 2
    assert result.landmarks["N"].status == "absent" and result.quality.verdict == "good"


def test_a_workbench_saves_the_work_and_changes_no_label(demo, result, monkeypatch):
    workbench = Workbench()
    first = segment(demo.image, teeth=True, previous=result, workbench=workbench)
    for step in (
        "normalise_scan",
        "locate_head",
        "find_pose",
        "register_jaws",
        "follow_landmarks",
        "fuse_atlases",
        "outline_teeth",
    ):
        monkeypatch.setattr(steps, step, lambda *_, **__: pytest.fail("A step was run again."))
    previews = []
    again = segment(demo.image, teeth=True, workbench=workbench, preview=previews.append)
    (preview,) = previews
    assert dice(on_grid(preview, demo.image), result.labels)["mandible"] > 0.8
    assert np.array_equal(array(again.labels), array(result.labels)) and again.quality == first.quality


def test_the_transform_takes_the_scan_to_the_model(result):
    transform = sitk.DisplacementFieldTransform(
        sitk.Cast(result.transforms["mandible"], sitk.sitkVectorFloat64)
    )
    assert transform.TransformPoint(result.landmarks["Me"].position_mm) == pytest.approx(
        (0, -14, -37), abs=2.5
    )


def test_the_stored_axis_order_and_the_threads_do_not_matter(demo, result, tiles):
    tiles.clear()
    other = segment(sitk.DICOMOrient(demo.image, "IRP"), teeth=True, threads=1)
    assert other.labels.GetSize() != result.labels.GetSize()
    assert np.array_equal(array(sitk.DICOMOrient(other.labels, "LPS")), array(result.labels))


@pytest.mark.parametrize("method", ["vote", "patch", "sparse"])
def test_each_method_gives_its_own_fair_answer(demo, result, method):
    other = segment(demo.image, method=method, previous=result)
    assert set(np.unique(array(other.labels))) == {0, 1, 2}
    assert dice(other.labels, demo.labels)["mandible"] > 0.85
    assert not np.array_equal(array(other.labels) > 0, array(result.labels) > 0)


def test_a_landmark_that_contradicts_the_scan_is_named_and_spoils_nothing(demo, result):
    wild = {"Me": np.add(demo.landmarks["Me"].position_mm, (15, 25, 10))}
    found = segment(demo.image, landmarks=wild, previous=result, teeth=True)
    assert min(dice(found.labels, result.labels).values()) > 0.99
    assert found.quality.verdict == "doubtful" and "(Me) contradicts" in found.quality.concerns[0]


def test_placing_a_root_tip_where_it_is_keeps_the_jaws(demo, result):
    true = {"UR1R": demo.landmarks["UR1R"].position_mm}
    found = segment(demo.image, landmarks=true, previous=result, teeth=True)
    assert min(dice(found.labels, result.labels).values()) > 0.98 and found.quality.verdict == "good"


def test_the_result_of_another_scan_is_not_reused(demo, result):
    shift = np.eye(4)
    shift[:3, 3] = 40
    moved = segment(changed(demo.image, matrix=shift), previous=result)
    assert dice(moved.labels, changed(demo.labels, matrix=shift))["mandible"] > 0.9


def test_a_doubt_that_was_painted_over_is_not_listed_again(demo, result):
    (metal,) = (doubt for doubt in result.quality.doubts if "Metal" in doubt.reason)
    strokes = changed(demo.image, ball(demo.image, metal.position_mm, 2) * np.uint8(3))
    again = segment(demo.image, strokes=strokes, previous=result, teeth=True)
    assert not any("Metal" in doubt.reason for doubt in again.quality.doubts)


def test_a_stroke_brings_back_bone_that_the_scan_hides(demo):
    place = np.add(demo.landmarks["Me"].position_mm, (0, 0, 6))
    hidden = ball(demo.image, place, 12) & (array(demo.labels) > 0)
    scan = changed(demo.image, np.where(dilate(hidden, 1), 150, array(demo.image)).astype(np.int16))
    without = segment(scan)
    assert np.mean(array(without.labels)[hidden] > 0) < 0.1  # Bone is never invented.
    assert any(np.linalg.norm(place - doubt.position_mm) < 18 for doubt in without.quality.doubts)
    assert without.quality.verdict == "doubtful"
    assert {region.name: region.status for region in without.quality.regions}["Chin"] == "check"
    painted = ball(demo.image, place, 1.6)
    labels = array(segment(scan, strokes=changed(scan, painted * np.uint8(2)), previous=without).labels)
    assert np.count_nonzero(labels[hidden] == 2) > 3 * np.count_nonzero(painted)


@pytest.mark.parametrize("axes", [(1, 1, 1), (1, 1, -1), (1, -1, 1)])
def test_a_field_of_5_cm_is_placed_unaided_unless_it_is_turned_over(demo, axes):
    small = fields.cut(Volume.of(demo.image), np.add(demo.landmarks["LL6MB"].position_mm, (0, 0, -8)))
    scan = changed(small.to_image(), matrix=np.diag([*axes, 1.0]))
    if min(axes) < 0:
        with pytest.raises(AnatomyError, match="cannot be trusted"):
            segment(scan)
        return
    found = segment(scan)
    truth = sitk.Resample(demo.labels, scan, sitk.Transform(), sitk.sitkNearestNeighbor) * (scan > -3000)
    assert dice(found.labels, truth)["mandible"] > 0.85
    assert found.landmarks["LOr"].status == found.landmarks["LR6MB"].status == "absent"
    assert {region.name: region.status for region in found.quality.regions}["Right condyle"] == "absent"


def test_a_ramus_that_the_registration_has_missed_is_still_mandible(monkeypatch):
    whole = demo_scan(voxel_mm=1.0, half_field_mm=(68, 68, 66))
    gonion_mm = np.array(whole.landmarks["LGo"].position_mm)

    def missing_the_left_ramus(_targets, warps, _anchors):
        warp = warps["lower"]
        x, y, _ = np.moveaxis(warp.field.grid.points_mm(), -1, 0)
        inward = np.clip((y - 15) / 20, 0, 1) * (x > 0)
        shift = inward[..., None] * np.float32([-14, -14, 0])
        return Warp(warp.matrix, warp.field.with_array(warp.field.array + shift))

    monkeypatch.setattr(automatic, "refit_condyles", missing_the_left_ramus)
    found = segment(whole.image)
    ramus = ball(whole.image, gonion_mm, 18) & (array(whole.labels) == 2)
    assert np.mean(array(found.labels)[ramus] == 2) > 0.85


def test_teeth_are_read_in_finer_voxels_than_the_rest_if_the_scan_has_them(demo):
    part = cylinder(demo.image, demo.landmarks["LL6MB"].position_mm, 44, 40, -3024)
    fine = rescale(Volume.of(part), 0.4)
    scan = normalise_scan(fine.to_image(), Parameters())
    around = scan.grey_around(np.array([demo.landmarks["LL6MB"].position_mm]), 0.3)
    assert scan.grey.grid.spacing_mm == pytest.approx(0.4) and around.grid.spacing_mm == pytest.approx(0.3)
    points_mm = np.random.default_rng(0).uniform(-12, 12, (500, 3)) + demo.landmarks["LL6MB"].position_mm
    assert np.abs(sample(around, points_mm) - sample(scan.grey, points_mm)).mean() < 0.02


def test_a_small_field_at_the_papers_voxel_size():
    fine = demo_scan(voxel_mm=0.4, half_field_mm=(40, 50, 45))
    centre_mm = np.add(fine.landmarks["LL6MB"].position_mm, (-4, -4, -4))
    scan = fields.cut(Volume.of(fine.image), centre_mm).to_image()
    found = segment(scan, teeth=True)
    inside = changed(scan, ball(scan, centre_mm, 24).view(np.uint8))
    scores = dice(found.labels * inside, on_grid(fine.labels, scan) * inside)
    assert scores["mandible"] > 0.9 and scores["lower_teeth"] > 0.8


def test_a_patch_that_the_networks_are_unsure_of_makes_the_result_doubtful(demo, result, monkeypatch):
    place = np.add(demo.landmarks["Me"].position_mm, (0, 0, 8))
    judge = steps.judge_result

    def with_an_unsure_chin(head, labelled, *rest, **options):
        labels = labelled.labels
        labels.confidence[np.linalg.norm(labels.grid.points_mm() - place, axis=-1) < 4] = 2
        return judge(head, labelled, *rest, **options)

    monkeypatch.setattr(steps, "judge_result", with_an_unsure_chin)
    quality = segment(demo.image, previous=result, teeth=True).quality
    assert result.quality.verdict == "good" and quality.verdict == "doubtful"
    (doubt,) = (one for one in quality.doubts if "unclear" in one.reason)
    assert np.linalg.norm(place - doubt.position_mm) < 3
