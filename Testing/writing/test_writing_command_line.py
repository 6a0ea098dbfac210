"""The plumbing of segment and landmarks, around a stand-in for the pipeline."""

import io
import json
import signal
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pydicom
import pytest
import SimpleITK as sitk
from writing_samples import contents, image_of, jaws, result_of, slices_of

from CBCTJawSegLib import AnatomyError, Landmark, Parameters, __version__, read_landmarks
from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.cli.progress_bar import progress_bar
from CBCTJawSegLib.core.landmark_types import DEFINITIONS

SCAN, LABELS = jaws()
CHIN = {"Me": Landmark((1.0, -30.0, 118.0), "automatic", 0.5)}
FOUND = dict.fromkeys(DEFINITIONS, Landmark(None, "absent", 0.0, "outside the field")) | CHIN


@pytest.fixture(autouse=True)
def pipeline(tmp_path, monkeypatch):
    """Records how the pipeline is called. The working directory holds a scan named after a patient."""

    def segment(scan, **options):
        stand_in.calls.append(options)
        options["progress"]("Registering", 0.5)
        stand_in.meanwhile(options)
        return result_of(LABELS, landmarks=FOUND, parameters=options["parameters"])

    def find_landmarks(scan, **options):
        stand_in.calls.append(options)
        return FOUND

    stand_in = SimpleNamespace(segment=segment, find_landmarks=find_landmarks, calls=[], meanwhile=bool)
    monkeypatch.setitem(sys.modules, "CBCTJawSegLib.pipeline.segment", stand_in)
    monkeypatch.chdir(tmp_path)
    sitk.WriteImage(SCAN, "Roe.nrrd")
    return stand_in


def run(command):
    return main(command.split())


def move_the_chin(path):
    document = json.loads(Path(path).read_text())
    (chin,) = (point for point in document["markups"][0]["controlPoints"] if point["label"] == "Me")
    chin["position"][2] += 2
    Path(path).write_text(json.dumps(document))
    return Path(path).read_bytes()


def test_segment_writes_a_result_and_tells_of_it_without_any_path(capsys):
    assert run("segment Roe.nrrd -o Roe/out --mesh OBJ,gltf") == 0
    out, err = capsys.readouterr()
    for text in ("Registering", "Mandible", "Verdict: doubtful", "The atlases disagree."):
        assert text in out
    assert not err
    assert {"mandible.stl", "mandible.obj", "maxilla.glb"} <= set(contents(Path("Roe/out")))
    report = Path("Roe/out/report.json").read_text()
    assert set(json.loads(report)["seconds"]) == {"Reading", "registration"}
    assert "Roe" not in out + report


def test_every_option_reaches_the_pipeline(pipeline, capsys):
    Path("p.json").write_text('{"lambda1": 0.3, "method": "vote"}')
    sitk.WriteImage(LABELS, "strokes.nrrd")
    options = "--params p.json --method Sparse --teeth --threads 1 --atlases lib --with-builtin -q"
    assert run(f"segment Roe.nrrd -o out --strokes strokes.nrrd {options}") == 0
    (call,) = pipeline.calls
    assert call["parameters"] == Parameters(lambda1=0.3, method="sparse", teeth=True)
    assert (call["threads"], call["atlases"], call["with_builtin"]) == (1, Path("lib"), True)
    assert np.array_equal(sitk.GetArrayFromImage(call["strokes"]), sitk.GetArrayFromImage(LABELS))
    assert "Registering" not in capsys.readouterr().out


def test_a_parameter_file_holds_where_no_flag_is_given(pipeline):
    Path("p.json").write_text('{"teeth": true, "method": "vote"}')
    assert run("segment Roe.nrrd -o out --params p.json") == 0
    assert pipeline.calls[0]["parameters"] == Parameters(method="vote", teeth=True)


def test_the_correction_loop_uses_the_edit_and_the_earlier_run_and_loses_nothing(pipeline, capsys):
    run("segment Roe.nrrd -o out")
    edited = move_the_chin("out/landmarks.mrk.json")
    assert run("segment Roe.nrrd -o out --overwrite --landmarks out/landmarks.mrk.json") == 0
    assert run("segment Roe.nrrd -o other --previous out") == 0
    first, second, third = pipeline.calls
    assert first["previous"] is None
    assert second["landmarks"] == FOUND | {"Me": Landmark((1.0, -30.0, 120.0), "edited")}
    assert second["previous"].landmarks == second["landmarks"] and third["previous"].landmarks == FOUND
    assert Path("out/landmarks.backup-1.mrk.json").read_bytes() == edited
    assert "landmarks.backup-1.mrk.json" in capsys.readouterr().out


