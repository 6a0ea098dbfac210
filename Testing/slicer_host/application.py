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
LAPTOP_PANEL = 425, 490
"""The pixels that Slicer leaves to a module on a screen of 1366 x 768."""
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
        _qt_application.setOrganizationName("Test host")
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
    """Stands in for qMRMLSegmentEditorWidget, which keeps its choices in a node of the scene."""

    def __init__(self, scene):
        self._scene = scene
        self.effect = None

    @property
    def state(self):
        node = self._scene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
        if node is None:
            node = slicer.vtkMRMLSegmentEditorNode()
            node.SetSingletonTag("SegmentEditor")
            node = self._scene.AddNode(node)
        return node

    def segmentationNode(self):
        """What the module opens on: its last segmentation, or else the scene's first."""
        return self.state.GetSegmentationNode() or self._scene.GetFirstNodeByClass("vtkMRMLSegmentationNode")

    def setSegmentationNode(self, node):
        self.state.SetAndObserveSegmentationNode(node)

    def setSourceVolumeNode(self, node):
        self.state.SetAndObserveSourceVolumeNode(node)

    def setCurrentSegmentID(self, segment_id):
        self.state.SetSelectedSegmentID(segment_id)

    def setActiveEffectByName(self, name):
        self.effect = name


class LayoutManager:
    """What the panel and slicer.util ask of qSlicerLayoutManager, over the real slice logics."""

    def __init__(self, core):
        self.mrmlSliceLogics = core.logic.GetSliceLogics

    def sliceWidget(self, name):
        return types.SimpleNamespace(visible=True)


class Application:
    """Runs the module's own files. ``patch`` is a pytest MonkeyPatch, so that all of this can be undone."""

    def __init__(self, core, patch, module_folder=MODULE_FOLDER):
        self.core = core
        self.scene = core.scene
        self.dialogs = DIALOGS
        self.editor = SegmentEditor(core.scene)
        self.selected_module = "CBCTJawSeg"
        self.dicom_files = {}
        self.layout = LayoutManager(core)
        self.translate = lambda text: text
        self._qt = qt_application()
        QtCore.QSettings.setDefaultFormat(QtCore.QSettings.IniFormat)
        QtCore.QSettings.setPath(QtCore.QSettings.IniFormat, QtCore.QSettings.UserScope, str(core.folder))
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
            defaultScenePath=str(core.folder.parent / "Documents"),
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
        """As in the application, the module lies in a scroll area. This one has its size on a laptop."""
        holder = widgets.qMRMLWidget()
        QtWidgets.QVBoxLayout(holder).setContentsMargins(0, 0, 0, 0)
        self.window = QtWidgets.QScrollArea()
        self.window.setWidgetResizable(True)
        self.window.setWidget(holder)
        self.window.setFixedSize(*LAPTOP_PANEL)
        self.widget = self.module.CBCTJawSegWidget(pythonqt.Proxy(holder))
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

    def reveal(self, name):
        """Open the step and the page that hold a widget, as a user can, and return the widget."""
        self.settle()
        widget = pythonqt.unwrap(getattr(self.ui, name))
        holder = widget
        while holder.parent() is not None:
            if (
                isinstance(tabs := holder.parent().parent(), QtWidgets.QTabWidget)
                and tabs.indexOf(holder) >= 0
            ):
                assert tabs.isTabEnabled(tabs.indexOf(holder)), f"{name} is on a step that cannot be opened"
                tabs.setCurrentWidget(holder)
            holder = holder.parent()
        self.settle()
        return getattr(self.ui, name)

    def click(self, name, *answers):
        """Press a button or a menu's entry, and give these answers to the dialogs that follow."""
        control = self.reveal(name)
        assert control.enabled and control.visible, f"{name} cannot be pressed"
        self.dialogs.answers += answers
        (control.trigger if control.className() == "QAction" else control.click)()
        assert not self.dialogs.answers, "A dialog that was expected did not appear"
        self.settle()

    def run(self, name, *answers):
        self.click(name, *answers)
        assert not (failure := self.finish()), failure

    def export(self, folder, *answers):
        self.click("folderButton", folder)
        self.run("exportButton", *answers)

    def pick(self, name, row):
        """Pick a row of a combo box as a user does, which also emits its signal "activated"."""
        box = pythonqt.unwrap(self.reveal(name))
        box.setCurrentIndex(row)
        box.activated[int].emit(row)
        self.settle()

    def click_row(self, name, row):
        table = pythonqt.unwrap(self.reveal(name))
        table.setCurrentCell(row, 0)
        table.cellClicked.emit(row, 0)
        self.settle()

    def rows(self, name):
        """The texts of a table, as a dictionary from each row's first cell to its others."""
        table = self.reveal(name)
        rows = [[table.item(r, c).text() for c in range(table.columnCount)] for r in range(table.rowCount)]
        return {row[0]: row[1:] for row in rows}

    def lines(self, name):
        listed = self.reveal(name)
        return [listed.item(row).text() for row in range(listed.count)]

    @property
    def said(self):
        return self.ui.statusText.plainText

    def needs_scrolling(self):
        self.settle()
        return bool(self.window.verticalScrollBar().maximum() or self.window.horizontalScrollBar().maximum())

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
        return self.said if self.ui.copyDetailsButton.visible else ""


def _translate(text):
    return slicer.app.translate("", text)
