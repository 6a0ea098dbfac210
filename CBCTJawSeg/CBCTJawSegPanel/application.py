"""All that the panel asks of the application: views, dialogs, the clipboard and other modules."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import qt
import slicer

_TALL_WINDOW_PIXELS = 900


def version() -> str:
    return f"3D Slicer {slicer.app.applicationVersion}"


def keepAlive(_stage: str, _fraction: float) -> None:
    """A progress callback that keeps the application responsive while a script waits."""
    slicer.app.processEvents()


@contextmanager
def waitCursor() -> Iterator[None]:
    """Show the wait cursor. Unlike Slicer's own helper, this handles no events, so no click can intervene."""
    qt.QApplication.setOverrideCursor(qt.QCursor(qt.Qt.WaitCursor))
    try:
        yield
    finally:
        qt.QApplication.restoreOverrideCursor()


def showScan(volume: Any) -> None:
    if volume.GetImageData() is None:  # Views that are fitted to an empty volume stay blank.
        return
    composites = slicer.util.getNodesByClass("vtkMRMLSliceCompositeNode")
    if any(composite.GetBackgroundVolumeID() != volume.GetID() for composite in composites):
        slicer.util.setSliceViewerLayers(background=volume, fit=True)


def foldDataProbe() -> Any:
    """On a small screen, fold Slicer's Data Probe away to make room. Returns it if it was folded."""
    window = slicer.util.mainWindow()
    if window is None or window.height >= _TALL_WINDOW_PIXELS:
        return None
    probe = slicer.util.findChild(window, "DataProbeCollapsibleWidget")
    if probe.collapsed:
        return None
    probe.collapsed = True
    return probe


def removeOverlays() -> None:
    slicer.util.setSliceViewerLayers(foreground=None, label=None)


def showFourViews() -> None:
    """Cross-sections need the green and the yellow view."""
    layouts = slicer.app.layoutManager()
    if layouts is not None and not all(layouts.sliceWidget(name).visible for name in ("Green", "Yellow")):
        layouts.setLayout(slicer.vtkMRMLLayoutNode.SlicerLayoutFourUpView)
        slicer.app.processEvents(qt.QEventLoop.ExcludeUserInputEvents)  # This gives the views their sizes.


def offerToSegmentEditor(segmentation: Any, volume: Any) -> None:
    """Say what Segment Editor is to open on. Left to itself, it takes its last or the scene's first node."""
    scene = volume.GetScene()
    state = scene.GetSingletonNode("SegmentEditor", "vtkMRMLSegmentEditorNode")
    if state is None and segmentation is None:
        return
    if state is None:
        state = slicer.vtkMRMLSegmentEditorNode()
        state.SetSingletonTag("SegmentEditor")
        state = scene.AddNode(state)
    state.SetAndObserveSegmentationNode(segmentation)
    state.SetAndObserveSourceVolumeNode(segmentation and volume)


def openSegmentEditor(segmentation: Any, volume: Any, paintSegmentId: str | None = None) -> None:
    segmentation.SetDisplayVisibility(True)
    slicer.util.selectModule("SegmentEditor")
    editor = slicer.util.getModuleWidget("SegmentEditor").editor
    editor.setSegmentationNode(segmentation)
    editor.setSourceVolumeNode(volume)
    if paintSegmentId is not None:
        editor.setCurrentSegmentID(paintSegmentId)
        editor.setActiveEffectByName("Paint")


def dicomFileOf(volume: Any) -> Path | None:
    """Return one file of the scan's series, if Slicer's DICOM module loaded it."""
    instances = volume.GetAttribute("DICOM.instanceUIDs")
    database = getattr(slicer, "dicomDatabase", None)
    file = _path(database.fileForInstance(instances.split()[0])) if instances and database else None
    return file if file and file.is_file() else None


def remembered(name: str) -> str:
    """Return a text from Slicer's settings, which outlast the scene."""
    return qt.QSettings().value(f"CBCTJawSeg/{name}") or ""


def remember(name: str, text: str) -> None:
    qt.QSettings().setValue(f"CBCTJawSeg/{name}", text)


def usualFolder() -> Path:
    """Return the folder that Slicer offers for saving."""
    return Path(slicer.app.defaultScenePath)


def confirm(question: str) -> bool:
    """Ask for yes or no. Slicer's own helper would log the question, and answer yes in testing mode."""
    box = qt.QMessageBox
    return box.question(slicer.util.mainWindow(), "CBCTJawSeg", question, box.Yes | box.No, box.No) == box.Yes


def chooseFolder(title: str) -> Path | None:
    return _path(qt.QFileDialog.getExistingDirectory(slicer.util.mainWindow(), title))


def chooseFile(title: str, nameFilter: str = "") -> Path | None:
    return _path(qt.QFileDialog.getOpenFileName(slicer.util.mainWindow(), title, "", nameFilter))


def chooseNewFile(title: str, suggestion: str, nameFilter: str) -> Path | None:
    return _path(qt.QFileDialog.getSaveFileName(slicer.util.mainWindow(), title, suggestion, nameFilter))


def chooseItem(question: str, items: Mapping[str, str]) -> str | None:
    """Return the key of the item that the user picks, or None if they cancel."""
    dialog = qt.QInputDialog(slicer.util.mainWindow())
    dialog.setLabelText(question)
    keys = {f"{key}: {text}": key for key, text in items.items()}
    dialog.setComboBoxItems(list(keys))
    chosen = keys[dialog.textValue()] if dialog.exec_() else None
    dialog.deleteLater()
    return chosen


def copyToClipboard(text: str) -> None:
    qt.QApplication.clipboard().setText(text)


def _path(answer: str) -> Path | None:
    return Path(answer) if answer else None
