"""The verdict, the doubtful places, the volumes, the opened mouth, and the ways to correct a result."""

from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.core.structures import STRUCTURES
from CBCTJawSegLib.scene import edits, mouth, references, reruns, results, strokes

from . import application
from .display import volumeText
from .section import Section


class ResultSection(Section):
    def setup(self) -> None:
        self._stale = True
        self._edited = False
        self.context.on(self.ui.doubtList, "currentRowChanged(int)", self._jump)
        self.context.on(self.ui.doubtList, "clicked(QModelIndex)", lambda index: self._jump(index.row()))
        self.context.on(
            self.ui.mouthSlider,
            "valueChanged(int)",
            lambda degrees: mouth.open_mouth(self.context.segmentation, degrees),
        )
        self.context.on(self.ui.resultSelector, "currentIndexChanged(int)", self._choose)
        self.context.onClick(
            editButton=lambda: application.openSegmentEditor(self.context.segmentation, self.context.scan),
            paintMandibleButton=lambda: self._paint("mandible"),
            paintMaxillaButton=lambda: self._paint("maxilla"),
            paintNotBoneButton=lambda: self._paint("not_bone"),
            paintToothButton=lambda: self._paint("tooth"),
            clearStrokesButton=self._clearStrokes,
            dropEditsButton=self._dropEdits,
            undoButton=self._undo,
            hideChangesButton=lambda: edits.hide_changes(self.context.scan),
        )

    def forgetVolumes(self, edited: bool) -> None:
        """Describe the result afresh at the next refresh. If it was ``edited``, also close its mouth."""
        self._stale = True
        self._edited = edited

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        node = self.context.segmentation
        ui.resultSection.enabled = node is not None
        ui.clearStrokesButton.enabled = scan is not None and bool(references.nodes_of(scan, strokes.ROLE))
        self._listResults(references.nodes_of(scan, results.ROLE) if scan else [], node)
        ui.undoButton.visible = node is not None and reruns.result_before(node) is not None
        ui.undoButton.enabled = not self.progress.busy
        ui.hideChangesButton.visible = scan is not None and bool(references.nodes_of(scan, edits.CHANGES))
        if self._stale:
            ui.dropEditsButton.enabled = node is not None and edits.has_edits(node)
            self._stale = False
            mouth.close_others(self.context.scene, None if self._edited else node)
            self._describe(node)
        ui.mouthSlider.value = round(mouth.opening_degrees(node)) if node else 0

    def _listResults(self, nodes: list[Any], current: Any) -> None:
        selector = self.ui.resultSelector
        names = [node.GetName() for node in nodes]
        selector.visible = len(nodes) > 1
        if names != [selector.itemText(index) for index in range(selector.count)]:
            selector.clear()
            selector.addItems(names)
        selector.currentIndex = nodes.index(current) if nodes else -1

    def _choose(self, index: int) -> None:
        scan = self.context.scan
        references.make_current(references.nodes_of(scan, results.ROLE)[index])
        references.show_only(scan)

    def _describe(self, node: Any) -> None:
        ui = self.ui
        quality = node and results.quality_of(node)
        ui.doubtList.clear()
        ui.doubtList.visible = bool(quality and quality.doubts)
        ui.verdictLabel.visible = ui.volumesLabel.visible = quality is not None
        if quality is None:
            return
        good = quality.verdict == "good"
        lines = [
            _("The result passes the automatic checks.")
            if good
            else _("Doubtful: check this result closely.")
        ]
        lines += [f"• {_(concern)}" for concern in quality.concerns]
        for status, text in (
            ("check", _("To be checked: {regions}.")),
            ("absent", _("Not in the scan: {regions}.")),
        ):
            if regions := [_(region.name).lower() for region in quality.regions if region.status == status]:
                lines.append(text.format(regions=", ".join(regions)))
        if quality.doubts:
            lines.append(_("Click a line to look at a doubtful place:"))
        ui.verdictLabel.text = "\n".join(lines)
        ui.verdictLabel.styleSheet = "" if good else "color: #d9382b; font-weight: bold"
        for number, doubt in enumerate(quality.doubts, 1):
            ui.doubtList.addItem(f"{number}. {_(doubt.reason)}")
        volumes = results.volumes_of(node)
        ui.volumesLabel.text = "\n".join(
            volumeText(volumes[s.key]) for s in STRUCTURES.values() if s.key in volumes
        )

    def _jump(self, row: int) -> None:
        if row >= 0:
            application.jumpTo(results.doubts_in_world(self.context.segmentation)[row])

    def _paint(self, segmentId: str) -> None:
        scan = self.context.scan
        application.openSegmentEditor(strokes.strokes_for(scan), scan, segmentId)

    def _undo(self) -> None:
        self.context.closeMouth()
        edits.hide_changes(self.context.scan)
        reruns.undo_rerun(self.context.segmentation)
        self.progress.say(_("The earlier result is back. Your landmarks and strokes are as you left them."))

    def _dropEdits(self) -> None:
        if application.confirm(
            _("Leave your Segment Editor edits out of the next run? This result stays as it is.")
        ):
            edits.drop_edits(self.context.segmentation)
            self._stale = True

    def _clearStrokes(self) -> None:
        if application.confirm(_("Delete all the strokes that you painted on this scan?")):
            for node in references.nodes_of(self.context.scan, strokes.ROLE):
                references.remove(node)
