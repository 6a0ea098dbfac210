"""A result folder: what it holds, that it opens again, and that nothing in it is ever lost or half there."""

import json
import math
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from writing_samples import MIRRORED, contents, jaws, result_of

from CBCTJawSegLib import Cancelled, InputError, JawSegError, load_result, read_scan, save_result
from CBCTJawSegLib.core.formats.headers import header_of
from CBCTJawSegLib.core.formats.report import files_as_written
from CBCTJawSegLib.core.result import Quality
from CBCTJawSegLib.core.structures import STRUCTURES
from CBCTJawSegLib.evaluation.metrics import compare, dice
from CBCTJawSegLib.geometry import Grid
from CBCTJawSegLib.reading.labels import read_labels
from CBCTJawSegLib.writing import folder as folder_module
from CBCTJawSegLib.writing.folder import check_output
from CBCTJawSegLib.writing.volumes import write_image, write_labels

FILES = {
    *("labels.nii.gz", "segmentation.seg.nrrd", "landmarks.mrk.json", "mandible.stl", "maxilla.stl"),
    *("measurements.csv", "preview.png", "report.json", "report.html", "state.npz"),
}
SCAN, LABELS = jaws(direction=MIRRORED)
RESULT = result_of(LABELS)
MANDIBLE_ONLY = result_of(LABELS * (LABELS == 2), atlases="the second run")


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first") / "résultat 颌 [1]" / "out"
    save_result(RESULT, folder, scan=SCAN)
    return folder


@pytest.fixture
def saved(first, tmp_path):
    return Path(shutil.copytree(first, tmp_path / "out"))


def same_image(a, b, tolerance=0):
    arrays = sitk.GetArrayFromImage(a), sitk.GetArrayFromImage(b)
    alike = header_of(a) == header_of(b) and a.GetPixelID() == b.GetPixelID()
    return alike and np.allclose(*arrays, rtol=0, atol=tolerance)


def test_the_folder_holds_the_listed_files_and_nothing_else(first):
    assert set(contents(first)) == FILES
    assert os.listdir(first.parent) == ["out"]


def test_a_result_opens_again_whole(first):
    loaded = load_result(first)
    assert same_image(loaded.labels, LABELS)
    for name in ("landmarks", "quality", "parameters", "atlases", "seconds", "simulated"):
        assert getattr(loaded, name) == getattr(RESULT, name)
    for jaw in ("maxilla", "mandible"):
        assert same_image(loaded.probabilities[jaw], RESULT.probabilities[jaw], 0.501 / 255)
        assert same_image(loaded.transforms[jaw], RESULT.transforms[jaw])
    np.testing.assert_equal(loaded.state, RESULT.state)
    assert loaded.state["a/mask"].dtype == bool


@pytest.mark.parametrize("name", ["labels.nii.gz", "segmentation.seg.nrrd"])
def test_label_files_lie_on_the_scans_grid(saved, name):
    image = sitk.ReadImage(saved / name)
    assert np.array_equal(sitk.GetArrayViewFromImage(image), sitk.GetArrayViewFromImage(LABELS))
    corner = image.TransformIndexToPhysicalPoint((34, 30, 25))
    assert corner == pytest.approx(SCAN.TransformIndexToPhysicalPoint((34, 30, 25)), abs=1e-4)


def test_the_report_is_strict_json_and_no_file_names_the_patient(tmp_path):
    scan, labels = jaws()
    for image in (scan, labels):
        image.SetMetaData("0010|0010", "Roe^Jo")
        image.SetMetaData("ITK_FileNotes", "Roe^Jo")
    result = result_of(labels, quality=Quality("good", {"fit": math.nan}))
    save_result(result, tmp_path / "Roe^Jo", scan=scan)
    files = contents(tmp_path / "Roe^Jo")
    report = json.loads(files["report.json"], parse_constant=pytest.fail)
    assert report["volumes_mm3"] == result.volumes_mm3()
    assert (report["format_version"], report["parameters"]["lambda1"]) == (3, 0.2)
    assert report["versions"]["numpy"] == np.__version__
    assert not [name for name, data in files.items() if b"Roe^Jo" in data]
    assert "Roe^Jo" not in sitk.ReadImage(tmp_path / "Roe^Jo" / "labels.nii.gz").GetMetaData("descrip")
    assert math.isnan(load_result(tmp_path / "Roe^Jo").quality.scores["fit"])


def test_an_earlier_result_is_not_replaced_unasked(saved):
    before = contents(saved)
    with pytest.raises(InputError, match="--overwrite"):
        save_result(MANDIBLE_ONLY, saved, scan=SCAN)
    assert contents(saved) == before


def test_overwriting_removes_our_outdated_files_and_no_others(saved):
    (saved / "notes").mkdir()
    theirs = {"notes": False, str(Path("notes/a.txt")): b"a", "scan.nii.gz": b"b", "mandible.obj": b"c"}
    for name in list(theirs)[1:]:
        (saved / name).write_bytes(theirs[name])
    assert save_result(MANDIBLE_ONLY, saved, scan=SCAN, overwrite=True) == {}
    after = contents(saved)
    assert set(after) == FILES - {"maxilla.stl"} | set(theirs)
    assert theirs.items() <= after.items()
    assert load_result(saved).atlases == "the second run"


