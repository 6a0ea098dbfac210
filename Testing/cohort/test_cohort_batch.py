import csv
import json
import shutil

import psutil
import pytest
import SimpleITK as sitk
from reading import marked_scan
from stand_in_core.core import CRASHES, HAS_NO_JAWS, HITS_A_BUG, WAITS
from stand_in_core.fixtures import command, has_ended, head, start, table, until, write

from CBCTJawSegLib.atlases.library import Library
from CBCTJawSegLib.cohort.batch import run_batch
from CBCTJawSegLib.core.errors import Cancelled, InputError, JawSegError
from CBCTJawSegLib.core.parameters import Parameters
from CBCTJawSegLib.writing.tables import write_table


@pytest.fixture
def scans(tmp_path):
    def make(*orders):
        for n, order in enumerate(orders):
            write(head(n, order)[0], tmp_path / "scans" / f"Doe é {n}.nii.gz")
        return tmp_path / "scans"

    return make


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


def statuses(batch):
    return ["kept" if outcome.reused else outcome.status for outcome in batch.outcomes]


def test_bad_scans_do_not_stop_the_rest_and_no_name_is_printed(scans, out, stand_in, capfd):
    folder = scans(0, HAS_NO_JAWS, HITS_A_BUG, CRASHES, 0)
    (folder / "Doe é 5.nii").write_text("not a scan")
    (folder / "Doe é 4.csv").write_text("label,L,P,S\nMe,1,2,3\n")
    write(head()[1], folder / "Doe é 4_strokes.nii.gz")

    assert command("batch", folder, "-o", out) == 1

    rows = table(out / "summary.csv")
    assert [row["status"] for row in rows] == ["done", "failed", "failed", "failed", "done", "failed"]
    for row, cause in zip(rows[1:4], ("No jaws", "RuntimeError", "crashed"), strict=True):
        assert cause in row["error"]
    assert (float(rows[0]["maxilla_mm3"]), rows[4]["landmarks"]) == (4 * 9 * 8 * 7.5, "Doe é 4.csv")
    assert sorted(path.name for path in out.iterdir() if path.is_dir()) == ["Doe é 0", "Doe é 4"]
    calls = stand_in.calls("segment")
    assert [(call["edited"], call["strokes"]) for call in calls] == [([], False)] * 4 + [(["Me"], True)]
    assert len({call["pid"] for call in calls}) == 2  # One process, and one more after the crash.
    printed = capfd.readouterr()
    assert "Doe" not in printed.out + printed.err and printed.err.count("\n") == 1


def test_a_killed_batch_resumes_to_the_same_results(scans, out, tmp_path, stand_in):
    folder = scans(0, WAITS, 0)
    first = start("batch", folder, "-o", out)
    worker = stand_in.waiting("segment")
    with pytest.raises(JawSegError, match="locked"):
        run_batch(folder, out)
    first.kill()
    first.wait()
    until(lambda: has_ended(worker))
    assert [row["status"] for row in table(out / "summary.csv")] == ["done", "pending", "pending"]
    stand_in.release()

    assert statuses(run_batch(folder, out)) == ["kept", "done", "done"]

    run_batch(folder, tmp_path / "straight")
    for name in ["summary.csv", *(f"Doe é {n}/labels.nii.gz" for n in range(3))]:
        assert (out / name).read_bytes() == (tmp_path / "straight" / name).read_bytes()


def test_cancelling_ends_the_case_that_is_running(scans, out, stand_in):
    with pytest.raises(Cancelled):
        run_batch(scans(WAITS), out, cancel=lambda: bool(stand_in.calls("segment")))
    assert not psutil.pid_exists(stand_in.calls("segment")[0]["pid"])
    assert not (out / "Doe é 0").exists()


def test_results_of_other_settings_are_neither_taken_nor_lost(scans, out, tmp_path, inline):
    folder = scans(0, 0)
    library = Library(tmp_path / "library")
    vote = Parameters(method="vote")
    library.add(*head(9))
    run_batch(folder, out)
    for settings in ({"parameters": vote}, {"atlases": library}, {"mesh_formats": ["stl", "obj"]}):
        with pytest.raises(InputError, match="other settings"):
            run_batch(folder, out, **settings)
    # As if a run with --overwrite were stopped after its first case.
    run_batch(folder, out, parameters=vote, overwrite=True, pattern="*0.nii.gz")
    assert statuses(run_batch(folder, out, parameters=vote)) == ["kept", "failed"]
    assert json.loads((out / "Doe é 1/report.json").read_text())["parameters"]["method"] == "full"
    assert statuses(run_batch(folder, out, parameters=vote, overwrite=True)) == ["kept", "done"]


def test_a_changed_library_is_another_setting(scans, out, tmp_path, inline):
    folder = scans(0)
    library = Library(tmp_path / "library")
    name = library.add(*head(9)).name
    run_batch(folder, out, atlases=library.path)
    assert inline.calls("segment")[0]["atlases"] == [name]
    library.add(*head(8))
    with pytest.raises(InputError, match="other atlases"):
        run_batch(folder, out, atlases=library.path)


def test_other_code_or_weights_are_another_setting(scans, out, inline, monkeypatch):
    run_batch(scans(0), out)
    monkeypatch.setattr("CBCTJawSegLib.cohort.batch.code_digest", lambda: "other")
    with pytest.raises(InputError, match="another release"):
        run_batch(scans(0), out)
    assert statuses(run_batch(scans(0), out, overwrite=True)) == ["done"]


