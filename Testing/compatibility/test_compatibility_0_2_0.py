"""What release 0.2.0 stored still opens whole, and the examples in its docs still run.

The archive holds what that release wrote, less the pictures, meshes and HTML, which nothing of ours reads.
The scan is a 1.5 mm demo scan, cut to the jaws:

    segment scans/demo.nrrd -o result --teeth --structures all,skin --params THREE_ATLASES
    (RGo was moved in landmarks.mrk.json, and voxels were added and erased in labels.nii.gz)
    segment scans/demo.nrrd -o result --overwrite --strokes STROKES, with the same options
    (a demo scan shows no canal, so a left one was drawn in with that release's functions, and saved)
    measure result --scan scans/demo.nrrd -o measured
    compare scans/demo.nrrd SHIFTED_SCAN --first-result result -o compared
    evaluate result truth.nii.gz -o evaluation
    atlas add library SCAN_OF_3_MM MANDIBLE_WITHOUT_TEETH --name coarse --map 1=mandible
    batch scans -o batch --atlases library --params THREE_ATLASES

The exact figures below are stored ones. Whatever is computed anew is held only to bounds that any good head
model and networks meet.
"""

import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import SimpleITK as sitk
from stand_in_core.fixtures import table

import CBCTJawSegLib
from CBCTJawSegLib import (
    InputError,
    Landmark,
    Library,
    Parameters,
    load_result,
    read_landmarks,
    read_scan,
    save_change,
    save_measurements,
    save_result,
    segment,
)
from CBCTJawSegLib.anatomy.cephalometry.measurements import measure_landmarks
from CBCTJawSegLib.atlases.learned_correction import LearnedCorrection
from CBCTJawSegLib.cohort.batch import run_batch
from CBCTJawSegLib.core.formats.report import files_as_written
from CBCTJawSegLib.evaluation.evaluate import evaluate, save_evaluation
from CBCTJawSegLib.evaluation.metrics import dice
from CBCTJawSegLib.reading.labels import read_labels
from CBCTJawSegLib.writing.landmarks import write_landmarks

HERE = Path(__file__).parent
EXAMPLES = dict(
    re.findall(r"## (\w+)\s+```python(.*?)```", (HERE / "examples-of-0.2.0.txt").read_text(), re.S)
)
SCAN = "scans/demo.nrrd"
THREE_ATLASES = Parameters(generated_atlases=3)

MOVED_GONION_MM = (-46.582, 17.353, -30.951)
NOT_BONE_STROKE = np.s_[54:56, 58:60, 5:7]
ERASED_VOXELS = np.s_[52:54, 59:61, 79:81]
ADDED_VOXELS = np.s_[1:3, 20:22, 42:44]


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stored")
    shutil.unpack_archive(HERE / "stored-by-0.2.0.tar.xz", folder, filter="data")
    return folder


@pytest.fixture(autouse=True)
def stored(unpacked, tmp_path, monkeypatch):
    shutil.copytree(unpacked, tmp_path, dirs_exist_ok=True)
    monkeypatch.chdir(tmp_path)


def read_json(path):
    return json.loads(Path(path).read_text("utf-8"))


def run_example(page, **variables):
    """Runs an example with the package's public names at hand, and returns its variables."""
    names = {name: getattr(CBCTJawSegLib, name) for name in CBCTJawSegLib.__all__} | variables
    exec(EXAMPLES[page], names)
    return names


