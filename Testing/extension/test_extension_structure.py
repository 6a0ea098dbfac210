"""How the module, the scene and the worker fit together. None of these tests needs a scene."""

import ast
import inspect
import runpy
import subprocess
import sys
from graphlib import TopologicalSorter
from importlib import import_module
from pathlib import Path

import pytest

from CBCTJawSegLib.analysis import catalogue
from CBCTJawSegLib.worker import tasks

ROOT = Path(__file__).parents[2]
PANEL = ROOT / "CBCTJawSeg" / "CBCTJawSegPanel"
ANALYSES = [one for one in vars(catalogue).values() if isinstance(one, catalogue.Analysis)]
ANALYSES.append(catalogue.straightening("frankfort"))
TASKS = [one for one in vars(tasks).values() if isinstance(one, tasks.Task)]


@pytest.mark.parametrize("entry", [*ANALYSES, *TASKS], ids=lambda entry: entry.function)
def test_each_task_and_analysis_names_a_function_that_takes_what_it_is_sent(entry):
    module, name = entry.function.split(":")
    sent = ["progress"]
    if isinstance(entry, catalogue.Analysis):
        sent += [*entry.takes, *(["folder", "overwrite"] if entry.files else [])]
    function = getattr(import_module(f"CBCTJawSegLib.{module}"), name)
    inspect.signature(function).bind_partial(**dict.fromkeys(sent))


@pytest.mark.parametrize("name", ["segment", "find_landmarks"])
def test_the_stand_in_for_the_pipeline_has_the_real_signatures(name, monkeypatch):
    def parameters(function):
        return [(one.name, one.kind, one.default) for one in inspect.signature(function).parameters.values()]

    monkeypatch.delenv("STAND_IN_NOTES", raising=False)
    stand_in = runpy.run_path(str(Path(__file__).with_name("stand_in") / "sitecustomize.py"))
    assert parameters(stand_in[name]) == parameters(getattr(import_module("CBCTJawSegLib"), name))


def imports_within(package):
    """Return which of a package's modules each one imports, including imports that serve only for types."""
    modules = {path.stem: path for path in package.glob("*.py")}
    graph = {name: set() for name in modules}
    for name, path in modules.items():
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom | ast.Import):
                source = getattr(node, "module", None) or ""
                if getattr(node, "level", 0) == 1:
                    source = f"{package.name}.{source}".rstrip(".")
                for alias in node.names:
                    _, found, rest = f"{source}.{alias.name}".partition(f"{package.name}.")
                    if found and (imported := rest.split(".")[0]) in modules:
                        graph[name].add(imported)
    return graph


@pytest.mark.parametrize("package", [PANEL, ROOT / "CBCTJawSegLib" / "scene"], ids=lambda path: path.name)
def test_no_files_import_each_other_in_a_circle(package):
    graph = imports_within(package)
    assert any(graph.values())
    TopologicalSorter(graph).prepare()


def test_only_the_panel_imports_its_sections():
    graph = imports_within(PANEL)
    sections = {name for name, imported in graph.items() if "section" in imported}
    assert {name for name, imported in graph.items() if imported & sections} == {"panel"}


def test_nothing_that_the_scene_imports_loads_numba():
    modules = [path.stem for path in (ROOT / "CBCTJawSegLib" / "scene").glob("[a-z]*.py")]
    script = [f"import CBCTJawSegLib.scene.{name}" for name in modules]
    script.append("import sys; assert not {'numba', 'onnxruntime', 'sklearn'} & sys.modules.keys()")
    subprocess.run([sys.executable, "-c", "\n".join(script)], cwd=ROOT, check=True)
