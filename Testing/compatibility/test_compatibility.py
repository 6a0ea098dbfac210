"""What release 0.1.0 stored still opens whole, and the examples in its docs still run.

The archive holds what that release's commands wrote from a 3 mm demo scan, cut to the jaws, less the pictures
and meshes, which nothing of ours reads:

    segment scans/demo.nrrd -o result --teeth --strokes STROKES --params THREE_ATLASES
    atlas add library scans/demo.nrrd truth.nii.gz --name demo --map 2=mandible 4=lower_teeth
    batch scans -o batch --params THREE_ATLASES
    evaluate result truth.nii.gz -o evaluation
"""

import json
import re
import shutil
from pathlib import Path

import pytest
import SimpleITK as sitk
from stand_in_core import core
from stand_in_core.fixtures import head, table, write

from CBCTJawSegLib import InputError, Library, Parameters, load_result, read_landmarks, read_scan, save_result
from CBCTJawSegLib.cohort.batch import run_batch
from CBCTJawSegLib.core.formats.report import files_as_written
from CBCTJawSegLib.evaluation.evaluate import evaluate, save_evaluation
from CBCTJawSegLib.evaluation.metrics import dice
from CBCTJawSegLib.pipeline.segment import segment
from CBCTJawSegLib.reading.labels import read_labels

HERE = Path(__file__).parent
EXAMPLES = dict(
    re.findall(r"## (\w+)\s+```python(.*?)```", (HERE / "examples-of-0.1.0.txt").read_text(), re.S)
)


@pytest.fixture(autouse=True)
def stored(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.unpack_archive(HERE / "stored-by-0.1.0.tar.xz", filter="data")


@pytest.mark.parametrize(("folder", "strokes"), [("result", True), ("batch/demo", False)])
def test_a_result_opens_whole_and_can_be_saved_again(folder, strokes):
    report = json.loads(Path(folder, "report.json").read_text())
    result = load_result(folder)
    assert list(files_as_written(Path(folder)).values()) == [True] * 5
    assert result.probabilities.keys() == result.transforms.keys() == {"maxilla", "mandible"}
    assert (result.strokes, result.simulated, result.model) == (strokes, True, "not recorded")
    assert set(dice(read_labels(f"{folder}/segmentation.seg.nrrd"), result.labels).values()) == {1}
    assert read_landmarks(f"{folder}/landmarks.mrk.json") == result.landmarks
    assert save_result(result, folder, scan=read_scan("scans/demo.nrrd"), overwrite=True) == {}
    again = json.loads(Path(folder, "report.json").read_text())
    assert again["quality"].pop("regions") == []
    for key in ("volumes_mm3", "quality", "landmarks", "grid", "atlases", "seconds"):
        assert again[key] == report[key]
    assert again["parameters"]["generated_atlases"] == 3


def test_a_library_serves_a_new_run_that_reuses_nothing_of_an_old_result():
    library = Library("library")
    previous = load_result("batch/demo")
    (entry,) = library.entries()
    assert library.check() == [] and not entry.is_current()
    assert (entry.name, entry.structures, len(entry.landmarks)) == ("demo", {2, 4}, 15)
    with pytest.raises(InputError, match="with the same labels"):
        library.add("scans/demo.nrrd", "truth.nii.gz", label_map="2=mandible 4=lower_teeth")
    previous.state["labels"][...] = 0
    result = segment(
        "scans/demo.nrrd", atlases=library.entries(), parameters=previous.parameters, previous=previous
    )
    assert dice(result.labels, entry.labels())["mandible"] > 0.9
    assert library.entries()[0].is_current() and library.check() == []


def test_a_batch_is_neither_taken_for_this_releases_nor_replaced_unasked(inline):
    parameters = Parameters(generated_atlases=3)
    before = table(Path("batch/summary.csv"))
    with pytest.raises(InputError, match="another release"):
        run_batch("scans", "batch", parameters=parameters)
    assert table(Path("batch/summary.csv")) == before
    assert float(before[0]["mandible_mm3"]) == load_result("batch/demo").volumes_mm3()["mandible"]
    (outcome,) = run_batch("scans", "batch", parameters=parameters, overwrite=True).outcomes
    assert (outcome.status, outcome.reused) == ("done", False)
    assert not list(Path("batch").rglob("*.backup-*"))


def test_an_evaluation_comes_out_the_same():
    before = table(Path("evaluation/metrics.csv"))
    evaluation = evaluate("result", "truth.nii.gz")
    assert evaluation.to_dict() == json.loads(Path("evaluation/evaluation.json").read_text())
    save_evaluation(evaluation, "evaluation", overwrite=True)
    assert table(Path("evaluation/metrics.csv")) == before


def test_the_examples_of_segmenting():
    """The second example, "Stage by stage", used modules that have since moved."""
    example, _ = EXAMPLES["python"].split("from CBCTJawSegLib import Parameters")
    if example.strip() in (HERE.parents[1] / "docs/python.md").read_text("utf-8"):
        pytest.skip("It is still the docs' example, which has a test of its own.")
    shutil.rmtree("result")
    exec(example, names := {})
    assert names["corrected"].landmarks["RGo"].status == "edited"


def test_the_examples_of_atlases_cohorts_and_evaluation(inline, monkeypatch):
    def with_defaults(scan, given=core.segment, **options):
        defaults = {"landmarks": None, "parameters": Parameters(), "previous": None, "progress": print}
        return given(scan if isinstance(scan, sitk.Image) else read_scan(scan), **defaults | options)

    monkeypatch.setattr(core, "segment", with_defaults)
    for seed, name in enumerate(("scan", "pairs/1_ct", "new-scan", "scans/a")):
        write(head(seed)[0], Path(f"{name}.nii.gz"))
    for seed, name in enumerate(("mandible", "pairs/1_mandible")):
        write(head(seed)[1] == 2, Path(f"{name}.nii.gz"))
    names = {"reference": head(2)[1]}
    for page in ("atlases", "cohorts", "evaluation"):
        exec(EXAMPLES[page], names)
    assert len(names["library"].entries()) == 2 and names["batch"].done == 1 and names["scores"].dice > 0.9
    assert [row["failed"] for row in table(Path("validation/summary.csv"))] == ["0", "0"]
