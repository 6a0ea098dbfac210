"""Stand-ins for the panel's two Slicer widgets and its dialogs, with only what their headers declare."""

import sys
import types

import vtk
from PyQt5 import QtCore, QtWidgets, uic
from PyQt5.QtCore import pyqtProperty, pyqtSignal

from .pythonqt import Proxy


def _stored(kind, name, default):
    """A property and its setter, which is what uic calls."""

    def write(self, value):
        setattr(self, f"_{name}", value)

    return pyqtProperty(kind, lambda self: getattr(self, f"_{name}", default), write), write


class qMRMLWidget(QtWidgets.QWidget):
    mrmlSceneChanged = pyqtSignal(object)
    _scene = None

    def mrmlScene(self):
        return self._scene

    def setMRMLScene(self, scene):
        self._scene = scene
        self.mrmlSceneChanged.emit(scene)


class qMRMLNodeComboBox(QtWidgets.QWidget):
    """Without a "None" entry it selects the first node by itself, as the real one does."""

    currentNodeChanged = pyqtSignal(object)
    nodeTypes, setNodeTypes = _stored("QStringList", "nodeTypes", ())
    showChildNodeTypes, setShowChildNodeTypes = _stored(bool, "showChildNodeTypes", True)
    noneEnabled, setNoneEnabled = _stored(bool, "noneEnabled", False)
    addEnabled, setAddEnabled = _stored(bool, "addEnabled", True)
    removeEnabled, setRemoveEnabled = _stored(bool, "removeEnabled", True)

    def __init__(self, parent=None):
        super().__init__(parent)
        self._scene = None
        self._current = None
        self._nodes = []
        self._observers = []
        self._box = QtWidgets.QComboBox()
        self._box.activated.connect(lambda index: self.setCurrentNode(self._nodes[index]))
        layout = QtWidgets.QHBoxLayout(self)
        layout.setContentsMargins(0, 0, 0, 0)
        layout.addWidget(self._box)

    def setMRMLScene(self, scene):
        for observer in self._observers:
            self._scene.RemoveObserver(observer)
        self._scene = scene
        events = (scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent) if scene else ()
        self._observers = [scene.AddObserver(event, self._fill) for event in events]
        self._fill()

    def currentNode(self):
        return self._current

    def setCurrentNode(self, node):
        node = node if node in self._nodes else None
        self._box.setCurrentIndex(self._nodes.index(node) if node else -1)
        if node is not self._current:
            self._current = node
            self.currentNodeChanged.emit(node)

    def _fill(self, *_):
        def listed(node):
            kinds = self.nodeTypes
            fits = any(map(node.IsA, kinds)) if self.showChildNodeTypes else node.GetClassName() in kinds
            return fits and not node.GetHideFromEditors()

        self._nodes = list(filter(listed, self._scene.GetNodes() if self._scene else vtk.vtkCollection()))
        self._box.clear()
        self._box.addItems([node.GetName() for node in self._nodes])
        fallback = None if self.noneEnabled else next(iter(self._nodes), None)
        self.setCurrentNode(self._current if self._current in self._nodes else fallback)


class QUiLoader:
    def load(self, file):
        for widget in (qMRMLWidget, qMRMLNodeComboBox):
            sys.modules[widget.__name__] = types.SimpleNamespace(**{widget.__name__: widget})
        return Proxy(uic.loadUi(file.fileName()))


class Dialogs:
    """QFileDialog, QMessageBox and QInputDialog. A test queues the answers; an unforeseen dialog fails."""

    def __init__(self):
        self.answers = []
        self.asked = []

    def _ask(self, text):
        self.asked.append(text)
        assert self.answers, f"An unexpected dialog: {text}"
        return self.answers.pop(0)

    def classes(self):
        # PythonQt returns the path alone, where PyQt returns a pair.
        def file(parent=None, caption="", directory="", name_filter="", /):
            return str(self._ask(caption))

        def folder(parent=None, caption="", directory="", /):
            return str(self._ask(caption))

        def question(parent, title, text, buttons, default, /):
            return QtWidgets.QMessageBox.Yes if self._ask(text) else QtWidgets.QMessageBox.No

        dialogs = self

        class QInputDialog(QtWidgets.QInputDialog):
            def exec_(self):
                row = dialogs._ask("\n".join([self.labelText(), *self.comboBoxItems()]))
                self.setTextValue(self.comboBoxItems()[row or 0])
                return int(row is not None)

        box = QtWidgets.QMessageBox
        files = {"getOpenFileName": file, "getSaveFileName": file, "getExistingDirectory": folder}
        return {
            "QFileDialog": types.SimpleNamespace(**files),
            "QMessageBox": types.SimpleNamespace(question=question, Yes=box.Yes, No=box.No),
            "QInputDialog": lambda parent: Proxy(QInputDialog()),
            "QFile": QtCore.QFile,
            "QUiLoader": QUiLoader,
        }
