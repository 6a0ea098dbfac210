"""The worker process and the installer. test_extension_real_install.py installs the real packages."""

import os
import socket
import subprocess
import sys
import time
import zipfile
from contextlib import closing, suppress
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import psutil
import pytest
import SimpleITK as sitk

from CBCTJawSegLib import scene
from CBCTJawSegLib.core.errors import Cancelled
from CBCTJawSegLib.core.landmark_types import Landmark
from CBCTJawSegLib.core.parameters import Parameters
from CBCTJawSegLib.core.system import messages
from CBCTJawSegLib.core.system.process import JobProcess
from CBCTJawSegLib.worker import packages
from CBCTJawSegLib.worker.failures import PackagesMissing, WorkerError, public_details

PYTHON = sys.executable
needs_pip = pytest.mark.skipif(not find_spec("pip"), reason="needs pip, as Slicer has it")


def test_values_cross_to_the_worker_unchanged(folder):
    field = sitk.GetImageFromArray(np.random.default_rng(0).random((3, 4, 5, 3), np.float32), isVector=True)
    field.SetDirection([0, 1, 0, 1, 0, 0, 0, 0, 1])
    field.SetOrigin([0.1, -2, 1 / 3])
    field.SetMetaData("key", "é")
    plain = {
        1: Landmark((1.0, 2.0, 3.0), "doubtful", np.float32(0.5)),
        "p": Parameters(teeth=True),
        "f": folder,
        "b": b"\0x",
    }
    messages.send((plain, field), folder / "sent")
    values, image = messages.receive(folder / "sent")
    assert values == plain and not (folder / "sent").exists()
    assert image.IsSameImageGeometryAs(field, 0, 0) and sitk.Hash(image) == sitk.Hash(field)
    assert image.GetMetaData("key") == "é"


def test_a_value_whose_images_are_loaded_one_by_one_arrives_whole():
    images = [sitk.GetImageFromArray(np.full((2, 3, 4), value, np.uint8)) for value in (1, 2, 3)]
    with closing(JobProcess()) as process:
        for job in (images, images[::-1]):
            process.submit(slice, job)  # The answer is slice(job, progress), which starts with the job.
            while process.running():
                time.sleep(0.01)
            assert [process.load_images(-1) for _ in range(4)] == [False, False, False, True]
            assert list(map(sitk.Hash, process.outcome().start)) == list(map(sitk.Hash, job))


def test_a_script_can_watch_and_cancel(load, worker):
    worker.behave("hang")
    reports = []
    with pytest.raises(Cancelled):
        scene.segment_volume(
            load(),
            progress=lambda *report: reports.append(report),
            cancel=lambda: worker.hangs() and ("Registering", 0.25) in reports,
        )
    assert worker.left_behind() == [] and worker.given["autoload"] is None


def test_a_crash_and_a_failed_start_are_told_apart_though_both_end_with_code_1(
    load, worker, folder, monkeypatch
):
    worker.behave("crash")
    with pytest.raises(WorkerError, match="crashed inside a library") as crashed:
        scene.detect_landmarks(load())
    assert "in _behave" in public_details(crashed.value)
    monkeypatch.setenv("PYTHONPATH", str(folder))
    (folder / "numpy.py").write_text("raise ImportError('a damaged numpy')")
    with pytest.raises(WorkerError, match="could not start") as failed:
        scene.detect_landmarks(load())
    assert "a damaged numpy" in public_details(failed.value) and worker.left_behind() == []


