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
from .exporting import ExportSection
from .landmarks import LandmarksSection
from .measuring import MeasureSection
from .printing import PrintSection
from .progress import ProgressSection
from .result import ResultSection
from .scan import ScanSection
from .teeth import TeethSection


class Panel:
    def __init__(
        self, ui: Any, scene: Any, parameterNode: Callable[[], Any], resourcePath: Callable[[str], str]
    ) -> None:
        self.ui = ui
        self.scene = scene
        self.resourcePath = resourcePath
        self._parameterNode = parameterNode
        self.entered = True
        self._refreshing = False
        self._loading = False
        self._closed = False
        self._observers = slicer.util.VTKObservationMixin()
        self._watched: list[Any] | None = None
        self._timer = qt.QTimer()
        self._timer.setSingleShot(True)
        self._timer.connect("timeout()", self._refresh)
        self.waiting: list[Callable[[], object]] = []
        self._laterTimer = qt.QTimer()
        self._laterTimer.setInterval(20)
        self._laterTimer.connect("timeout()", self._doNext)
        self.progress = ProgressSection(self)
        self.scan = ScanSection(self)
        self.landmarks = LandmarksSection(self)
        self.result = ResultSection(self)
        self.measuring = MeasureSection(self)
        self.teeth = TeethSection(self)
        self._sections = [
            self.scan,
            self.landmarks,
            self.result,
            self.teeth,
            ExportSection(self),
            self.measuring,
        ]
        self._sections += [CompareSection(self), PrintSection(self), AdvancedSection(self)]
        self._watch(None)
        self._refresh()

    @property
    def settings(self) -> Settings:
        return Settings(self._parameterNode())

    def enter(self) -> None:
        self.entered = True
        self._refresh()

    def exit(self) -> None:
        self.entered = False
        self.landmarks.stopPlacing()
        self.measuring.stopPlacing()
        self.result.closeMouth()

    def cleanup(self) -> None:
        self._closed = True
        self.progress.cancel()
        segmenting.end_worker()
        self.landmarks.stopPlacing()
        self.measuring.stopPlacing()
        self._observers.removeObservers()
        self._timer.stop()
        self._laterTimer.stop()

    def act(self, action: Callable[..., object], *values: Any) -> None:
        """Do what the user asked for. Signals that come of refreshing or of loading a scene are ignored."""
        if self._refreshing or self._loading or self._closed:
            return
        try:
            action(*values)
        except Exception as error:
            self.progress.fail(error)
        self.refreshSoon()

    def later(self, action: Callable[[], object]) -> None:
        """For slow steps, so that the application gets a turn between any two."""
        self.waiting.append(action)
        self._laterTimer.start()

    def _doNext(self) -> None:
        if self.waiting:
            self.act(self.waiting.pop(0))
        else:
            self._laterTimer.stop()

    def refreshSoon(self, *_: Any) -> None:
        self._timer.start(0)

    def _refresh(self) -> None:
        if self.scene.IsBatchProcessing() or self._refreshing:
            return
        self._loading = False
        if not self.entered:
            return
        self._refreshing = True
        try:
            scan = self.scan.select()
            self._watch(scan)
            for section in self._sections:
                section.refresh(scan)
        except Exception as error:
            self.progress.fail(error)
        finally:
            self._refreshing = False
            self.progress.refresh(None)

    def _onSceneReplaced(self, *_: Any) -> None:
        self._loading = True
        self.waiting.clear()
        self.progress.say("")

    def _onSegmentsChanged(self, *_: Any) -> None:
        self.result.forgetVolumes(edited=True)
        self.measuring.forgetLabels()
        self.refreshSoon()

    def _onAnatomyChanged(self, *_: Any) -> None:
        self.teeth.forget()
        self.refreshSoon()

    def _watch(self, scan: Any) -> None:
        roles = markups.ROLE, cephalometry.ROLE, results.ROLE
        points, morePoints, jaws = (scan and references.current(scan, role) for role in roles)
        parameters = self._parameterNode()
        maps, canals = (list(extras.current(scan).values()), curves.curves_of(scan)) if scan else ([], [])
        if self._watched == (watched := [parameters, scan, points, morePoints, jaws, *maps, *canals]):
            return
        self._watched = watched
        self.teeth.forget()
        self._observers.removeObservers()
        self.result.forgetVolumes(edited=False)
        self.measuring.forgetLabels()
        scene = self.scene
        point = slicer.vtkMRMLMarkupsNode
        segments = slicer.vtkSegmentation
        changes = scene.NodeAddedEvent, scene.NodeRemovedEvent, scene.EndBatchProcessEvent, scene.EndSaveEvent
        edits = segments.SourceRepresentationModified, segments.SegmentModified, segments.SegmentRemoved
        for node, events, callback in [
            (scene, changes, self.refreshSoon),
            (scene, [scene.StartCloseEvent, scene.StartImportEvent], self._onSceneReplaced),
            (parameters, [vtk.vtkCommand.ModifiedEvent], self.refreshSoon),
            (points, [point.PointModifiedEvent, point.PointRemovedEvent], self.refreshSoon),
            (morePoints, [point.PointModifiedEvent, point.PointRemovedEvent], self.refreshSoon),
            (scan, [slicer.vtkMRMLTransformableNode.TransformModifiedEvent], self._onSegmentsChanged),
            (jaws, edits, self._onSegmentsChanged),
            *((node, edits, self._onAnatomyChanged) for node in maps),
            *(
                (node, [point.PointEndInteractionEvent, point.PointRemovedEvent], self._onAnatomyChanged)
                for node in canals
            ),
        ]:
            for event in events if node else ():
                self._observers.addObserver(node, event, callback)
