"""A library is built, validated, used in a batch and evaluated, with the real pipeline on coarse scans."""

import json

import pytest
import SimpleITK as sitk
from stand_in_core.fixtures import command, table, write


@pytest.fixture(scope="module")
def folder(tmp_path_factory, tiles):
    """Three simulated scans whose labels are the mandible without its teeth, and a library of two."""
    from CBCTJawSegLib.model.demo import demo_scan

    folder = tmp_path_factory.mktemp("cohort")
    for seed, place in enumerate(("pairs", "pairs", "scans")):
        demo = demo_scan(seed, voxel_mm=1.5)
        write(demo.image, folder / place / f"{seed}_ct.nii.gz")
        write(demo.labels == 2, folder / place / f"{seed}_mandible.nii.gz")
    assert command("atlas", "import", folder / "library", folder / "pairs", "--map", "1=mandible") == 0
    return folder


def test_a_batch_with_the_library_finds_the_mandible(folder, capsys):
    options = "--pattern", "*_ct.nii.gz", "--atlases", folder / "library"
    assert command("batch", folder / "scans", "-o", folder / "out", *options) == 0
    capsys.readouterr()
    truth = folder / "scans/2_mandible.nii.gz"
    assert command("evaluate", folder / "out/2_ct", truth, "--map", "1=mandible", "--json") == 0
    assert json.loads(capsys.readouterr().out)["structures"]["mandible"]["dice"] > 0.8
    assert float(table(folder / "out/summary.csv")[0]["maxilla_mm3"]) > 50_000


def test_the_library_validates(folder):
    options = "--cases", 1, "--methods", "vote,full"
    assert command("validate", folder / "library", "-o", folder / "validation", *options) == 0
    rows = table(folder / "validation/summary.csv")
    assert [row["method"] for row in rows] == ["vote", "full"]
    assert all(0.7 < float(row["dice_mean"]) < 1 for row in rows)


def test_labels_that_are_off_the_jaw_are_refused(folder, capsys):
    labels = sitk.CyclicShift(sitk.ReadImage(folder / "scans/2_mandible.nii.gz"), (0, 0, 15))
    files = folder / "scans/2_ct.nii.gz", write(labels, folder / "shifted.nii.gz")
    assert command("atlas", "add", folder / "refused", *files, "--map", "1=mandible") == 1
    assert "does not lie" in capsys.readouterr().err and not (folder / "refused").exists()