def test_a_damaged_result_can_still_be_overwritten(pipeline):
    run("segment Roe.nrrd -o out")
    Path("out/state.npz").write_text("cut short")
    assert run("segment Roe.nrrd -o out --overwrite") == 0
    assert pipeline.calls[1]["previous"] is None


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("segment Roe.nrrd -o taken", "--overwrite"),
        ("segment Roe.nrrd -o Roe.nrrd --overwrite", "must be a folder"),
        ("segment Roe.nrrd -o out --dicom-seg", "not DICOM"),
        ("segment Roe.nrrd -o out --previous taken", "--previous: The folder holds no result"),
        ("segment Roe.nrrd -o out --params Roe.nrrd", "not valid JSON"),
        ("segment Roe.nrrd -o out --landmarks Roe.csv", "landmark"),
        ("segment Roe.nrrd -o out --strokes Roe.nrrd", "strokes"),
        ("segment Roe-missing.nrrd -o out", "scan"),
        ("segment Roe-flat.nrrd -o out", "2D"),
        ("segment Roe-blank.nrrd -o out", "empty"),
        ("segment Roe-nan.nrrd -o out", "non-finite"),
        ("landmarks Roe.nrrd -o taken/landmarks.mrk.json", "--overwrite"),
        ("landmarks Roe.nrrd -o Roe.nrrd --overwrite", ".mrk.json"),
        ("demo -o taken", "--overwrite"),
        ("demo -o out --voxel-mm 0.01", "--voxel-mm"),
        ("demo -o out --seed -1", "--seed"),
    ],
)
def test_bad_input_is_one_line_before_the_long_run(pipeline, capsys, tmp_path, command, cause):
    Path("taken").mkdir()
    Path("taken/landmarks.mrk.json").write_text("theirs")
    sitk.WriteImage(SCAN[:, :, 0], "Roe-flat.nrrd")
    sitk.WriteImage(SCAN * 0, "Roe-blank.nrrd")
    sitk.WriteImage(image_of(np.full((9, 9, 9), np.nan)), "Roe-nan.nrrd")
    before = contents(tmp_path)
    assert run(command) == 1
    (line,) = capsys.readouterr().err.splitlines()
    assert cause in line
    assert "Roe" not in line
    assert not pipeline.calls
    assert contents(tmp_path) == before


@pytest.mark.parametrize("option", ["--threads 0", "--method best", "--mesh ply"])
def test_a_wrong_option_is_a_usage_error(option, capsys):
    with pytest.raises(SystemExit, match="2"):
        run(f"segment Roe.nrrd -o out {option}")
    assert option.split()[0] in capsys.readouterr().err.splitlines()[-1]


def test_a_refusal_by_the_pipeline_is_one_line_and_leaves_nothing(pipeline, capsys):
    def refuse(_):
        raise AnatomyError("No jaws\nwere found.")

    pipeline.meanwhile = refuse
    assert run("segment Roe.nrrd -o out") == 1
    assert capsys.readouterr().err == "cbctjawseg: No jaws were found.\n"
    assert not Path("out").exists()


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("library", ["passes it on", "swallows it", "renames it"])
def test_an_interrupt_ends_cleanly(pipeline, capsys, tmp_path, number, library):
    def interrupt(_):
        try:
            signal.raise_signal(number)
        except KeyboardInterrupt as error:
            if library == "passes it on":
                raise
            if library == "renames it":
                raise SystemError from error

    before = contents(tmp_path)
    handler = signal.getsignal(number)
    pipeline.meanwhile = interrupt
    assert run("segment Roe.nrrd -o out") == 130
    assert capsys.readouterr().err == "cbctjawseg: Cancelled.\n"
    assert (contents(tmp_path), signal.getsignal(number)) == (before, handler)


def test_a_dicom_series_gets_a_seg_that_refers_to_it():
    Path("series").mkdir()
    sources = slices_of(SCAN)
    for number, (source, pixels) in enumerate(zip(sources, sitk.GetArrayFromImage(SCAN), strict=True)):
        source.Modality = "CT"
        source.SeriesNumber = 7
        source.set_pixel_data(pixels, "MONOCHROME2", 16, generate_instance_uid=False)
        source.save_as(f"series/{number}", enforce_file_format=True)
    assert run("segment series -o out --dicom-seg --series 7") == 0
    (series,) = pydicom.dcmread("out/segmentation.dcm").ReferencedSeriesSequence
    referenced = {item.ReferencedSOPInstanceUID for item in series.ReferencedInstanceSequence}
    assert referenced == {source.SOPInstanceUID for source in sources}
    assert [name for name, data in contents(Path("out")).items() if b"ller^Test" in data] == [
        "segmentation.dcm"
    ]


def test_landmarks_replaces_a_detection_but_keeps_an_edit(capsys):
    assert run("landmarks Roe.nrrd -o new/a.mrk.json") == 0
    assert read_landmarks("new/a.mrk.json") == FOUND
    assert "outside the field" in capsys.readouterr().out
    assert run("landmarks Roe.nrrd -o new/a.mrk.json --overwrite") == 0
    assert [path.name for path in Path("new").glob("a.*")] == ["a.mrk.json"]
    edited = move_the_chin("new/a.mrk.json")
    assert run("landmarks Roe.nrrd -o new/a.mrk.json --overwrite") == 0
    assert Path("new/a.backup-1.mrk.json").read_bytes() == edited


def test_a_terminal_gets_a_bar(monkeypatch):
    terminal = io.StringIO()
    terminal.isatty = lambda: True
    monkeypatch.setattr(sys, "stderr", terminal)
    with progress_bar() as progress:
        progress("Registering", 0.25)
        progress("Fusing", 0.5)
    assert "Fusing" in terminal.getvalue()
    assert "50%" in terminal.getvalue()
    assert "\n" not in terminal.getvalue()


def test_help_and_version_load_no_heavy_package():
    script = (
        "import sys; from CBCTJawSegLib.cli.main import build_parser, main; build_parser()\n"
        "assert not {'numba', 'SimpleITK', 'vtkmodules', 'scipy'} & set(sys.modules); main(['--version'])"
    )
    done = subprocess.run([sys.executable, "-c", script], cwd=Path(__file__).parents[2], capture_output=True)
    assert (done.stdout.decode().strip(), done.stderr) == (f"cbctjawseg {__version__}", b"")
