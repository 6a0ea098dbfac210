"""Supplies qt, slicer.app, slicer.ScriptedLoadableModule and slicer.i18n, and loads the module."""

import ctypes
import importlib.util
import os
import sys
import time
import types
import unittest
from pathlib import Path

import slicer
import slicer.util
from PyQt5 import QtCore, QtGui, QtWidgets

from . import pythonqt, widgets

MODULE_FOLDER = Path(__file__).parents[2] / "CBCTJawSeg"
DIALOGS = widgets.Dialogs()
_qt_application = None

if sys.platform == "linux":  # Qt aborts the process if it cannot load this; an ImportError skips the tests.
    try:
        ctypes.CDLL(str(Path(QtCore.__file__).parent / "Qt5" / "plugins" / "platforms" / "libqoffscreen.so"))
    except OSError as error:
        raise ImportError(f"Qt needs a system library: {error}") from error


def qt_application():
    global _qt_application
    if _qt_application is None:
        os.environ["QT_QPA_PLATFORM"] = "offscreen"
        _qt_application = QtWidgets.QApplication([])
        _qt_application.setFont(QtGui.QFont("DejaVu Sans", 9))
        sys.modules["qt"] = pythonqt.qt_module(**DIALOGS.classes())
    return _qt_application


class ScriptedLoadableModule:
    def __init__(self, parent):
        self.parent = parent


class ScriptedLoadableModuleWidget:
    def __init__(self, parent=None):
        super().__init__()
        self.parent = parent
        self.layout = parent.layout()

    def resourcePath(self, filename):
        return str(Path(slicer.util.modulePath("CBCTJawSeg")).parent / "Resources" / filename)

    def setup(self):
        pass


class ScriptedLoadableModuleLogic:
    def getParameterNode(self):
        node = slicer.mrmlScene.GetSingletonNode("CBCTJawSeg", "vtkMRMLScriptedModuleNode")
        if node is None:
            node = slicer.vtkMRMLScriptedModuleNode()
            node.SetSingletonTag("CBCTJawSeg")
            node = slicer.mrmlScene.AddNode(node)
        return node


class ScriptedLoadableModuleTest(unittest.TestCase):
    def delayDisplay(self, message, requestedDelay=None, msec=None):
        qt_application().processEvents()


class SegmentEditor:
    """Records what the panel asks of Segment Editor's qMRMLSegmentEditorWidget."""

    def __init__(self):
        self.told = {}

    def __getattr__(self, name):
        if name not in (
            "setSegmentationNode",
            "setSourceVolumeNode",
            "setCurrentSegmentID",
            "setActiveEffectByName",
        ):
            raise AttributeError(name)
        return lambda value: self.told.update({name: value})


class LayoutManager:
    """What slicer.util asks of qSlicerLayoutManager, over the real slice logics."""

    def __init__(self, core):
        self.mrmlSliceLogics = core.logic.GetSliceLogics
        self.three_d_resets = 0

    def resetThreeDViews(self):
        self.three_d_resets += 1


class Application:
    """Runs the module's own files. ``patch`` is a pytest MonkeyPatch, so that all of this can be undone."""

    def __init__(self, core, patch, module_folder=MODULE_FOLDER):
        self.core = core
        self.scene = core.scene
        self.dialogs = DIALOGS
        self.editor = SegmentEditor()
        self.selected_module = "CBCTJawSeg"
        self.dicom_files = {}
        self.layout = LayoutManager(core)
        self.translate = lambda text: text
        self._qt = qt_application()
        DIALOGS.answers.clear()
        DIALOGS.asked.clear()
        path = module_folder / "CBCTJawSeg.py"
        bases = {
            name: value for name, value in globals().items() if name.startswith("ScriptedLoadableModule")
        }
        self._submodule(patch, "ScriptedLoadableModule", **bases)
        self._submodule(patch, "i18n", tr=_translate, translate=lambda context, text: _translate(text))
        app = types.SimpleNamespace(
            applicationVersion="core libraries",
            applicationLogic=lambda: core.logic,
            layoutManager=lambda: self.layout,
            processEvents=self._qt.processEvents,
            translate=lambda context, text: self.translate(text),
        )
        for name, value in {
            "app": app,
            "mrmlScene": core.scene,
            "modules": types.SimpleNamespace(cbctjawseg=types.SimpleNamespace(path=str(path))),
            "dicomDatabase": types.SimpleNamespace(fileForInstance=lambda uid: self.dicom_files.get(uid, "")),
        }.items():
            patch.setattr(slicer, name, value, raising=False)
        # slicer-core offers these as slicer.name too, but the application does not.
        for name in slicer.util.__all__:
            patch.delattr(slicer, name, raising=False)
        patch.setattr(slicer.util, "mainWindow", lambda: None)
        patch.setattr(slicer.util, "selectModule", lambda name: setattr(self, "selected_module", name))
        editors = {"SegmentEditor": types.SimpleNamespace(editor=self.editor)}
        patch.setattr(slicer.util, "getModuleWidget", editors.__getitem__)
        patch.syspath_prepend(module_folder)
        spec = importlib.util.spec_from_file_location("CBCTJawSeg", path)
        self.module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(self.module)
        self.window = self.widget = self.ui = None

    @staticmethod
    def _submodule(patch, name, **members):
        module = types.ModuleType(f"slicer.{name}")
        vars(module).update(members)
        patch.setitem(sys.modules, module.__name__, module)
        patch.setattr(slicer, name, module, raising=False)

    def open_module(self):
        self.window = widgets.qMRMLWidget()
        QtWidgets.QVBoxLayout(self.window)
        self.widget = self.module.CBCTJawSegWidget(pythonqt.Proxy(self.window))
        self.widget.setup()
        self.window.show()
        self.widget.enter()
        self.ui = self.widget.ui
        return self

    def close_module(self):
        if self.widget is not None:
            self.widget.cleanup()
            self.ui.scanSelector.setMRMLScene(None)
            self.window.deleteLater()
            self._qt.sendPostedEvents(None, QtCore.QEvent.DeferredDelete)
            self.window = self.widget = self.ui = None

    def click(self, name, *answers):
        """Press a button as a user can, and give these answers to the dialogs that follow."""
        self.settle()
        button = getattr(self.ui, name)
        assert button.enabled and button.visible, f"{name} cannot be pressed"
        self.dialogs.answers += answers
        button.click()
        assert not self.dialogs.answers, "A dialog that was expected did not appear"
        self.settle()

    def pick(self, name, row):
        """Pick a row of a combo box as a user does, which also emits its signal "activated"."""
        box = pythonqt.unwrap(getattr(self.ui, name))
        box.setCurrentIndex(row)
        box.activated[int].emit(row)

    def process_events(self):
        self._qt.processEvents()

    def settle(self):
        for _ in range(3):
            self.process_events()

    def wait_until(self, condition, seconds=900):
        give_up = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < give_up, "The panel never got there"
            time.sleep(0.02)
            self.settle()

    def is_idle(self):
        return not (self.ui.cancelButton.visible or self.widget.panel.waiting)

    def finish(self):
        """Wait for the work in hand, and return the failure that the panel shows, if any."""
        self.wait_until(self.is_idle)
        self.settle()
        return self.ui.failureLabel.text if self.ui.failureLabel.visible else ""


def _translate(text):
    return slicer.app.translate("", text)