def test_a_result_opens_with_all_its_structures():
    result = load_result("result")
    assert list(files_as_written(Path("result")).values()) == [True] * 10
    assert result.volumes_mm3() == read_json("result/report.json")["volumes_mm3"]
    assert list(result.extras) == ["teeth", "canals", "air", "skin"]
    assert result.volumes_mm3().keys() >= {"tooth_36", "left_canal", "left_canal_inferred", "pharynx", "skin"}
    assert set(dice(read_labels("result/segmentation.seg.nrrd"), result.labels).values()) == {1}
    assert result.probabilities.keys() == result.transforms.keys() == {"maxilla", "mandible"}
    assert (result.strokes, result.simulated, result.model) == (True, True, "d9d622f35ecf")
    assert read_landmarks("result/landmarks.mrk.json") == result.landmarks

    teeth = {tooth.value: tooth for tooth in result.anatomy.teeth}
    (canal,) = result.anatomy.canals
    assert len(teeth) == 28 and (teeth[36].canal_mm, teeth[36].canal_seen) == (2.6, True)
    assert (canal.side, canal.points_mm[0]) == ("Left", (40.4, 5.9, -15.6))
    assert canal.seen == (False,) * 4 + (True,) * 8
    assert [region.name for region in result.quality.regions if region.status != "fine"] == ["Lower teeth"]
    assert [doubt.position_mm for doubt in result.quality.doubts] == [(21.9, -26.0, -21.9)]


def holds_all_of(later, earlier):
    """A later format may add keys, but must keep every value."""
    if isinstance(earlier, dict):
        return all(holds_all_of(later[key], value) for key, value in earlier.items())
    if isinstance(earlier, list):
        return len(later) == len(earlier) and all(map(holds_all_of, later, earlier))
    return later == earlier


def test_a_result_can_be_saved_again_without_loss():
    before = read_json("result/report.json")
    result = load_result("result")
    assert save_result(result, "result", scan=read_scan(SCAN), overwrite=True) == {}
    after = read_json("result/report.json")
    for key in ("volumes_mm3", "quality", "anatomy", "extras", "landmarks", "grid", "atlases", "model"):
        assert holds_all_of(after[key], before[key])
    assert after["parameters"]["generated_atlases"] == 3
    state = load_result("result").state
    assert all(np.array_equal(state[name], array) for name, array in result.state.items())


def test_a_rerun_keeps_the_stored_landmark_stroke_and_edits():
    result = segment(SCAN, previous="result", parameters=THREE_ATLASES, teeth=True)
    labels = sitk.GetArrayFromImage(result.labels)
    truth = read_labels("truth.nii.gz")
    true_labels = sitk.GetArrayFromImage(truth)
    gonion = result.landmarks["RGo"]
    assert (gonion.status, gonion.position_mm) == ("edited", pytest.approx(MOVED_GONION_MM))
    # Each correction contradicts the scan, so no run would make it by itself.
    for cleared in (NOT_BONE_STROKE, ERASED_VOXELS):
        assert true_labels[cleared].all() and not labels[cleared].any()
    assert not true_labels[ADDED_VOXELS].any() and (labels[ADDED_VOXELS] == 2).all()
    assert result.strokes and dice(result.labels, truth)["mandible"] > 0.9


def test_measurements_open_and_the_example_of_measuring_can_replace_them():
    shutil.move("measured", "earlier")
    before = read_json("earlier/measurements.json")
    points = read_landmarks("earlier/landmarks.mrk.json", cephalometric=True)
    assert len(points) == 26
    for label, point in before["landmarks"].items():
        assert points[label].status == point["status"]
        assert points[label].position_mm == pytest.approx(point["position_mm"])
    from_points = measure_landmarks(points)
    for key in ("Wits_mm", "FMA_deg", "IMPA_deg", "overjet_mm", "overbite_mm", "ramus_height_left_mm"):
        assert from_points[key].value == pytest.approx(before["measurements"][key]["value"], abs=1e-3)

    # The example needs the Frankfort frame. Its points are placed here, as nasion lies above this field.
    placed = {label: Landmark(points[label].position_mm) for label in ("Ba", "RPo", "LPo")}
    write_landmarks(points | placed | {"N": Landmark((3.0, -48.0, 52.0))}, "result/landmarks.mrk.json")
    measured = run_example("measurements", scan=read_scan(SCAN))["measured"]
    assert measured.frame.name == "frankfort" and measured.measurements["ANB_deg"].value is not None
    assert read_json("measured/measurements.json").keys() >= before.keys()
    assert Path("straight/mandible_frankfort.stl").is_file()
    assert save_measurements(measured, "earlier", overwrite=True).backups == {}


