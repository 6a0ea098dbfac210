"""Opening DICOM through our reader, and a DICOM SEG that is tied to the right series and to no other."""

import zipfile

import highdicom
import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
import slicer.util
from jaw_phantom import centre_mm, labels_in, phantom
from reading.marked_scan import instance, save
from scene_tools import add_acquisition_transform, add_transform, paint, ras, voxel_points

from CBCTJawSegLib import scene
from CBCTJawSegLib.core.errors import InputError

pytestmark = pytest.mark.usefixtures("worker")


def write_series(image, folder, number):
    x_mm, y_mm, z_mm = image.GetSpacing()
    series = {"SeriesNumber": number, "SeriesInstanceUID": f"2.25.{number}", "FrameOfReferenceUID": "2.25.99"}
    geometry = {"PixelSpacing": [y_mm, x_mm], "SliceThickness": z_mm}
    planes = [
        instance(
            plane,
            ImagePositionPatient=list(image.TransformIndexToPhysicalPoint((0, 0, k))),
            **series,
            **geometry,
        )
        for k, plane in enumerate(sitk.GetArrayFromImage(image))
    ]
    return save(planes, folder, f"{number}-{{:03}}.dcm")


def other_head():
    image = sitk.GetImageFromArray(np.roll(sitk.GetArrayFromImage(phantom(seed=1)), 1, axis=2))
    image.CopyInformation(phantom())
    return image


def assert_is_the_phantoms(path, series_number, made="AUTOMATIC"):
    segmentation = highdicom.seg.segread(path)
    assert segmentation.ReferencedSeriesSequence[0].SeriesInstanceUID == f"2.25.{series_number}"
    assert {segment.SegmentAlgorithmType for segment in segmentation.SegmentSequence} == {made}
    volume = segmentation.get_volume(combine_segments=True)
    centre = volume.affine[:3] @ [*np.argwhere(volume.array == 1).mean(axis=0), 1]
    np.testing.assert_allclose(centre, centre_mm(labels_in(phantom()) == 1), atol=1e-3)


def test_the_user_picks_a_series_and_the_seg_lies_on_it_whatever_the_transform(app, folder):
    write_series(other_head(), folder / "Doe Jane", 3)
    write_series(phantom(), folder / "Doe Jane", 4)
    app.click("openFolderButton", folder / "Doe Jane")
    app.dialogs.answers.append(1)
    assert app.finish() == "" and "several series" in app.dialogs.asked[-1]
    volume = app.ui.scanSelector.currentNode()
    seen = voxel_points(volume, slicer.util.arrayFromVolume(volume) // 1000 == 1).mean(axis=0)
    np.testing.assert_allclose(ras(seen), centre_mm(phantom() // 1000 == 1), atol=1e-3)

    volume.SetAndObserveTransformNodeID(add_transform(app.scene, turn=10, shift=(9, 0, 0)).GetID())
    app.click("segmentButton")
    assert app.finish() == ""
    app.pick("meshSelector", app.ui.meshSelector.findText("None"))
    app.ui.dicomCheckBox.checked = True
    app.export(folder / "out")
    assert_is_the_phantoms(folder / "out" / "segmentation.dcm", 4)
    app.core.save(folder / "scene.mrb")
    with zipfile.ZipFile(folder / "scene.mrb") as bundle:
        (text,) = (bundle.read(name).decode() for name in bundle.namelist() if name.endswith(".mrml"))
    assert "患者" not in text


def test_a_scan_from_slicers_dicom_database_finds_its_series(app, load, folder):
    write_series(other_head(), folder / "database", 3)
    files = write_series(phantom(), folder / "database", 4)
    app.dicom_files = {pydicom.dcmread(file).SOPInstanceUID: str(file) for file in files}
    volume = load()
    volume.SetAttribute("DICOM.instanceUIDs", " ".join(app.dicom_files))
    add_acquisition_transform(volume, 0.002)
    scene.segment_volume(volume)
    app.ui.dicomCheckBox.checked = True
    app.export(folder / "out")
    assert_is_the_phantoms(folder / "out" / "segmentation.dcm", 4)
    assert (folder / "out" / "mandible.stl").exists()


def test_a_seg_is_not_tied_to_another_patients_series(core, load, folder):
    write_series(other_head(), folder / "series", 3)
    paint(scene.strokes_for(volume := load()), "not_bone", volume, np.s_[1:4, 2:6, 3:8])
    node = scene.segment_volume(volume)
    with pytest.raises(InputError, match="dicom_source"):
        scene.export_segmentation(node, folder / "out", "dicom")
    with pytest.raises(InputError, match="not the scan that was segmented"):
        scene.export_segmentation(node, folder / "out", ["stl", "dicom"], dicom_source=folder / "series")
    assert not (folder / "out").exists()
    write_series(phantom() - 1000, folder / "series", 4)
    with pytest.raises(InputError, match="series=3"):
        scene.open_scan(folder / "series", core.scene)
    (path,) = scene.export_segmentation(
        node, folder / "out", "dicom", dicom_source=folder / "series", structures="jaws"
    )
    assert_is_the_phantoms(path, 4, "SEMIAUTOMATIC")
