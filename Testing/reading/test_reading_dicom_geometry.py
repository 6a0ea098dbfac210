"""DICOM geometry: the size is right and the marker stays on the patient's left, or the scan is refused."""

import numpy as np
import pytest
import SimpleITK as sitk
from pydicom import uid
from scipy.spatial.transform import Rotation

from CBCTJawSegLib.reading.scan import open_scan, read_scan

from . import marked_scan
from .marked_scan import (
    MARKER_MM,
    ORIGIN,
    SIZE,
    SPACING,
    assert_is_the_scan,
    enhanced,
    instance,
    marker_mm,
    position,
    refusal,
    save,
    slices,
    values,
)

UP = list(range(16))
DOWN = list(range(15, -1, -1))
SHUFFLED = np.random.default_rng(1).permutation(16).tolist()


@pytest.mark.parametrize("order", [UP, DOWN, SHUFFLED], ids=["up", "down", "shuffled"])
def test_enhanced_multi_frame(tmp_path, order):
    (path,) = save([enhanced(order)], tmp_path)
    assert_is_the_scan(read_scan(path))
    assert_is_the_scan(read_scan(tmp_path))


def test_a_concatenation_is_found_from_one_part(tmp_path):
    paths = save([enhanced(part, ConcatenationUID="2.25.9") for part in (UP[8:], UP[:8])], tmp_path)
    assert_is_the_scan(read_scan(paths[0]))


def test_enhanced_multi_frame_with_only_a_thickness(tmp_path):
    (path,) = save([enhanced(UP, PerFrameFunctionalGroupsSequence=None)], tmp_path)
    scan = open_scan(path)
    assert_is_the_scan(scan.image, origin=(0, 0, 0))
    assert "SliceThickness" in scan.notes[0]


@pytest.mark.parametrize(
    ("order", "attributes"),
    [
        (UP, {}),
        (UP, {"SpacingBetweenSlices": 0.6, "SliceThickness": 1.2}),
        (UP, {"SpacingBetweenSlices": 0}),
        (DOWN, {"SpacingBetweenSlices": -0.6}),
        (DOWN, {"GridFrameOffsetVector": [round(-0.6 * k, 1) for k in UP], "SliceThickness": 3}),
        (DOWN, {"SliceLocationVector": [round(20 + 0.6 * k, 1) for k in DOWN]}),
    ],
    ids=["thickness", "overlap", "zero spacing", "negative spacing", "offsets", "locations"],
)
def test_old_style_multi_frame(tmp_path, order, attributes):
    dataset = instance(values()[order], ImagePositionPatient=position(order[0] * 0.6), **attributes)
    assert_is_the_scan(read_scan(save([dataset], tmp_path)[0]))


@pytest.mark.parametrize(
    "attributes", [{"SliceThickness": None}, {"SpacingBetweenSlices": 1}], ids=["neither", "at odds"]
)
def test_an_unknown_step_is_refused_until_stated(tmp_path, attributes):
    (path,) = save([instance(values(), **attributes)], tmp_path)
    assert "--slice-spacing" in refusal(path)
    assert_is_the_scan(read_scan(path, slice_spacing_mm=0.6))


@pytest.mark.parametrize("numbers", [DOWN, SHUFFLED, [1] * 16], ids=["down", "shuffled", "all one"])
@pytest.mark.parametrize("between", [-0.6, 5, 0])
def test_positions_win_over_numbers_names_and_spacing(tmp_path, numbers, between):
    datasets = slices(SpacingBetweenSlices=between, SliceThickness=2)
    for dataset, number in zip(datasets, numbers, strict=True):
        dataset.InstanceNumber = number
    save([datasets[k] for k in SHUFFLED[::-1]], tmp_path)
    scan = open_scan(tmp_path)
    assert_is_the_scan(scan.image)
    assert [source.SOPInstanceUID for source in scan.dicom_sources] == [d.SOPInstanceUID for d in datasets]


@pytest.mark.parametrize("axes", ["RAS", "RPS", "LAI", "LIP", "PIL", "ASR"])
def test_any_plane_and_direction(tmp_path, axes):
    stored = sitk.DICOMOrient(marked_scan.image(), axes)
    row, column, _ = np.reshape(stored.GetDirection(), (3, 3)).T
    datasets = slices(
        sitk.GetArrayFromImage(stored),
        ImageOrientationPatient=[*row, *column],
        PixelSpacing=list(stored.GetSpacing()[1::-1]),
    )
    for k, dataset in enumerate(datasets):
        dataset.ImagePositionPatient = [round(v, 4) for v in stored.TransformIndexToPhysicalPoint((0, 0, k))]
    save(datasets, tmp_path)
    assert_is_the_scan(read_scan(tmp_path))


