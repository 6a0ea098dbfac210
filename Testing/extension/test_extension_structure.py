"""How the module, the scene and the worker fit together. None of these tests needs a scene."""

import inspect
import subprocess
import sys
from importlib import import_module
from pathlib import Path

import pytest

from CBCTJawSegLib.analysis import catalogue
from CBCTJawSegLib.worker import tasks

ROOT = Path(__file__).parents[2]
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


def test_nothing_that_the_scene_imports_loads_numba():
    modules = [path.stem for path in (ROOT / "CBCTJawSegLib" / "scene").glob("[a-z]*.py")]
    script = [f"import CBCTJawSegLib.scene.{name}" for name in modules]
    script.append("import sys; assert not {'numba', 'onnxruntime', 'sklearn'} & sys.modules.keys()")
    subprocess.run([sys.executable, "-c", "\n".join(script)], cwd=ROOT, check=True)
