"""The preview and the HTML report."""

import base64
import io
from html.parser import HTMLParser

import numpy as np
import pytest
import SimpleITK as sitk
from PIL import Image
from writing_samples import centre_mm, jaws, result_of

from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.result import Doubt, Quality
from CBCTJawSegLib.writing.html_report import write_html_report
from CBCTJawSegLib.writing.pictures.views import FROM_FRONT, Views
from CBCTJawSegLib.writing.preview import write_preview


def preview(folder, scan, labels, **options):
    write_preview(scan, labels, folder / "preview.png", **options)
    with Image.open(folder / "preview.png") as image:
        return np.asarray(image, float)


def blue(picture):
    pixels = np.asarray(picture.image, int)
    return pixels[..., 2] - pixels[..., 0] > 40


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags = []
        self.text = ""
        self.feed(path.read_text("utf-8"))

    def handle_starttag(self, tag, attrs):
        self.tags.append((tag, dict(attrs)))

    def handle_data(self, data):
        self.text += data


def test_any_stored_axis_order_looks_the_same(tmp_path):
    images = jaws()
    expected = preview(tmp_path, *images)
    mirrored = [sitk.GetImageFromArray(sitk.GetArrayFromImage(image)[..., ::-1]) for image in images]
    for copy in mirrored:
        copy.CopyInformation(images[0])
    assert np.abs(preview(tmp_path, *mirrored) - expected).mean() > 8
    for order in ("RAI", "SPL", "AIL"):
        stored = [sitk.DICOMOrient(image, order) for image in images]
        assert np.abs(preview(tmp_path, *stored) - expected).mean() < 2


def test_the_left_ramus_shows_on_the_side_that_is_marked_left():
    scan, labels = jaws()
    views = Views(scan, labels)
    pictures = {picture.caption: picture for picture in views.overview()}
    ramus_y = labels.TransformIndexToPhysicalPoint((0, 28, 0))[1]
    x, _, z = centre_mm(labels, 1)
    assert np.argwhere(blue(views.slice("", (x, ramus_y, z), FROM_FRONT, width_mm=60)))[:, 1].min() > 210
    rear = np.argwhere(blue(pictures["From below"]))
    assert rear[rear[:, 0] > rear[:, 0].max() - 10, 1].min() > 210
    assert blue(pictures["From the left"]).sum() > 0
    # Seen from the left the face points left, so the tall ramus at the rear is on the right.
    side = np.argwhere(blue(pictures["From the left"]))
    assert side[side[:, 0].argmin(), 1] > 210


@pytest.mark.parametrize("value", [1, 2])
def test_one_jaw_alone_is_drawn(value):
    scan, labels = jaws()
    pictures = Views(scan, labels * (labels == value)).overview()
    assert len(pictures) == 12
    assert blue(pictures[0]).any() == (value == 2)


def test_an_empty_segmentation_is_refused(tmp_path):
    scan, labels = jaws()
    with pytest.raises(InputError, match="empty"):
        preview(tmp_path, scan, labels * 0)


def test_a_simulated_scan_is_marked_in_the_preview(tmp_path):
    changed = preview(tmp_path, *jaws(), simulated=True) != preview(tmp_path, *jaws())
    assert changed[:36].sum() > 5000
    assert not changed[36:].any()


def test_the_report_is_one_file_with_pictures_volumes_and_doubts(tmp_path):
    scan, labels = jaws(teeth=True)
    result = result_of(labels, simulated=True)
    write_html_report(scan, labels, tmp_path / "report.html", result=result)
    page = Page(tmp_path / "report.html")
    for text in ("SIMULATED", "Verdict: doubtful", "The atlases disagree.", "Streaks near a crown."):
        assert text in page.text
    on_coarse_voxels = "the roots are only roughly outlined"
    assert f"Lower teeth{on_coarse_voxels}{result.volumes_mm3()['lower_teeth'] / 1000:.2f} cm³" in page.text
    links = [attrs[key] for _, attrs in page.tags for key in ("src", "href") if key in attrs]
    assert len(links) == 12 + 3
    for link in links:
        kind, data = link.split(",")
        assert kind == "data:image/jpeg;base64"
        assert np.asarray(Image.open(io.BytesIO(base64.b64decode(data)))).std() > 5


def test_the_report_of_an_edited_segmentation_has_its_volumes(tmp_path):
    scan, labels = jaws()
    edited = labels * (labels == 2)
    write_html_report(scan, edited, tmp_path / "report.html", result=result_of(labels), edited=True)
    text = Page(tmp_path / "report.html").text
    assert "edited after this verdict" in text
    assert "Maxilla and skull" not in text
    assert "SIMULATED" not in text


def test_text_in_the_report_stays_text(tmp_path):
    scan, labels = jaws()
    text = "<b>upper</b> & $body"
    quality = Quality("doubtful", {text: 1.0}, (text,), (Doubt((0, 0, 0), text),))
    write_html_report(
        scan, labels, tmp_path / "r.html", result=result_of(labels, atlases=text, quality=quality)
    )
    page = Page(tmp_path / "r.html")
    assert page.text.count(text) == 4
    assert "b" not in [tag for tag, _ in page.tags]


@pytest.mark.parametrize(
    ("kind", "factor", "cause"), [(sitk.sitkUInt8, 0, "empty"), (sitk.sitkFloat32, 1, "whole numbers")]
)
def test_a_report_of_unusable_labels_is_refused(kind, factor, cause, tmp_path):
    scan, labels = jaws()
    with pytest.raises(InputError, match=cause):
        write_html_report(scan, sitk.Cast(labels * factor, kind), tmp_path / "report.html")