@pytest.mark.parametrize("seed", range(5))
def test_oblique_series_agree_with_itk(tmp_path, seed, monkeypatch):
    axes = Rotation.random(random_state=seed).as_matrix()
    datasets = slices(ImageOrientationPatient=axes.T[:2].ravel().round(6).tolist())
    for k, dataset in enumerate(datasets):
        dataset.ImagePositionPatient = (ORIGIN + k * 0.6 * axes[:, 2]).round(3).tolist()
    save(datasets, tmp_path)
    scan = open_scan(tmp_path)
    monkeypatch.chdir(tmp_path)  # On Windows, ITK cannot open every path.
    reader = sitk.ImageSeriesReader()
    reader.SetFileNames(reader.GetGDCMSeriesFileNames("."))
    reference = reader.Execute()
    assert scan.image.GetSize() == SIZE and not scan.notes
    assert marker_mm(scan.image) == pytest.approx(marker_mm(reference), abs=0.01)


@pytest.mark.parametrize("degrees", [-25, 8])
@pytest.mark.parametrize("uneven", [False, True])
def test_gantry_tilt_is_resampled_to_right_angles(tmp_path, degrees, uneven):
    column = np.array([0, np.cos(np.radians(degrees)), np.sin(np.radians(degrees))])
    datasets = slices(ImageOrientationPatient=[1, 0, 0, *column.round(6)], GantryDetectorTilt=-degrees)
    save(datasets[: 3 if uneven else 4] + datasets[4:], tmp_path)
    scan = open_scan(tmp_path)
    direction = np.reshape(scan.image.GetDirection(), (3, 3))
    assert direction.T @ direction == pytest.approx(np.eye(3), abs=1e-9) and np.linalg.det(direction) > 0
    assert scan.image.GetSize() == (40, 36 + np.ceil(9 * abs(column[2]) / 0.5), 16)
    assert scan.image.GetSpacing() == pytest.approx((0.4, 0.5, 0.6 * column[1]), abs=1e-4)
    expected = np.add(ORIGIN, (31 * 0.4, 0, 12 * 0.6)) + 7 * 0.5 * column
    assert marker_mm(scan.image) == pytest.approx(expected, abs=0.1)
    assert f"tilted by {abs(degrees)}.0 degrees" in scan.notes[-1]


@pytest.mark.parametrize(
    "kept", [[0, 2, 4, 6, *range(8, 16)], [0, 3, 6, *range(9, 16)], [*range(5), *range(6, 16)]]
)
def test_uneven_steps_are_evened_out(tmp_path, kept):
    expected = values()
    expected[:10] = expected[0] + 20 * np.arange(10)[:, None, None]  # Linear, so interpolation is exact.
    save(slices(expected[kept], np.multiply(kept, 0.6)), tmp_path)
    scan = open_scan(tmp_path)
    assert_is_the_scan(scan.image, expected)
    assert "resampled to even steps" in scan.notes[0]


@pytest.mark.parametrize("order", [UP, DOWN], ids=["up", "down"])
@pytest.mark.parametrize(
    ("step", "decimals", "thickness"),
    [(0.125, 2, 0.6), (0.15, 1, 0.15), (0.15, 1, 1), (0.125, 1, 0.1), (0.08, 1, 0.08), (0.4, 0, 0.4)],
)
def test_rounded_positions_are_not_resampled(tmp_path, order, step, decimals, thickness):
    depths = np.round(np.multiply(order, step), decimals)
    save(slices(values()[order], depths, SliceThickness=thickness), tmp_path)
    image = read_scan(tmp_path)
    assert image.GetSpacing()[2] == pytest.approx(step, rel=1e-6 if step == thickness else 0.02)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), values())


def test_rounded_oblique_positions_are_no_tilt(tmp_path):
    axes = Rotation.from_euler("xy", (12, -7), degrees=True).as_matrix()
    datasets = slices(ImageOrientationPatient=axes.T[:2].ravel().round(6).tolist(), SliceThickness=None)
    for k, dataset in enumerate(datasets):
        dataset.ImagePositionPatient = (ORIGIN + k * 0.25 * axes[:, 2]).round(1).tolist()
    save(datasets, tmp_path)
    image = read_scan(tmp_path)
    assert image.GetSpacing()[2] == pytest.approx(0.25, rel=0.02)
    np.testing.assert_array_equal(sitk.GetArrayFromImage(image), values())


def test_positions_rounded_onto_each_other_need_a_step(tmp_path):
    save(slices(depths_mm=np.round(np.arange(16) * 0.08, 1), SliceThickness=None), tmp_path)
    assert "rounded" in refusal(tmp_path) and "--slice-spacing" in refusal(tmp_path)
    np.testing.assert_array_equal(
        sitk.GetArrayFromImage(read_scan(tmp_path, slice_spacing_mm=0.08)), values()
    )


