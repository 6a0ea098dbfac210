"""Keeps the views and the panel on one patient: the panel's scan is the one that the slice views show."""

from typing import Any

from CBCTJawSegLib.scene import distance_maps, head_position, references, results, sections, views

from . import application
from .context import Context


class ScanFollower:
    """Changes the scan when the user chooses another in the panel, or when Slicer shows another.

    It works while the user is in another module too, since that is where Slicer's own loaders leave them.
    """

    def __init__(self, context: Context) -> None:
        self.context = context
        self.scan: Any = None
        self._backgrounds: list[Any] = []
        self._nodes: list[Any] = []
        self._offered: Any = None
        self._selector = context.ui.scanSelector
        self._selector.setMRMLScene(context.scene)
        context.on(self._selector, "currentNodeChanged(vtkMRMLNode*)", self._selected)
        context.choose = self.choose

    def forget(self) -> None:
        """Let go of the scene's nodes, so that their memory is freed and the next scene is met afresh."""
        self.scan = None
        self._backgrounds = []
        self._nodes = []
        self._offered = None

    def follow(self) -> Any:
        """Bring the selector, the parameter node and the views into agreement, and return the scan."""
        context = self.context
        shown = self._shownScans()
        newlyShown = [node for node in shown if node not in self._backgrounds]
        scan = context.scan
        if newlyShown and scan not in newlyShown:
            scan = newlyShown[0]
        scan = scan or self._selector.currentNode()
        if scan is not self.scan or (context.entered and scan is not None and scan not in shown and shown):
            self.choose(scan)
        self._backgrounds = self._shownScans()
        self._selector.setCurrentNode(scan)
        if scan is not None:
            references.follow_scan(scan)
            self._hideStrangers(scan)
        return scan

    def choose(self, scan: Any) -> None:
        context = self.context
        scene = context.scene
        isNextPatient = self.scan is not None and scan is not self.scan
        context.placer.stop()
        context.settings.scan = scan
        self.scan = scan
        sections.end_sections(scene, scan)
        if scan is None:
            return
        if isNextPatient:
            context.closeMouth()
            application.removeOverlays()
        if head_position.straightened_scan(scene) not in (None, scan):
            head_position.restore_views(scene)
        references.show_only(scan)
        distance_maps.show_only(scan)
        if context.entered:
            application.showScan(scan)
            self._backgrounds = self._shownScans()
        if isNextPatient and context.segmentation is not None:
            views.look_at_jaws(context.segmentation)
        views.show_all_depths(scene)

    def _selected(self, scan: Any) -> None:
        # The selector also changes by itself when other modules add or delete volumes.
        if self.context.entered:
            self.choose(scan)

    def _shownScans(self) -> list[Any]:
        shown = map(views.background_of, views.scan_views(self.context.scene))
        return [node for node in shown if node and references.is_scan(node) and node.GetImageData()]

    def _hideStrangers(self, scan: Any) -> None:
        """Hide the results of other scans, which a script or an imported scene may have added."""
        nodes = references.all_nodes(self.context.scene)
        if nodes != self._nodes:
            self._nodes = nodes
            references.hide_others(scan)
            distance_maps.show_only(scan)
        jaws = references.current(scan, results.ROLE)
        if (scan, jaws) != self._offered:
            self._offered = scan, jaws
            application.offerToSegmentEditor(jaws, scan)