@pytest.mark.parametrize("killed", ["Slicer", "Slicer and the worker"])
def test_no_copy_of_the_scan_outlives_a_kill(worker, real_worker, load, killed):
    worker.behave("hang")
    script = (
        "import time; from CBCTJawSegLib.worker.job import Job; from jaw_phantom import phantom\n"
        "from CBCTJawSegLib.worker.tasks import FIND_LANDMARKS\n"
        "job = Job(FIND_LANDMARKS, scan=phantom(), landmarks=None, threads=None)\n"
        "time.sleep(600)"
    )
    environment = os.environ | {"TMPDIR": str(real_worker)}
    with subprocess.Popen([PYTHON, "-c", script], cwd=Path(__file__).parents[2], env=environment) as slicer:
        while not worker.hangs():
            assert slicer.poll() is None
            time.sleep(0.05)
        orphans = psutil.Process(slicer.pid).children(recursive=True)
        for process in orphans if "worker" in killed else ():
            with suppress(psutil.NoSuchProcess):
                process.kill()
        slicer.kill()
    if "worker" in killed or sys.platform == "win32":  # On Windows, a process cannot remove its own open log.
        psutil.wait_procs(orphans, timeout=10)
        assert list(real_worker.iterdir())
        worker.behave("")
        scene.detect_landmarks(load())
        scene.end_worker()
    assert worker.left_behind() == []


@pytest.fixture
def wheels(folder, monkeypatch, worker):
    """A folder with one tiny package, which is all that the worker is then said to need."""
    (folder / "wheels").mkdir()
    with zipfile.ZipFile(folder / "wheels" / "jawtest-1.0-py3-none-any.whl", "w") as wheel:
        wheel.writestr("jawtest.py", "")
        wheel.writestr(
            "jawtest-1.0.dist-info/METADATA", "Metadata-Version: 2.1\nName: jawtest\nVersion: 1.0\n"
        )
        wheel.writestr(
            "jawtest-1.0.dist-info/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
        )
        wheel.writestr("jawtest-1.0.dist-info/RECORD", "")
    monkeypatch.setattr(packages, "REQUIREMENTS", ("jawtest>=1",))
    for name in [name for name in os.environ if name.startswith("PIP_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("PIP_CONFIG_FILE", os.devnull)
    return folder / "wheels"


@needs_pip
def test_an_interrupted_install_leaves_nothing_and_a_retry_works(wheels, load, worker):
    with pytest.raises(PackagesMissing, match="install_packages"):
        scene.detect_landmarks(load())
    stages = []
    with pytest.raises(Cancelled):
        scene.install_packages(
            wheels,
            progress=lambda stage, _: stages.append(stage),
            cancel=lambda: "Unpacking the packages" in stages,
        )
    assert list(packages.home().iterdir()) == [] and not packages.available()
    scene.install_packages(wheels)
    assert list(packages.home().iterdir()) == [packages.private_folder()]
    assert (packages.private_folder() / "jawtest.py").exists() and not find_spec("jawtest")
    assert list((packages.private_folder() / "numba-cache").rglob("*.nbi")), "Nothing was compiled in advance"
    scene.detect_landmarks(load())
    assert worker.given["path"][0] == str(packages.private_folder())


@needs_pip
def test_being_offline_is_named(wheels, monkeypatch):
    with socket.socket() as closed:  # The test owns this port, and does not listen on it.
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/simple")
        monkeypatch.setenv("PIP_RETRIES", "0")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        with pytest.raises(PackagesMissing, match="internet connection"):
            scene.install_packages()
    assert list(packages.home().iterdir()) == []


@needs_pip
def test_the_panel_installs_on_first_use_and_then_goes_on(wheels, app, load, monkeypatch):
    monkeypatch.setenv("PIP_NO_INDEX", "1")
    monkeypatch.setenv("PIP_FIND_LINKS", wheels.as_uri())
    load()
    app.click("segmentButton", True)
    assert app.finish() == "" and app.ui.exportStep.enabled and packages.private_folder().is_dir()
    app.click("segmentButton")
    assert app.finish() == ""


@pytest.mark.parametrize("box", [np.s_[1:3, 2:4, 0:1], np.s_[:0]])
def test_a_label_map_crosses_to_the_worker_unchanged(box, folder):
    voxels = np.zeros((4, 5, 6), np.uint8)
    voxels[box] = 3
    messages.send(sitk.GetImageFromArray(voxels), folder / "sent")
    assert np.array_equal(sitk.GetArrayFromImage(messages.receive(folder / "sent")), voxels)
