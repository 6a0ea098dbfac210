"""The verdict, the doubtful places, the volumes, the opened mouth, and the ways to correct a result."""

from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.core.structures import STRUCTURES
from CBCTJawSegLib.scene import edits, mouth, references, results, strokes

from . import application
from .section import Section


class ResultSection(Section):
    def setup(self) -> None:
        self._stale = True
        self._edited = False
        self.on(self.ui.doubtList, "currentRowChanged(int)", self._jump)
        self.on(self.ui.doubtList, "clicked(QModelIndex)", lambda index: self._jump(index.row()))
        self.on(
            self.ui.mouthSlider,
            "valueChanged(int)",
            lambda degrees: mouth.open_mouth(self.segmentation, degrees),
        )
        self.on(self.ui.resultSelector, "currentIndexChanged(int)", self._choose)
        self.onClick(
            editButton=lambda: application.openSegmentEditor(self.segmentation, self.panel.settings.scan),
            paintMandibleButton=lambda: self._paint("mandible"),
            paintMaxillaButton=lambda: self._paint("maxilla"),
            paintNotBoneButton=lambda: self._paint("not_bone"),
            paintToothButton=lambda: self._paint("tooth"),
            clearStrokesButton=self._clearStrokes,
            dropEditsButton=self._dropEdits,
            undoButton=self._undo,
            hideChangesButton=lambda: edits.hide_changes(self.panel.settings.scan),
        )

    @property
    def segmentation(self) -> Any:
        scan = self.panel.settings.scan
        return scan and references.current(scan, results.ROLE)

    def forgetVolumes(self, edited: bool) -> None:
        self._stale = True
        self._edited = edited

    def closeMouth(self) -> None:
        mouth.close_others(self.panel.scene, None)

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        node = self.segmentation
        ui.resultSection.enabled = node is not None
        ui.clearStrokesButton.enabled = scan is not None and bool(references.nodes_of(scan, strokes.ROLE))
        self._list(references.nodes_of(scan, results.ROLE) if scan else [], node)
        ui.undoButton.visible = node is not None and results.result_before(node) is not None
        ui.undoButton.enabled = not self.panel.progress.busy
        ui.hideChangesButton.visible = scan is not None and bool(references.nodes_of(scan, edits.CHANGES))
        if self._stale:
            ui.dropEditsButton.enabled = node is not None and edits.has_edits(node)
            self._stale = False
            mouth.close_others(self.panel.scene, None if self._edited else node)
            self._describe(node)
        ui.mouthSlider.value = round(mouth.opening_degrees(node)) if node else 0

    def _list(self, nodes: list[Any], current: Any) -> None:
        selector = self.ui.resultSelector
        names = [node.GetName() for node in nodes]
        selector.visible = len(nodes) > 1
        if names != [selector.itemText(index) for index in range(selector.count)]:
            selector.clear()
            selector.addItems(names)
        selector.currentIndex = nodes.index(current) if nodes else -1

    def _choose(self, index: int) -> None:
        scan = self.panel.settings.scan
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
        volumes = results.volumes_mm3(node)
        ui.volumesLabel.text = "\n".join(
            _("{name}: {volume} cm³").format(name=_(s.name), volume=f"{volumes[s.key] / 1000:.1f}")
            for s in STRUCTURES.values()
            if s.key in volumes
        )

    def _jump(self, row: int) -> None:
        if row >= 0:
            application.jumpTo(results.doubts_in_world(self.segmentation)[row])

    def _paint(self, segmentId: str) -> None:
        scan = self.panel.settings.scan
        application.openSegmentEditor(strokes.strokes_for(scan), scan, segmentId)

    def _undo(self) -> None:
        self.closeMouth()
        edits.hide_changes(self.panel.settings.scan)
        results.undo_rerun(self.segmentation)
        self.panel.progress.say(
            _("The earlier result is back. Your landmarks and strokes are as you left them.")
        )

    def _dropEdits(self) -> None:
        if application.confirm(
            _("Leave your Segment Editor edits out of the next run? This result stays as it is.")
        ):
            edits.drop_edits(self.segmentation)
            self._stale = True

    def _clearStrokes(self) -> None:
        if application.confirm(_("Delete all the strokes that you painted on this scan?")):
            for node in references.nodes_of(self.panel.settings.scan, strokes.ROLE):
                results.remove(node)
