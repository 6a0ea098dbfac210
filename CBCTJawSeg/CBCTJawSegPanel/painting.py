"""Corrects the bone in Segment Editor: with strokes for the next run, or by editing the result itself."""

from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.scene import edits, references, reruns, strokes

from . import application
from .section import Section

_BRUSHES = ("mandible", "maxilla", "tooth", "not_bone")


class PaintSection(Section):
    def setup(self) -> None:
        self.context.onClick(
            paintButton=self._paint,
            editButton=lambda: application.openSegmentEditor(self.context.segmentation, self.context.scan),
            clearStrokesButton=self._clearStrokes,
            dropEditsButton=self._dropEdits,
        )

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        if not self.context.isOpen(ui.paintPage) or scan is None:
            return
        node = self.context.segmentation
        ui.editButton.enabled = ui.paintButton.enabled = node is not None
        ui.clearStrokesButton.enabled = bool(references.nodes_of(scan, strokes.ROLE))
        ui.dropEditsButton.enabled = bool(node and (edits.has_edits(node) or reruns.has_stranded_edits(node)))

    def _paint(self) -> None:
        scan = self.context.scan
        application.openSegmentEditor(
            strokes.strokes_for(scan), scan, _BRUSHES[self.ui.brushSelector.currentIndex]
        )

    def _dropEdits(self) -> None:
        if application.confirm(
            _("Leave your Segment Editor edits out of the next run? This result stays as it is.")
        ):
            edits.drop_edits(self.context.segmentation)

    def _clearStrokes(self) -> None:
        if application.confirm(_("Delete all the strokes that you painted on this scan?")):
            for node in references.nodes_of(self.context.scan, strokes.ROLE):
                references.remove(node)
