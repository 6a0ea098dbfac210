"""The whole method on real scans, and on a head that the model was not drawn from."""

import json

import numpy as np
import pytest
import SimpleITK as sitk
from method_scans import array, ball, changed, cylinder
from scipy import ndimage

from benchmarks.degrade import Degradation
from benchmarks.roots import from_the_tips_mm, tilted
from CBCTJawSegLib import (
    find_landmarks,
    segment,
)
from CBCTJawSegLib.anatomy.tooth_points import ROUGH
from CBCTJawSegLib.core.numerics.labels import dice as overlap
from CBCTJawSegLib.geometry import Grid, Volume, apply


@pytest.mark.parametrize("tilt_deg", [(0, 0, 0), (25, -15, 0)])
def test_leaning_molars_keep_their_roots_in_a_small_field_of_a_real_cbct(data, tilt_deg):
    scan, turn = tilted(Volume.of(sitk.ReadImage(data / "test-only" / "dental-surgery.nii.gz")), tilt_deg)
    points = json.loads((data / "test-only" / "dental-surgery-points.json").read_text())
    field = cylinder(scan, apply(turn, (66, 72, 42)), 50, 50, 0)
    found = segment(field, teeth=True, structures="teeth")
    teeth = array(found.extras["teeth"])
    for number in (46, 47):
        voxels_mm = Grid.of(field).points_mm()[teeth == number]
        for tip_mm in apply(turn, points["root_tips"][str(number)]):
            assert np.linalg.norm(voxels_mm - tip_mm, axis=1).min() < 1.5
    assert found.landmarks["LR6MB"].status == "automatic" and found.landmarks["LL6MB"].status == "absent"
    assert found.quality.verdict == "good"


def test_leaning_molars_keep_their_roots_on_thick_slices_and_their_distances_are_marked(data):
    scan, turn = tilted(Volume.of(sitk.ReadImage(data / "test-only" / "dental-surgery.nii.gz")), (0, 0, 0))
    points = json.loads((data / "test-only" / "dental-surgery-points.json").read_text())
    found = segment(sitk.BinShrink(scan, (2, 2, 3)), structures="teeth, canals")
    assert max(from_the_tips_mm(Volume.of(found.extras["teeth"]), points["root_tips"], turn)) < 1.5
    near = [tooth for tooth in found.anatomy.teeth if tooth.canal_mm is not None]
    assert near and all(ROUGH in tooth.canal_doubts for tooth in near)


def test_distances_from_the_canal_repeat_when_the_head_is_tilted_and_are_marked_if_it_has_moved(data):
    source = Volume.of(sitk.ReadImage(data / "test-only" / "dental-surgery.nii.gz"))

    def right_molars(tilt_deg, jerk_voxels=0):
        image, turn = tilted(source, tilt_deg)
        scan = Volume.of(image)
        doubled = scan.with_array((scan.array + np.roll(scan.array, jerk_voxels, axis=1).astype(int)) // 2)
        field = cylinder(changed(image, np.int16(doubled.array)), apply(turn, (68, 75, 38)), 64, 60, 0)
        found = segment(field, structures="teeth, canals")
        return [tooth for tooth in found.anatomy.teeth if tooth.value in (46, 47)], found.anatomy.notes

    (down, notes), (up, _) = right_molars((-30, 0, 0)), right_molars((30, 0, 0))
    assert len(down) == 2 and [one.canal_mm for one in down] == pytest.approx(
        [one.canal_mm for one in up], abs=0.7
    )
    assert all(one.canal_seen and one.root_doubt != ROUGH for one in down + up) and "blurred" not in " ".join(
        notes
    )
    moved, notes = right_molars((0, 0, 0), jerk_voxels=4)
    assert [one.root_doubt for one in moved] == [ROUGH] * 2 and "blurred" in " ".join(notes)


def test_a_small_field_of_jaws_that_the_model_was_not_drawn_from(data):
    """The scan is painted from another person's labels: cortex, marrow and teeth, with blur and noise."""
    theirs = sitk.ReadImage(data / "test-only" / "numbered-jaws.nii.gz")
    values = array(theirs)
    mandible = np.isin(values, (1, 3, 4))
    teeth = values > 8
    jaws = mandible | teeth | (values == 2)
    marrow = ndimage.binary_erosion(jaws, iterations=3)
    units = np.select([teeth, marrow, jaws, np.isin(values, (5, 6, 7))], [1800.0, 400, 1300, -1000], 40)
    units = ndimage.gaussian_filter(units, 0.7) + np.random.default_rng(0).normal(0, 40, units.shape)
    field = (0, -88, -4), 70, 64
    found = array(segment(cylinder(changed(theirs, np.int16(units)), *field, -3024), teeth=True).labels)
    true_mandible, true_teeth = (
        array(cylinder(changed(theirs, np.uint8(mask)), *field, 0)) > 0 for mask in (mandible, teeth)
    )
    assert overlap(found == 2, true_mandible) > 0.9 and overlap(found > 2, true_teeth) > 0.85


def test_a_real_ct_cut_to_a_dental_field(data):
    """The Visible Human male is one of the model's subjects, so this shows only that real greys work."""
    head = Volume.of(sitk.ReadImage(data / "heads" / "visible-male.nii.gz"))
    cut = Degradation(voxel_mm=1.0)
    found = segment(cut.scan(head, (253, 178, 1078)).to_image())
    labels = Volume.of(found.labels)
    inside_bone = {(250, 170, 1038): 2, (251, 185, 1106): 1, (252, 246, 1075): 0, (252, 211, 1033): 0}
    for point, value in inside_bone.items():
        near = labels.array[ball(found.labels, np.subtract(point, (253, 193, 1078)), 2.5)]
        assert near.size and near.max() == value
    assert 25e3 < found.volumes_mm3()["mandible"] < 60e3
    # At 1 mm, thin walls are guesses, and the verdict may say so.
    assert set(found.quality.concerns) <= {"The scan leaves much of the maxilla's surface in doubt."}


def test_a_nearly_toothless_head_is_posed_in_a_field_of_8_cm(data):
    head = Volume.of(sitk.ReadImage(data / "heads" / "visible-female.nii.gz"))
    mouth = (251, 172, 1565)
    cut = Degradation(diameter_mm=80, height_mm=80, voxel_mm=1.0, shift_mm=(0, 0, 0))
    found = find_landmarks(cut.scan(head, mouth).to_image())
    assert np.linalg.norm(np.add(found["PNS"].position_mm, mouth) - (250.2, 202.3, 1583.3)) < 4
    assert found["UR1O"].status == "absent"
