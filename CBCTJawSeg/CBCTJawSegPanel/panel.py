"""Keeps the sections in step with the scene. The scene holds the state; the widgets only show it."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from CBCTJawSegLib.scene import cephalometry, curves, extras, markups, mouth, references, results, segmenting
from CBCTJawSegLib.scene.settings import Settings

from . import application
from .advanced import AdvancedSection
from .canals import CanalsSection
from .comparing import CompareSection
from .context import Context
from .exporting import ExportSection
from .following import ScanFollower
from .intraoral import IntraoralSection
from .landmarks import LandmarksSection
from .library import LibrarySection
from .measuring import MeasureSection
from .painting import PaintSection
from .progress import ProgressBox
from .scan import ScanSection
from .sites import SitesSection
from .teeth import TeethSection
from .verdict import VerdictSection
from .viewing import ViewSection

_SECTIONS = (
    ScanSection,
    VerdictSection,
    ViewSection,
    TeethSection,
    CanalsSection,
    LandmarksSection,
    PaintSection,
    MeasureSection,
    SitesSection,
    IntraoralSection,
    CompareSection,
    ExportSection,
    LibrarySection,
    AdvancedSection,
)


class Panel:
    def __init__(
        self, ui: Any, scene: Any, parameterNode: Callable[[], Any], resourcePath: Callable[[str], str]
    ) -> None:
        self.scene = scene
        self._refreshing = False
        self._loading = False
        self._closed = False
        self._scan: Any = None
        self._foldedProbe: Any = None
        self._observers = slicer.util.VTKObservationMixin()
        self._watched: list[Any] | None = None
        self._refreshTimer = qt.QTimer()
        self._refreshTimer.setSingleShot(True)
        self._refreshTimer.connect("timeout()", self._refresh)
        self.waiting: list[Callable[[], object]] = []
        self._laterTimer = qt.QTimer()
        self._laterTimer.setInterval(20)
        self._laterTimer.connect("timeout()", self._doNext)
        self.context = Context(
            ui, scene, parameterNode=parameterNode, resourcePath=resourcePath, act=self.act, later=self.later
        )
        self.progress = ProgressBox(self.context)
        self._follower = ScanFollower(self.context)
        self._sections = [section(self.context, self.progress) for section in _SECTIONS]
        for tabs in (ui.steps, ui.checkPages, ui.measurePages):
            tabs.connect("currentChanged(int)", self.refreshSoon)
        self._watch(None)
        self._refresh()

    @property
    def settings(self) -> Settings:
        return self.context.settings

    def enter(self) -> None:
        self.context.entered = True
        self._foldedProbe = application.foldDataProbe()
        self._refresh()

    def exit(self) -> None:
        self.context.entered = False
        if self._foldedProbe is not None:
            self._foldedProbe.collapsed = False
        self._refresh()

    def cleanup(self) -> None:
        self.progress.cancel()
        self.exit()
        self._closed = True
        segmenting.end_worker()
        self._observers.removeObservers()
        self._refreshTimer.stop()
        self._laterTimer.stop()

    def act(self, action: Callable[..., object], *values: Any) -> None:
        """Do what the user asked for. Signals that a refresh or the loading of a scene causes are ignored."""
        if self._refreshing or self._loading or self._closed:
            return
        try:
            action(*values)
        except Exception as error:
            self.progress.fail(error)
        self.refreshSoon()

    def later(self, action: Callable[[], object]) -> None:
        """Queue a slow step. The application handles its events between any two of them."""
        self.waiting.append(action)
        self._laterTimer.start()

    def _doNext(self) -> None:
        if self.waiting:
            self.act(self.waiting.pop(0))
        else:
            self._laterTimer.stop()

    def refreshSoon(self, *_: Any) -> None:
        if not self._refreshing:
            self._refreshTimer.start(0)

    def _refresh(self) -> None:
        if self.scene.IsBatchProcessing() or self._refreshing or self._closed:
            return
        self._loading = False
        self._refreshing = True
        try:
            self._guarded(self._followScan)
            for section in self._sections:
                self._guarded(lambda section=section: section.refresh(self._scan))
        finally:
            self._refreshing = False
            self.progress.refresh()

    def _guarded(self, update: Callable[..., object]) -> None:
        """One section's failure must not leave the others showing an earlier state."""
        try:
            update()
        except Exception as error:
            self.progress.fail(error)

    def _followScan(self) -> None:
        scan = self._follower.follow()
        if scan is not self._scan:
            self._forgetScan()
            self._scan = scan
            ui = self.context.ui
            self.context.open(ui.checkStep if self.context.segmentation else ui.scanStep, ui.placesPage)
        self._watch(scan)

    def _forgetScan(self) -> None:
        self._scan = None
        self.progress.forgetOtherScans()
        for section in self._sections:
            section.forgetScan()

    def _onSceneReplaced(self, *_: Any) -> None:
        self._loading = True
        self.waiting.clear()
        self.progress.say("")
        self._follower.forget()
        self._forgetScan()

    def _onResultChanged(self, *_: Any) -> None:
        self.context.forgetResult()
        self.refreshSoon()

    def _onSegmentsChanged(self, *_: Any) -> None:
        """The opened mouth shows copies of the segments, which would be out of date."""
        if mouth.opening_degrees(self.context.segmentation):
            self.later(self.context.closeMouth)
        self._onResultChanged()

    def _watch(self, scan: Any) -> None:
        """Observe the scene and the scan's current nodes, if they are not the ones observed already."""
        roles = markups.ROLE, cephalometry.ROLE, results.ROLE
        landmarks, points, jaws = (scan and references.current(scan, role) for role in roles)
        parameters = self.settings.node
        maps = list(extras.current(scan).values()) if scan else []
        canals = curves.curves_of(scan) if scan else []
        layers = references.nodes_by_class(self.scene, "vtkMRMLSliceCompositeNode")
        watched = [parameters, scan, landmarks, points, jaws, *maps, *canals, *layers]
        if watched == self._watched:
            return
        self._watched = watched
        self._observers.removeObservers()
        self.context.forgetResult()
        scene = self.scene
        point = slicer.vtkMRMLMarkupsNode
        segments = slicer.vtkSegmentation
        changes = scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent, scene.EndSaveEvent
        edits = segments.SourceRepresentationModified, segments.SegmentModified, segments.SegmentRemoved
        moves = point.PointModifiedEvent, point.PointRemovedEvent
        drags = point.PointEndInteractionEvent, point.PointRemovedEvent
        for node, events, callback in [
            (scene, changes, self.refreshSoon),
            (scene, [scene.StartCloseEvent, scene.StartImportEvent], self._onSceneReplaced),
            *((node, [vtk.vtkCommand.ModifiedEvent], self.refreshSoon) for node in (parameters, *layers)),
            (landmarks, moves, self.refreshSoon),
            (points, moves, self.refreshSoon),
            (scan, [slicer.vtkMRMLTransformableNode.TransformModifiedEvent], self._onSegmentsChanged),
            *((node, edits, self._onSegmentsChanged) for node in (jaws, *maps)),
            *((node, drags, self._onResultChanged) for node in canals),
        ]:
            for event in events if node else ():
                self._observers.addObserver(node, event, callback)
