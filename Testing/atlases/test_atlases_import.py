import json

import numpy as np
import pytest
import SimpleITK as sitk
from stand_in_core.core import CRASHES, WAITS
from stand_in_core.fixtures import command, has_ended, head, start, until, write

from CBCTJawSegLib.atlases.dataset import find_pairs
from CBCTJawSegLib.atlases.importing import import_dataset
from CBCTJawSegLib.atlases.library import Library
from CBCTJawSegLib.core.errors import InputError, JawSegError


def touch(folder, names):
    for name in names:
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).touch()


def pairs_in(folder, orders):
    for n, order in enumerate(orders):
        scan, labels = head(n, order)
        write(scan, folder / f"Doe_{n}_ct.nii.gz")
        write(labels == 2, folder / f"Doe_{n}_mandible.nii.gz")
    return folder


@pytest.mark.parametrize(
    ("scan", "labels"),
    [
        ("imagesTr/ToothFairy2F_00{}_0000.mha", "labelsTr/ToothFairy2F_00{}.mha"),
        ("imagesTr/mandible_{}.nii.gz", "labelsTr/mandible_{}.nii.gz"),
        ("imagesTr/ct_{}_0000.nii.gz", "labelsTr/ct_{}.nii.gz"),
        ("pt_{}_ct.nii.gz", "pt_{}_mandible.nii.gz"),
        ("Case {}.NRRD", "case {}-Label.nii"),
        ("p{}.nrrd", "p{}.seg.nrrd"),
        ("img{}.nii.gz", "label{}.nii.gz"),
        ("images/{}.mha", "masks/{}.mha"),
        ("{}/scan.nii.gz", "{}/truth.nii.gz"),
        ("jaw_{}_cbct.nii", "jaw_{}_seg.nii"),
    ],
)
def test_scans_meet_their_own_labels(tmp_path, scan, labels):
    numbers = (1, 2, 11, 21)
    touch(
        tmp_path, [form.format(n) for form in (scan, labels) for n in numbers] + ["README.md", "._1_ct.nii"]
    )
    dataset = find_pairs(tmp_path)
    expected = [(tmp_path / scan.format(n), tmp_path / labels.format(n)) for n in numbers]
    assert [(pair.scan, pair.labels) for pair in dataset.pairs] == expected
    assert dataset.unpaired == {}


def test_what_cannot_be_paired_is_named(tmp_path):
    touch(tmp_path, ["1_ct.nii", "2_seg.nii", "3_ct.nii", "3_mandible.nii", "3_maxilla.nii"])
    with pytest.raises(InputError, match="no pair"):
        find_pairs(tmp_path)
    touch(tmp_path, ["4_ct.nii", "4_seg.nii", "4_landmarks.csv"])
    dataset = find_pairs(tmp_path)
    assert [pair.landmarks.name for pair in dataset.pairs] == ["4_landmarks.csv"]
    causes = {path.name: cause.split()[1] for path, cause in dataset.unpaired.items()}
    assert causes == {"1_ct.nii": "label", "2_seg.nii": "scan", "3_ct.nii": "scans,"}


def test_an_nnunet_data_set_needs_no_map_and_its_crowns_and_partial_maxilla_are_not_learned(
    tmp_path, inline, capsys, caplog
):
    names = {
        "background": (0, 0),
        "Lower Jawbone": (1, 2),
        "Upper Jawbone": (2, 0),
        "Left Inferior Alveolar Canal": (3, 2),
        "Left Maxillary Sinus": (5, 0),
        "Crown": (9, 255),
        "Upper Right Third Molar (Wisdom Tooth)": (18, 3),
        "Lower Left First Premolar": (34, 4),
    }
    scan, _ = head()
    theirs, ours = (np.resize(values, scan.GetSize()[::-1]) for values in zip(*names.values(), strict=True))
    labels = sitk.GetImageFromArray(theirs.astype(np.float64))
    labels.CopyInformation(scan)
    write(scan, tmp_path / "data/imagesTr/F_001_0000.mha")
    write(scan, tmp_path / "data/imagesTs/F_002_0000.mha")
    write(labels, tmp_path / "data/labelsTr/F_001.mha")
    (tmp_path / "data/dataset.json").write_text(json.dumps({"labels": {k: v[0] for k, v in names.items()}}))

    assert command("atlas", "import", tmp_path / "library", tmp_path / "data") == 0

    assert np.array_equal(sitk.GetArrayFromImage(Library(tmp_path / "library").entries()[0].labels()), ours)
    printed = capsys.readouterr().out
    assert "--map 1,3=mandible 18=upper_teeth 34=lower_teeth 9=ignore" in printed and "unpaired 0" in printed
    assert 'left out: 2 "Upper Jawbone", 5 "Left Maxillary Sinus"' in caplog.text
    assert "F_001" not in printed
    assert command("atlas", "import", tmp_path / "library", tmp_path / "data", "--file-names") == 0
    assert "F_001" in capsys.readouterr().out and len(inline.calls("prepare")) == 1


def test_a_stated_orientation_turns_the_labels_with_the_scan(tmp_path, inline):
    import_dataset(
        tmp_path / "library", pairs_in(tmp_path / "data", [0]), label_map="1=mandible", orientation="RPI"
    )
    (entry,) = Library(tmp_path / "library").entries()
    assert entry.scan().GetDirection() == (-1, 0, 0, 0, 1, 0, 0, 0, -1)
    assert np.array_equal(sitk.GetArrayFromImage(entry.labels()), 2 * sitk.GetArrayFromImage(head()[1] == 2))


def test_a_library_that_cannot_be_written_stops_the_import(tmp_path, inline, monkeypatch):
    def refuse(*_, **__):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", refuse)
    with pytest.raises(JawSegError, match="No space"):
        import_dataset(tmp_path / "library", pairs_in(tmp_path / "data", [0, 0]), label_map="1=mandible")
    assert len(inline.calls("prepare")) == 1


def test_a_killed_import_resumes_and_a_crash_does_not_stop_it(tmp_path, stand_in):
    data = pairs_in(tmp_path / "data", [0, WAITS, CRASHES, 0])
    library = Library(tmp_path / "library")
    first = start("atlas", "import", library.path, data, "--map", "1=mandible")
    worker = stand_in.waiting("prepare")
    first.kill()
    first.wait()
    until(lambda: has_ended(worker))
    stand_in.release()

    outcomes = import_dataset(library, data, label_map="1=mandible")

    assert [outcome.status for outcome in outcomes] == ["present", "added", "failed", "added"]
    assert [call["order"] for call in stand_in.calls("prepare")] == [0, WAITS, WAITS, CRASHES, 0]
    assert len(library.entries()) == 3 and library.check() == []
