"""Keeps the sections in step with the scene. The scene holds the state; the widgets only show it."""

from collections.abc import Callable
from typing import Any

import qt
import slicer
import vtk

from CBCTJawSegLib.scene import cephalometry, curves, extras, markups, references, results, segmenting
from CBCTJawSegLib.scene.settings import Settings

from .advanced import AdvancedSection
from .comparing import CompareSection
from .context import Context
from .exporting import ExportSection
from .landmarks import LandmarksSection
from .measuring import MeasureSection
from .printing import PrintSection
from .progress import ProgressBox
from .result import ResultSection
from .scan import ScanSection
from .teeth import TeethSection


class Panel:
    def __init__(
        self, ui: Any, scene: Any, parameterNode: Callable[[], Any], resourcePath: Callable[[str], str]
    ) -> None:
        self.scene = scene
        self._refreshing = False
        self._loading = False
        self._closed = False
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
        shared = self.context, self.progress
        self._scan = ScanSection(*shared)
        self._result = ResultSection(*shared)
        self._teeth = TeethSection(*shared)
        self._measuring = MeasureSection(*shared)
        self._sections = [
            self._scan,
            LandmarksSection(*shared),
            self._result,
            self._teeth,
            ExportSection(*shared),
            self._measuring,
            CompareSection(*shared),
            PrintSection(*shared),
            AdvancedSection(*shared),
        ]
        self._watch(None)
        self._refresh()

    @property
    def settings(self) -> Settings:
        return self.context.settings

    def enter(self) -> None:
        self.context.entered = True
        self._refresh()

    def exit(self) -> None:
        self.context.entered = False
        self.context.stopPlacing()
        self.context.closeMouth()

    def cleanup(self) -> None:
        self._closed = True
        self.progress.cancel()
        segmenting.end_worker()
        self.context.stopPlacing()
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
        self._refreshTimer.start(0)

    def _refresh(self) -> None:
        if self.scene.IsBatchProcessing() or self._refreshing:
            return
        self._loading = False
        if not self.context.entered:
            return
        self._refreshing = True
        try:
            scan = self._scan.select()
            self._watch(scan)
            for section in self._sections:
                section.refresh(scan)
        except Exception as error:
            self.progress.fail(error)
        finally:
            self._refreshing = False
            self.progress.refresh()

    def _onSceneReplaced(self, *_: Any) -> None:
        self._loading = True
        self.waiting.clear()
        self.progress.say("")

    def _onSegmentsChanged(self, *_: Any) -> None:
        self._result.forgetVolumes(edited=True)
        self._measuring.forgetLabels()
        self.refreshSoon()

    def _onAnatomyChanged(self, *_: Any) -> None:
        self._teeth.forget()
        self.refreshSoon()

    def _watch(self, scan: Any) -> None:
        """Observe the scene and the scan's current nodes, if they are not the ones observed already."""
        roles = markups.ROLE, cephalometry.ROLE, results.ROLE
        landmarks, points, jaws = (scan and references.current(scan, role) for role in roles)
        parameters = self.settings.node
        maps = list(extras.current(scan).values()) if scan else []
        canals = curves.curves_of(scan) if scan else []
        watched = [parameters, scan, landmarks, points, jaws, *maps, *canals]
        if watched == self._watched:
            return
        self._watched = watched
        self._observers.removeObservers()
        self._teeth.forget()
        self._result.forgetVolumes(edited=False)
        self._measuring.forgetLabels()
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
            (parameters, [vtk.vtkCommand.ModifiedEvent], self.refreshSoon),
            (landmarks, moves, self.refreshSoon),
            (points, moves, self.refreshSoon),
            (scan, [slicer.vtkMRMLTransformableNode.TransformModifiedEvent], self._onSegmentsChanged),
            (jaws, edits, self._onSegmentsChanged),
            *((node, edits, self._onAnatomyChanged) for node in maps),
            *((node, drags, self._onAnatomyChanged) for node in canals),
        ]:
            for event in events if node else ():
                self._observers.addObserver(node, event, callback)