@pytest.mark.parametrize("cause", ["missing", "damaged"])
def test_a_result_without_a_sound_state_is_named_so_and_not_replaced_unasked(scans, out, inline, cause):
    run_batch(scans(0), out)
    state = out / "Doe é 0/state.npz"
    state.unlink() if cause == "missing" else state.write_bytes(state.read_bytes()[:-50])
    assert f"state.npz is {cause}" in run_batch(scans(0), out).outcomes[0].error
    assert len(inline.calls("segment")) == 1
    assert statuses(run_batch(scans(0), out, overwrite=True)) == ["done"]


def test_the_readers_notes_reach_the_report_the_table_and_the_terminal(scans, out, inline, capsys):
    folder = scans(0)
    (folder / "Doe é 0.csv").write_text("label,L,P,S\nMe,1,2,3\nP77,4,5,6\n")
    for _ in ("made", "kept"):
        assert command("batch", folder, "-o", out, "--spacing", 2) == 0
        notes = json.loads((out / "Doe é 0/report.json").read_text())["reading_notes"]
        assert len(notes) == 2 and "as you stated it" in notes[0]
        assert table(out / "summary.csv")[0]["notes"] == " ".join(notes)
        assert f"Case 1: {notes[0]}" in capsys.readouterr().out


def test_a_dicom_seg_follows_a_source_that_was_anonymised(tmp_path, out, inline):
    def named(name):
        for dataset in datasets:
            dataset.PatientName = name
        marked_scan.save(datasets, tmp_path / "scans/a", "IM{}")
        return statuses(run_batch(tmp_path / "scans", out, dicom_seg=True))

    datasets = marked_scan.slices()
    assert named("Roe^Jo") == named("Anonymous") == ["done"]
    assert not [path for path in out.rglob("*.*") if b"Roe^Jo" in path.read_bytes()]
    assert named("Anonymous") == ["kept"]
    (out / "a/preview.png").write_text("annotated")
    assert named("Nobody") == ["failed"] and (out / "a/preview.png").read_text() == "annotated"


def test_only_cases_with_a_new_scan_or_new_landmarks_are_done_again(scans, out, inline):
    folder = scans(0, 0, 0)
    report = []
    run_batch(folder, out, progress=lambda stage, done: report.append(done))
    assert report == sorted(report) and report[-1] == 1
    write(head(7)[0], folder / "Doe é 0.nii.gz")
    (folder / "Doe é 1.csv").write_text("label,L,P,S\nMe,1,2,3\n")
    assert statuses(run_batch(folder, out)) == ["failed", "failed", "kept"]
    assert statuses(run_batch(folder, out, overwrite=True)) == ["done", "done", "kept"]
    assert inline.calls("segment")[-1]["previous"]


def test_edits_stay_and_a_result_that_lost_a_file_is_made_again(scans, out, inline):
    folder = scans(0, 0)
    run_batch(folder, out)
    edited = out / "Doe é 0/labels.nii.gz"
    write(sitk.ReadImage(edited) == 1, edited)
    (out / "Doe é 1/labels.nii.gz").unlink()
    with (out / "summary.csv").open("a") as file:
        file.write("my note\n")

    assert statuses(run_batch(folder, out)) == ["kept", "done"]

    row = table(out / "summary.csv")[0]
    assert (row["labels_edited"], row["mandible_mm3"]) == ("yes", "")
    assert [path.read_bytes()[-8:].strip()[-4:] for path in out.glob("summary.backup*")] == [b"note"]


def test_the_output_may_lie_among_the_scans_but_not_be_their_folder(scans, inline):
    folder = scans(0)
    run_batch(folder, folder / "results")
    assert statuses(run_batch(folder, folder / "results")) == ["kept"]
    with pytest.raises(InputError, match="of its own"):
        run_batch(folder, folder)


@pytest.mark.parametrize("separator", ",;\t")
def test_no_text_becomes_a_formula(tmp_path, separator):
    texts = ["=1+1", "+A1", "-2+3", "@SUM(A1)", " \t=1", "a\n=1", "a;=1", 'a;"=1', "a\t=1", "a,=1"]
    write_table(tmp_path / "t.csv", ("text", "number"), [{"text": text, "number": -1.5} for text in texts])
    with (tmp_path / "t.csv").open(encoding="utf-8-sig", newline="") as file:
        cells = [cell for row in csv.reader(file, delimiter=separator) for cell in row]
    assert [cell for cell in cells if cell.strip().startswith(tuple("=+-@")) and cell != "-1.5"] == []
    assert {row["number"] for row in table(tmp_path / "t.csv")} == {"-1.5"}


def test_dicom_cases_are_read_however_they_lie_and_get_a_dicom_seg(tmp_path, out, inline):
    folder = tmp_path / "scans"
    marked_scan.save(marked_scan.slices(), folder / "nested/study/series", "IM{}")
    marked_scan.save(marked_scan.slices(), folder, "loose{}.dcm")
    shutil.make_archive(folder / "packed", "zip", folder / "nested")
    write(head()[0], folder / "plain.mha")

    batch = run_batch(folder, out, dicom_seg=True)

    assert {outcome.case.name: outcome.error for outcome in batch.outcomes} == dict.fromkeys(
        ["loose0", "nested", "packed", "plain"], ""
    )
    assert sorted(path.parent.name for path in out.glob("*/*.dcm")) == ["loose0", "nested", "packed"]
    assert statuses(run_batch(folder, out, dicom_seg=True)) == ["kept"] * 4
