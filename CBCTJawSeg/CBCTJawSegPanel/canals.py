"""Says what was found of the mandibular canals, and lets the user drag their points or draw one."""

from typing import Any

import slicer
from slicer.i18n import tr as _

from CBCTJawSegLib.core.formats.notices import CANAL_NOTICE
from CBCTJawSegLib.core.result import Anatomy
from CBCTJawSegLib.scene import curves
from CBCTJawSegLib.scene.canal_editing import SmoothDrag, draw_canal
from CBCTJawSegLib.scene.placing import Sketch

from . import application
from .display import setText
from .section import Section


class CanalsSection(Section):
    def setup(self) -> None:
        self._observers = slicer.util.VTKObservationMixin()
        self._sketch: Sketch | None = None
        self.context.onClick(
            drawCanalButton=self._startSketch,
            finishCanalButton=self._finishSketch,
            dropCanalButton=self._endSketch,
        )

    def forgetScan(self) -> None:
        self._endSketch()
        self._observers.removeObservers()
        self._draggable: list[Any] = []
        self._drag: SmoothDrag | None = None

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        isOpen = self.context.isOpen(ui.canalsPage)
        hasResult = self.context.segmentation is not None
        if not (isOpen and hasResult):
            self._endSketch()
        isDrawing = self._sketch is not None
        nodes = curves.curves_of(scan) if scan else []
        self._offerForDragging(nodes, isOpen and not isDrawing)
        ui.drawCanalButton.visible = not isDrawing
        ui.drawCanalButton.enabled = hasResult
        ui.finishCanalButton.visible = ui.dropCanalButton.visible = isDrawing
        if isDrawing:
            setText(
                ui.canalText, _("Click on the canal in five to ten slices along its length. Then press Done.")
            )
        elif isOpen:
            setText(ui.canalText, _describe(self.context.live.result.anatomy) if hasResult else "")

    def _offerForDragging(self, nodes: list[Any], isOffered: bool) -> None:
        for node in nodes:
            node.SetLocked(not isOffered)
            node.SetDisplayVisibility(isOffered)
            node.GetDisplayNode().SetVisibility3D(False)
        draggable = nodes if isOffered else []
        if draggable != self._draggable:
            self._draggable = draggable
            self._observers.removeObservers()
            for node in draggable:
                self._observers.addObserver(node, node.PointStartInteractionEvent, self._startDrag)
                self._observers.addObserver(node, node.PointModifiedEvent, self._followDrag)
                self._observers.addObserver(node, node.PointEndInteractionEvent, self._endDrag)

    def _startDrag(self, curve: Any, _event: Any) -> None:
        self._drag = SmoothDrag(curve)

    def _followDrag(self, *_: Any) -> None:
        if self._drag is not None:
            self._drag.follow()

    def _endDrag(self, *_: Any) -> None:
        self._drag = None

    def _startSketch(self) -> None:
        self.context.closeMouth()
        self._sketch = Sketch(self.context.scan, "new canal")

    def _finishSketch(self) -> None:
        assert self._sketch is not None
        with application.waitCursor():
            draw_canal(self.context.scan, self._sketch.points_ras())
        self._endSketch()
        self.context.forgetResult()
        self.progress.say(_("The canal is drawn. The page Teeth has the roots' distances from it."))

    def _endSketch(self) -> None:
        if self._sketch is not None:
            self._sketch.end()
            self._sketch = None


def _describe(anatomy: Anatomy) -> str:
    share = _("{side} canal: {share:.0%} is seen.")
    lines = [share.format(side=_(one.side), share=sum(one.seen) / len(one.seen)) for one in anatomy.canals]
    lines += map(_, anatomy.notes)
    if anatomy.canals:
        lines.append(_("A canal is red where it is seen, and yellow where its course is only inferred."))
        lines.append(_("Go along a canal with the cross-sections. Where it is wrong, drag its point."))
        lines.append(_(CANAL_NOTICE))
    return "\n".join(lines)