def test_a_missing_thin_slice_is_not_taken_for_rounding(tmp_path):
    save(slices(depths_mm=np.delete(np.arange(17) * 0.1, 8), SliceThickness=0.1), tmp_path)
    image = read_scan(tmp_path)
    assert image.GetSize()[2] == 17 and image.GetSpacing()[2] == pytest.approx(0.1)


def test_slice_locations_give_the_step_when_positions_do_not(tmp_path):
    datasets = slices(ImagePositionPatient=[0, 0, 0], SliceThickness=2)
    for k, dataset in enumerate(datasets):
        dataset.SliceLocation = round(5 - 0.6 * k, 1)
    save(datasets, tmp_path)
    scan = open_scan(tmp_path, orientation="LPS")
    assert_is_the_scan(scan.image, origin=None)
    assert "0.6 mm, is from SliceLocation" in scan.notes[-1]
    datasets[4].SliceLocation = 40
    save(datasets, tmp_path)
    assert "--slice-spacing" in refusal(tmp_path, orientation="LPS")


def test_frames_that_lack_a_position_among_others_are_refused(tmp_path):
    dataset = enhanced(DOWN)
    del dataset.PerFrameFunctionalGroupsSequence[-1]
    assert "1 of 16 DICOM slices have no position" in refusal(save([dataset], tmp_path)[0])


def test_a_large_gap_is_refused_until_allowed(tmp_path):
    datasets = slices()
    save(datasets[:4] + datasets[9:], tmp_path)
    assert "gap of 3.6 mm" in refusal(tmp_path) and "--max-gap 4" in refusal(tmp_path)
    assert "gap" in refusal(tmp_path, max_gap_mm=3)
    image = read_scan(tmp_path, max_gap_mm=4)
    assert image.GetSize() == SIZE
    assert marker_mm(image) == pytest.approx(MARKER_MM)


def test_a_gap_before_the_last_slice_is_refused(tmp_path):
    save(slices(depths_mm=[*np.arange(15) * 0.6, 30]), tmp_path)
    assert "gap of 21.6 mm" in refusal(tmp_path)


def test_scattered_positions_are_refused(tmp_path):
    datasets = slices()
    datasets[5].ImagePositionPatient[0] = 3
    save(datasets, tmp_path)
    assert "straight stack" in refusal(tmp_path)


@pytest.mark.parametrize(
    ("attributes", "option", "stated"),
    [
        ({"PixelSpacing": None, "ImagerPixelSpacing": [0.2, 0.2]}, "--spacing", {"spacing_mm": SPACING}),
        ({"PixelSpacing": [0, 0]}, "--spacing", {"spacing_mm": SPACING}),
        ({"ImageOrientationPatient": None}, "--orientation", {"orientation": "lps"}),
        ({"ImageOrientationPatient": [0] * 6}, "--orientation", {"orientation": "LPS"}),
        ({"ImagePositionPatient": None}, "--orientation", {"orientation": "LPS"}),
        ({"ImagePositionPatient": [0, 0, 0]}, "--orientation", {"orientation": "LPS"}),
    ],
)
def test_missing_geometry_is_refused_until_stated(tmp_path, attributes, option, stated):
    save(slices(**attributes), tmp_path)
    assert option in refusal(tmp_path)
    scan = open_scan(tmp_path, **stated)
    assert_is_the_scan(scan.image, origin=None)
    assert len(scan.dicom_sources) == 16


def test_slices_without_positions_may_be_stated_to_run_downwards(tmp_path):
    save(slices(values()[::-1], ImagePositionPatient=None), tmp_path)
    assert_is_the_scan(read_scan(tmp_path, orientation="LPI"), origin=None)


def test_slices_without_positions_or_order_are_refused(tmp_path):
    datasets = slices(ImagePositionPatient=None)
    save(datasets[:4] + datasets[9:], tmp_path)
    assert "order is unknown" in refusal(tmp_path, orientation="LPS")


def test_headers_that_the_user_contradicts_are_no_source_for_a_seg(tmp_path):
    save(slices(PixelSpacing=[5, 4]), tmp_path)
    scan = open_scan(tmp_path, spacing_mm=SPACING)
    assert_is_the_scan(scan.image)
    assert not scan.dicom_sources


def test_a_scan_past_the_limit_is_refused_from_its_header(tmp_path):
    huge = instance(
        values(), SOPClassUID=uid.EnhancedCTImageStorage, Rows=1500, Columns=1500, NumberOfFrames=900
    )
    assert "1500 x 1500 x 900 voxels, and the limit is 1200^3" in refusal(save([huge], tmp_path)[0])
