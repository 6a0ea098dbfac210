"""The readers and the landmark checks against the head model and the real pipeline."""

import numpy as np
import pytest
import SimpleITK as sitk

from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.model.demo import demo_scan
from CBCTJawSegLib.pipeline.segment import find_landmarks
from CBCTJawSegLib.reading.landmark_checks import as_landmarks, check_landmarks

from .marked_scan import save, slices


@pytest.fixture(scope="module")
def demo():
    return demo_scan(voxel_mm=1.5)


@pytest.fixture(scope="module")
def true_mm(demo):
    return {label: m.position_mm for label, m in as_landmarks(demo.landmarks).items() if m.position_mm}


def test_the_models_landmarks_pass_and_their_mirror_image_does_not(true_mm):
    check_landmarks(true_mm)
    with pytest.raises(InputError, match="Left and right"):
        check_landmarks({label: (-x, y, z) for label, (x, y, z) in true_mm.items()})


def test_landmarks_are_found_in_place_in_a_top_down_dicom_export(tmp_path, demo, true_mm):
    stored = sitk.DICOMOrient(demo.image, "RPI")
    datasets = slices(
        np.rint(sitk.GetArrayFromImage(stored)).astype(np.int16),
        ImageOrientationPatient=[-1, 0, 0, 0, 1, 0],
        PixelSpacing=[1.5, 1.5],
    )
    for k, dataset in enumerate(datasets):
        dataset.ImagePositionPatient = [round(v, 4) for v in stored.TransformIndexToPhysicalPoint((0, 0, k))]
    save(datasets, tmp_path / "export")
    (tmp_path / "points.csv").write_text(
        "label;R;A;S\nmenton;{};{};{}".format(*np.multiply(true_mm["Me"], (-1, -1, 1)))
    )

    found = find_landmarks(tmp_path / "export", landmarks=tmp_path / "points.csv")
    assert found["Me"].status == "edited" and found["Me"].position_mm == pytest.approx(true_mm["Me"])
    for label in ("RGo", "LGo"):
        assert found[label].position_mm == pytest.approx(true_mm[label], abs=8)
