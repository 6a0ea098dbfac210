import os
import sys
import tempfile
from pathlib import Path

import pytest
import SimpleITK as sitk
import vtk
from jaw_phantom import phantom
from scene_tools import StandIn
from slicer_host.core import Core
from slicer_host.launcher import write_launcher

HERE = Path(__file__).parent


@pytest.fixture
def folder(tmp_path):
    """Every path in these tests has spaces and letters outside ASCII."""
    (tmp_path / "Zoë's 患者 files").mkdir()
    return tmp_path / "Zoë's 患者 files"


@pytest.fixture
def swallowed(monkeypatch):
    """PythonQt and VTK print what goes wrong in a slot or an observer, and go on. Here it fails the test."""
    errors = []
    window = vtk.vtkStringOutputWindow()
    usual = vtk.vtkOutputWindow.GetInstance()
    monkeypatch.setattr(sys, "excepthook", lambda kind, error, trace: errors.append(error))
    vtk.vtkOutputWindow.SetInstance(window)
    yield errors
    vtk.vtkOutputWindow.SetInstance(usual)
    if errors:
        raise errors[0]
    assert "ERROR" not in window.GetOutput()


@pytest.fixture
def core(folder, swallowed):
    # In python.exe, slicer-core crashes on a path outside ASCII, as the user's temporary folder may be.
    with tempfile.TemporaryDirectory(dir=os.environ["PUBLIC"] if sys.platform == "win32" else folder) as own:
        core = Core(Path(own))
        yield core
        core.scene.Clear()


@pytest.fixture
def real_worker(folder, monkeypatch):
    """The worker starts through a launcher, with a temporary folder that the test can look into."""
    (folder / "temporary").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder / "temporary"))
    monkeypatch.setenv("CBCTJAWSEG_WORKER_HOME", str(folder / "worker home"))
    if sys.platform != "win32":
        monkeypatch.setattr(
            sys, "executable", str(write_launcher(folder / "bin", sys.executable, [folder / "bin"]))
        )
    return folder / "temporary"


@pytest.fixture
def worker(folder, real_worker, monkeypatch):
    """A real worker process whose pipeline is the quick stand-in."""
    (folder / "notes").mkdir()
    monkeypatch.setenv("STAND_IN_NOTES", str(folder / "notes"))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (HERE, HERE.parent))))
    monkeypatch.setenv("PYTHONPATH", str(HERE / "stand_in"), prepend=os.pathsep)
    return StandIn(folder / "notes", real_worker)


@pytest.fixture
def load(core, folder):
    def load(image=None, name="Doe Jane"):
        sitk.WriteImage(image or phantom(), folder / f"{name}.nrrd")
        return core.load_volume(folder / f"{name}.nrrd", name)

    return load


@pytest.fixture
def app(core, monkeypatch):
    application = pytest.importorskip("slicer_host.application", exc_type=ImportError)
    app = application.Application(core, monkeypatch).open_module()
    yield app
    app.close_module()
    assert not application.pythonqt.unknown_signals