def test_overwriting_keeps_every_edited_file_as_a_backup(saved):
    (saved / "landmarks.backup-1.mrk.json").write_text("an older backup")
    edited = {"landmarks.mrk.json": b"moved", "maxilla.stl": b"trimmed"}
    edited["report.json"] = (saved / "report.json").read_bytes().replace(b"{", b'{"seen": true,', 1)
    for name, data in edited.items():
        (saved / name).write_bytes(data)
    backups = save_result(MANDIBLE_ONLY, saved, scan=SCAN, overwrite=True)
    assert backups["landmarks.mrk.json"] == "landmarks.backup-2.mrk.json"
    assert {name: (saved / backup).read_bytes() for name, backup in backups.items()} == edited
    assert (saved / "landmarks.backup-1.mrk.json").read_text() == "an older backup"


def test_a_strangers_file_under_one_of_our_names_is_refused_or_kept(tmp_path):
    (tmp_path / "report.json").write_text("[]")
    with pytest.raises(InputError, match=r"already holds report\.json"):
        save_result(RESULT, tmp_path, scan=SCAN)
    save_result(RESULT, tmp_path, scan=SCAN, overwrite=True)
    assert (tmp_path / "report.backup-1.json").read_text() == "[]"


def test_the_working_directory_can_be_the_output(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("scan.nrrd").write_text("the scan")
    save_result(RESULT, ".", scan=SCAN, mesh_formats=["stl", "obj"])
    assert set(os.listdir()) == FILES | {"scan.nrrd", "mandible.obj", "maxilla.obj"}


def test_an_output_that_cannot_be_written_is_refused_beforehand(tmp_path):
    (tmp_path / "file").touch()
    (tmp_path / "out" / "preview.png").mkdir(parents=True)
    for name, cause in (
        ("file", "must be a folder"),
        ("file/out", "cannot be written"),
        ("out", "folder named"),
    ):
        with pytest.raises(JawSegError, match=cause):
            check_output(tmp_path / name, overwrite=True)


@pytest.mark.parametrize("name", ["out", "new"])
def test_cancelling_or_failing_changes_nothing(saved, name, monkeypatch):
    before = contents(saved.parent)
    seen = []
    options = {"scan": SCAN, "overwrite": True, "progress": lambda _, done: seen.append(done)}
    with pytest.raises(Cancelled):
        save_result(MANDIBLE_ONLY, saved.parent / name, cancel=lambda: max(seen, default=0) > 0.6, **options)
    assert contents(saved.parent) == before

    def full_disk(*_):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(folder_module, "write_state", full_disk)
    with pytest.raises(JawSegError, match="No space left"):
        save_result(MANDIBLE_ONLY, saved.parent / name, **options)
    assert contents(saved.parent) == before


def test_a_file_that_another_program_holds_leaves_the_earlier_result_whole(saved, monkeypatch):
    before = contents(saved)
    rename = Path.replace

    def as_on_windows(source, target):
        if source == saved / "mandible.stl":
            raise PermissionError(13, "The file is being used by another process")
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", as_on_windows)
    with pytest.raises(JawSegError, match="being used"):
        save_result(MANDIBLE_ONLY, saved, scan=SCAN, overwrite=True)
    assert contents(saved) == before


@pytest.mark.parametrize("name", ["labels.nii.gz", "labels.nii", "labels.nrrd"])
def test_an_image_that_does_not_fit_on_the_disk_is_an_error(tmp_path, name):
    resource = pytest.importorskip("resource")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    write_labels(LABELS, tmp_path / name)
    before = contents(tmp_path)
    resource.setrlimit(resource.RLIMIT_FSIZE, (len(before[name]) - 5, limits[1]))
    try:
        with pytest.raises(JawSegError, match="cannot be written"):
            write_labels(LABELS, tmp_path / name)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert contents(tmp_path) == before


def test_the_folder_is_whole_whenever_the_process_might_die(saved, tmp_path, monkeypatch):
    """Copies the folder before and after each rename: every state that a kill can leave."""
    with (saved / "landmarks.mrk.json").open("a") as edited:
        edited.write("\n")
    states = []
    rename = Path.replace

    def watched(source, target):
        if source.name.startswith(".partial-"):  # One file, within the hidden folder that is being filled.
            return rename(source, target)
        states.append(shutil.copytree(saved, tmp_path / f"before {len(states)}"))
        rename(source, target)
        states.append(shutil.copytree(saved, tmp_path / f"after {len(states)}"))

    before = contents(saved)
    with monkeypatch.context() as patch:
        patch.setattr(Path, "replace", watched)
        save_result(MANDIBLE_ONLY, saved, scan=SCAN, overwrite=True)
    after = contents(saved)
    outcomes = []

    def visible(folder):
        return {name: data for name, data in contents(folder).items() if not name.startswith(".")}

    for state in states:
        assert not (state / "report.json").exists() or visible(state) in (before, after)
        load_result(state)
        outcomes.append([before, after].index(visible(state)))
    assert outcomes == sorted(outcomes)
    assert set(outcomes) == {0, 1}


@pytest.mark.parametrize("name", ["out", "new"])
def test_what_a_killed_process_leaves_is_hidden_and_then_removed(saved, name):
    before = contents(saved.parent)
    target = saved.parent / name
    script = (
        "import os, sys; from writing_samples import *; from CBCTJawSegLib import save_result\n"
        "scan, labels = jaws()\n"
        "save_result(result_of(labels), sys.argv[1], scan=scan, overwrite=True,\n"
        "            progress=lambda _, done: done > 0.6 and os._exit(9))"
    )
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run([sys.executable, "-c", script, target], env=environment).returncode == 9
    left = contents(saved.parent)
    assert {name: data for name, data in left.items() if ".partial-" not in name} == before != left
    save_result(RESULT, target, scan=SCAN, overwrite=True)
    assert not [name for name in contents(saved.parent) if ".partial-" in name]
    assert files_as_written(target) == dict.fromkeys(FILES, True)


@pytest.mark.parametrize(
    ("name", "spoil", "cause"),
    [
        ("report.json", lambda data: data.replace(b'_version": 3', b'_version": 4'), "format version 4"),
        ("report.json", lambda data: data[:100], r"report\.json is damaged"),
        ("report.json", lambda data: data.replace(b'"grid"', b'"x"'), r"report\.json is damaged"),
        ("report.json", lambda _: b'{"format": "other"}', "not written by CBCTJawSeg"),
        ("report.json", None, "holds no result"),
        ("state.npz", lambda data: data[:-200], r"state\.npz is damaged"),
        ("state.npz", None, r"state\.npz is missing"),
        ("labels.nii.gz", lambda data: data[:-60], "."),
    ],
)
def test_a_newer_or_damaged_result_is_refused_by_name(saved, name, spoil, cause):
    data = (saved / name).read_bytes()
    (saved / name).unlink()
    if spoil:
        (saved / name).write_bytes(spoil(data))
    with pytest.raises(InputError, match=cause):
        load_result(saved)


def test_state_that_would_need_a_pickle_is_not_stored(tmp_path):
    with pytest.raises(ValueError, match="pickle"):
        save_result(replace(RESULT, state={"x": np.array([{}])}), tmp_path / "out", scan=SCAN)
    assert not os.listdir(tmp_path)


@pytest.mark.parametrize("ending", [".nii.gz", ".nii", ".nrrd"])
@pytest.mark.parametrize("kind", [sitk.sitkInt16, sitk.sitkFloat32, sitk.sitkInt64])
def test_an_image_is_written_under_any_name_without_a_temporary_folder(tmp_path, monkeypatch, ending, kind):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path / "no such folder"))
    write_image(sitk.Cast(SCAN, kind), tmp_path / "Müller 患者" / f"Schädel{ending}")
    read = read_scan(tmp_path / "Müller 患者" / f"Schädel{ending}")
    assert np.array_equal(sitk.GetArrayFromImage(read), sitk.GetArrayFromImage(SCAN))
    np.testing.assert_allclose(Grid.of(read).index_to_mm, Grid.of(SCAN).index_to_mm, atol=1e-4)


