import numpy as np
import pytest
from PIL import Image
from stand_in_core.core import HAS_NO_JAWS
from stand_in_core.fixtures import command, head, table

from CBCTJawSegLib.atlases.library import Library
from CBCTJawSegLib.core.errors import Cancelled, InputError
from CBCTJawSegLib.core.parameters import METHODS, Parameters
from CBCTJawSegLib.evaluation.validate import validate
from CBCTJawSegLib.evaluation.variants import PAPER_GRID, parse_grid, variants


@pytest.fixture
def library(tmp_path, inline):
    made = Library(tmp_path / "library")
    for n in range(3):
        made.add(*head(n), name=f"a{n}")
    return made


def with_library(core):
    return [call for call in core.calls("segment") if call["atlases"]]


def test_each_atlas_is_segmented_by_the_others_with_each_method(library, tmp_path, inline, capsys):
    assert command("validate", library.path, "-o", tmp_path / "v", "--methods", "all") == 0

    calls = with_library(inline)
    assert len(inline.calls("segment")) == len(calls) + 3
    assert "For the mandible, your library makes no difference" in capsys.readouterr().out
    assert [call["atlases"] for call in calls[::4]] == [["a1", "a2"], ["a0", "a2"], ["a0", "a1"]]
    assert [call["previous"] for call in calls] == [False, True, True, True] * 3
    assert len(table(tmp_path / "v/cases.csv")) == 3 * 4 * 2
    rows = [row for row in table(tmp_path / "v/summary.csv") if row["structure"] == "mandible"]
    assert [row["method"] for row in rows] == list(METHODS)
    # The stand-in loses 4, 3, 2 and 1 of the mandible's 36 rows.
    expected = [2 * (36 - lost) / (72 - lost) for lost in (4, 3, 2, 1)]
    assert [float(row["dice_mean"]) for row in rows] == pytest.approx(expected, abs=1e-4)
    for name in ("methods.png", "cases.png"):
        assert np.asarray(Image.open(tmp_path / "v" / name).convert("L")).std() > 10


def test_the_search_finds_the_best_parameters_and_makes_no_run_twice(library, tmp_path, inline):
    words = "validate", library.path, "-o", tmp_path / "v", "--cases", 1
    assert command(*words) == 0
    assert command(*words, "--search") == 1
    assert command(*words, "--search", "--overwrite") == 0
    assert Parameters.load(tmp_path / "v/best-parameters.json") == Parameters(lambda1=0.2)
    assert (tmp_path / "v/search.png").exists()
    assert len(with_library(inline)) == len({row["variant"] for row in table(tmp_path / "v/summary.csv")})


def test_an_interrupted_validation_resumes(library, tmp_path, inline):
    with pytest.raises(Cancelled):
        validate(library, tmp_path / "v", cancel=lambda: len(with_library(inline)) == 2)
    assert validate(library, tmp_path / "v").summary[0]["cases"] == 3
    assert len(with_library(inline)) == 3


def test_scores_of_another_library_are_not_reused(library, tmp_path, inline):
    validate(library, tmp_path / "v", cases=1)
    library.add(*head(2), label_map="2=mandible", replace=True)
    validate(library, tmp_path / "v", cases=1, overwrite=True)
    assert len(with_library(inline)) == 2


def test_a_failed_case_is_counted_and_named(library, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr("stand_in_core.core.HAS_NO_JAWS", None)
        library.add(*head(4, HAS_NO_JAWS), name="bad", label_map="2=mandible")
    assert command("validate", library.path, "-o", tmp_path / "v") == 1
    counts = [(row["structure"], row["cases"], row["failed"]) for row in table(tmp_path / "v/summary.csv")]
    assert counts == [("mandible", "3", "1"), ("maxilla", "3", "0")]
    assert "bad: No jaws" in capsys.readouterr().err


def test_one_atlas_is_too_few(library, tmp_path):
    library.remove("a0")
    library.remove("a1")
    with pytest.raises(InputError, match="at least 2"):
        validate(library, tmp_path / "v")


def test_the_grid_is_the_papers():
    base = Parameters(lambda1=0.1, lambda2=0.05, patch_mm=3.6, search_mm=2.0)
    assert [round(mm / 0.4) for mm in PAPER_GRID["patch_mm"]] == [5, 7, 9, 11, 13]
    assert len(variants(base, (), PAPER_GRID, every_combination=False)) == 1 + 3 + 3 + 4 + 3
    assert len(variants(base, (), PAPER_GRID, every_combination=True)) == 4 * 4 * 5 * 4


def test_typed_values_are_checked_before_any_run():
    grid = parse_grid(["max_atlases=5, 15", "Teeth_Alignment=False", "beta=.5"])
    assert grid == {"max_atlases": [5, 15], "teeth_alignment": [False], "beta": [0.5]}
    for text, cause in [("lambda1", "no values"), ("lamda1=1", "Did you mean"), ("lambda1=x", "number")]:
        with pytest.raises(InputError, match=cause):
            variants(Parameters(), (), parse_grid([text]), every_combination=False)


def test_scores_that_other_code_made_are_not_reused(tmp_path, inline, monkeypatch):
    library = Library(tmp_path / "two")
    for seed in (0, 1):
        library.add(*head(seed))
    validate(library, tmp_path / "v", cases=1)
    for module in ("validate", "leave_one_out"):
        monkeypatch.setattr(f"CBCTJawSegLib.evaluation.{module}.code_digest", lambda: "other")
    with pytest.raises(InputError, match="another release"):
        validate(library, tmp_path / "v", cases=1)
    validate(library, tmp_path / "v", cases=1, overwrite=True)
    assert len(with_library(inline)) == 2
