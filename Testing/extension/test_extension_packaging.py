"""The built extension holds every file, and works away from the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from CBCTJawSegLib.worker import packages

ROOT = Path(__file__).parents[2]

IN_SLICER = """
import pathlib, sys, types, pytest
from slicer_host.application import Application
from slicer_host.core import Core
folder = pathlib.Path(sys.argv[1])
app = Application(Core(pathlib.Path(sys.argv[2])), pytest.MonkeyPatch(), folder)
entry = types.SimpleNamespace()
app.module.CBCTJawSeg(entry)
assert entry.categories == ["Segmentation"]
assert "SimpleITK" not in sys.modules, "Slicer's start would be slowed"
app.open_module()
assert app.finish() == "" and (folder / "Resources" / "Icons" / "Landmarks" / "Me.png").exists()
assert pathlib.Path(sys.modules["CBCTJawSegLib"].__file__).parents[1] == pathlib.Path(sys.argv[3])
not_bundled = {"numba", "itk", "sklearn", "highdicom", "psutil", "filelock", "tqdm", "platformdirs"}
not_bundled |= {"nibabel", "onnxruntime", "imagecodecs", "isal"}
assert not not_bundled & sys.modules.keys()
app.close_module()
"""


def files_in(folder):
    files = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {path.as_posix() for path in files if "__pycache__" not in path.parts and path.name[0] != "."}


def open_in_a_new_process(module_folder, library_parent, folder):
    pytest.importorskip("slicer_host.application", exc_type=ImportError)
    command = [sys.executable, "-c", IN_SLICER, module_folder, folder, library_parent]
    subprocess.run(command, cwd=folder, env=os.environ | {"PYTHONPATH": str(ROOT / "Testing")}, check=True)


@pytest.mark.skipif(not shutil.which("cmake"), reason="needs CMake")
def test_cmake_ships_every_file_and_the_result_runs(folder):
    build = folder / "build"
    prefix = folder / "installed"
    subprocess.run(
        ["cmake", "-S", ROOT, "-B", build, f"-DSlicer_DIR={ROOT / 'Testing/slicer_host/cmake'}"], check=True
    )
    subprocess.run(["cmake", "--install", build, "--prefix", prefix], check=True, capture_output=True)
    assert "click_through/click_through.py" in (build / "CTestTestfile.cmake").read_text("utf-8")
    modules = prefix / "lib" / "qt-scripted-modules"
    library = {
        f"CBCTJawSegLib/{name}" for name in files_in(ROOT / "CBCTJawSegLib") | {"LICENSE.txt", "NOTICE.md"}
    }
    assert files_in(modules) == library | (files_in(ROOT / "CBCTJawSeg") - {"CMakeLists.txt"})
    assert [path.name for path in modules.glob("*.py")] == ["CBCTJawSeg.py"]
    assert (modules / "Resources" / "Icons" / "CBCTJawSeg.png").exists()
    open_in_a_new_process(modules, modules, folder)


def test_the_module_finds_the_library_of_its_own_checkout(folder):
    for name in ("CBCTJawSeg", "CBCTJawSegLib"):
        shutil.copytree(ROOT / name, folder / "checkout" / name, ignore=shutil.ignore_patterns("__pycache__"))
    open_in_a_new_process(folder / "checkout" / "CBCTJawSeg", folder / "checkout", folder)


def test_the_extensions_index_can_read_the_addresses_without_running_cmake():
    entry = json.loads((ROOT / "CBCTJawSeg.json").read_bytes())
    assert entry["category"] == "Segmentation" and entry["$schema"]
    assert re.fullmatch(r"https://.+/Slicer\w+", repository := entry["scm_url"])
    listed = dict(
        re.findall(r'set\(EXTENSION_(\w+) "([^"]+)"\)', (ROOT / "CMakeLists.txt").read_text("utf-8"))
    )
    assert listed["HOMEPAGE"] == repository
    for picture in ("ICONURL", "SCREENSHOTURLS"):
        assert (ROOT / listed[picture].removeprefix(f"{repository}/raw/main/")).is_file()


def test_the_workers_packages_are_the_projects_without_vtk():
    dependencies = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["dependencies"]
    assert sorted(packages.REQUIREMENTS) == sorted(
        name for name in dependencies if not name.startswith("vtk")
    )