def test_the_writers_keep_to_the_number_of_threads(tmp_path, monkeypatch):
    sizes = []
    start = ThreadPoolExecutor.__init__

    def counted(pool, size):
        sizes.append(size)
        start(pool, size)

    monkeypatch.setattr(ThreadPoolExecutor, "__init__", counted)
    save_result(RESULT, tmp_path, scan=SCAN, threads=1)
    assert set(sizes) == {1}


def test_a_new_structure_needs_only_its_entry_in_the_registry(tmp_path, monkeypatch):
    canal = replace(STRUCTURES[2], value=8, key="canal", name="Canal", part_of=2, other_names="")
    monkeypatch.setitem(STRUCTURES, 8, canal)
    labels = sitk.Image(LABELS)
    labels[25:29, 28:29, 5:15] = 8
    save_result(result_of(labels), tmp_path, scan=SCAN)
    assert (tmp_path / "canal.stl").exists()
    assert same_image(load_result(tmp_path).labels, labels)
    scores = compare(read_labels(tmp_path / "segmentation.seg.nrrd"), labels)
    assert scores.structures["canal"].dice == 1 and scores.teeth is None
    assert dice(LABELS, labels) == {"mandible": 1, "maxilla": 1, "canal": 0}


def test_a_second_run_into_the_same_folder_is_refused_and_the_first_is_whole(tmp_path):
    refusals = []

    def meanwhile(_stage, done):
        if not done and not refusals:
            with pytest.raises(JawSegError, match="another run is writing") as refusal:
                save_result(MANDIBLE_ONLY, tmp_path / "out", scan=SCAN, overwrite=True)
            refusals.append(refusal)

    save_result(RESULT, tmp_path / "out", scan=SCAN, progress=meanwhile)
    assert refusals and set(contents(tmp_path / "out")) == FILES
    assert load_result(tmp_path / "out").atlases == RESULT.atlases
