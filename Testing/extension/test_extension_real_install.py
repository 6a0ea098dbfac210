"""Downloads the real packages, so it runs only when asked: set CBCTJAWSEG_TEST_INSTALL to a Python 3.12."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from slicer_host.launcher import write_launcher

from CBCTJawSegLib.worker import installer, packages

PYTHON = os.environ.get("CBCTJAWSEG_TEST_INSTALL")
pytestmark = pytest.mark.skipif(
    not PYTHON, reason="downloads packages: set CBCTJAWSEG_TEST_INSTALL to a Python 3.12"
)

BUNDLED = {
    "5.10": ["numpy==2.0.2", "scipy==1.13.1", "SimpleITK==2.5.2", "pydicom==2.4.4"],
    "5.12": ["numpy==2.4.6", "scipy==1.17.1", "SimpleITK==2.5.5", "pydicom==3.0.2"],
}
PLATFORMS = {
    "Windows": ["win_amd64"],
    "Linux": [f"manylinux_2_{minor}_x86_64" for minor in range(5, 29)] + ["manylinux2014_x86_64"],
    "macOS": ["macosx_13_0_x86_64"],
}
IN_SLICER = """
import sys, slicer
sys.executable, source, wheels, output = sys.argv[1:]
sys.path.append(source)
from CBCTJawSegLib import scene
from CBCTJawSegLib.worker import packages
assert not packages.available()
scene.install_packages(wheels or None)
volume = scene.load_demo(mrml := slicer.vtkMRMLScene(), voxel_mm=1.5)
jaws = scene.segment_volume(volume)
assert scene.volumes_mm3(jaws)["mandible"] > 30000
scene.export_segmentation(jaws, output, ["stl", "html"])
"""


def pip(python, *arguments):
    return subprocess.run(
        [python, "-m", "pip", *arguments], check=True, stdout=subprocess.PIPE, text=True
    ).stdout


@pytest.mark.parametrize("system", PLATFORMS)
def test_there_are_wheels_for_slicers_python(system, folder):
    platforms = [f"--platform={name}" for name in PLATFORMS[system]]
    pip(
        PYTHON,
        "download",
        "--dest",
        folder,
        "--python-version=3.12",
        *platforms,
        *installer.pip_arguments(packages.REQUIREMENTS),
    )
    megabytes = sum(wheel.stat().st_size for wheel in folder.glob("*.whl")) / 1e6
    print(
        system, f"{megabytes:.0f} MB:", *sorted("-".join(w.name.split("-")[:2]) for w in folder.glob("*.whl"))
    )
    assert 0.5 * packages.DOWNLOAD_MB < megabytes < 1.2 * packages.DOWNLOAD_MB


@pytest.mark.parametrize(("release", "offline"), [("5.12", False), ("5.10", True)])
def test_first_use_with_only_what_slicer_bundles(release, offline, folder):
    subprocess.run([PYTHON, "-m", "venv", folder / "Slicer"], check=True)
    python = folder / "Slicer" / "bin" / "python"
    pip(python, "install", *BUNDLED[release], "pillow", "packaging")
    pip(python, "install", "--no-deps", "slicer-core==5.12.4.0", "vtk==9.6.0", "lazy-importer")
    if offline:
        pip(python, "download", "--dest", folder / "wheels", *installer.pip_arguments(packages.REQUIREMENTS))
    before = json.loads(pip(python, "list", "--format=json"))
    launcher = write_launcher(folder / "bin", python, (folder / "Slicer").glob("lib/*/site-packages"))
    arguments = [launcher, Path(__file__).parents[2], folder / "wheels" if offline else "", folder / "out"]
    environment = os.environ | {"CBCTJAWSEG_WORKER_HOME": str(folder / "home")}
    subprocess.run([python, "-c", IN_SLICER, *arguments], cwd=folder, env=environment, check=True)
    assert json.loads(pip(python, "list", "--format=json")) == before
    assert (folder / "out" / "mandible.stl").exists()
    megabytes = sum(file.stat().st_size for file in (folder / "home").rglob("*")) / 1e6
    print(f"Slicer {release}: {megabytes:.0f} MB installed")
    assert 0.5 * packages.INSTALLED_MB < megabytes < 1.2 * packages.INSTALLED_MB