def test_a_comparison_opens_and_the_example_of_comparing_can_replace_it():
    before = read_json("compared/comparison.json")
    shifted_origin = sitk.ReadTransform("compared/transform.tfm").TransformPoint((0, 0, 0))
    assert shifted_origin == pytest.approx((3, -6, 9), abs=1e-3)
    assert np.array(before["first_to_second"])[:3, 3] == pytest.approx(shifted_origin)

    shutil.copytree("result", "r1")
    shutil.copytree("result", "r2")
    change = run_example("comparing", first=SCAN, second=SCAN)["change"]
    assert change.first_to_second == pytest.approx(np.eye(4), abs=0.01)
    assert change.jaws["mandible"].shift_mm == pytest.approx((0, 0, 0), abs=0.05)
    assert save_change(change, "compared", overwrite=True).backups == {}
    assert read_json("compared/comparison.json").keys() >= before.keys()


def test_a_library_opens_and_learns_its_correction_again():
    library = Library("library")
    (entry,) = library.entries()
    assert library.check() == [] and not entry.is_current()
    assert (entry.name, entry.structures, entry.size) == ("coarse", {2}, (43, 38, 37))
    assert entry.landmarks["Me"].position_mm == (-1.178, -47.701, -56.095)
    (earlier_file,) = Path("library/lessons").iterdir()
    with np.load(earlier_file) as arrays:
        assert LearnedCorrection.from_arrays(arrays, "mandible").dice == pytest.approx(
            (0.882, 0.958), abs=1e-3
        )

    result = segment(entry.scan(), atlases=library, parameters=THREE_ATLASES)
    # The atlas leaves out the teeth, which the built-in result includes. Only the correction removes them.
    assert dice(result.labels, entry.labels())["mandible"] > 0.92
    assert len(set(Path("library/lessons").iterdir()) - {earlier_file}) == 1
    assert library.entries()[0].is_current() and library.check() == []


def test_a_batch_is_neither_taken_for_this_releases_nor_replaced_unasked(inline):
    (summary,) = table(Path("batch/summary.csv"))
    assert float(summary["mandible_mm3"]) == load_result("batch/demo").volumes_mm3()["mandible"] == 50949
    with pytest.raises(InputError, match="another release"):
        run_batch("scans", "batch", parameters=THREE_ATLASES, atlases="library")
    assert table(Path("batch/summary.csv")) == [summary]
    batch = run_batch("scans", "batch", parameters=THREE_ATLASES, atlases="library", overwrite=True)
    assert [(outcome.status, outcome.reused) for outcome in batch.outcomes] == [("done", False)]
    assert not list(Path("batch").rglob("*.backup-*"))


def test_an_evaluation_comes_out_the_same():
    before = table(Path("evaluation/metrics.csv"))
    evaluation = evaluate("result", "truth.nii.gz")
    assert evaluation.to_dict() == read_json("evaluation/evaluation.json")
    save_evaluation(evaluation, "evaluation", overwrite=True)
    assert table(Path("evaluation/metrics.csv")) == before
    assert not list(Path("evaluation").glob("*.backup-*"))


def test_the_example_of_printing_writes_both_jaws():
    run_example("printing", result="result", folder="models")
    assert {file.name for file in Path("models").glob("*.stl")} == {"mandible.stl", "maxilla.stl"}


def test_the_documented_writers_export_a_stored_result():
    result = load_result("result")
    run_example("outputs", scan=read_scan(SCAN), labels=result.labels, landmarks=result.landmarks)
    for name in ("labels.nii.gz", "labels.seg.nrrd"):
        assert set(dice(read_labels(f"out/{name}"), result.labels).values()) == {1}
    assert read_landmarks("out/landmarks.mrk.json") == result.landmarks
    written = {file.name for file in Path("out").iterdir()}
    assert written >= {"mandible.stl", "mandible.obj", "mandible.glb", "report.html", "preview.png"}


def test_the_other_documented_names_are_where_scripts_find_them():
    run_example("solvers")
