"""The verdict and the places to check, and the choice among a scan's results."""

from typing import Any

import qt
from slicer.i18n import tr as _

from CBCTJawSegLib.core.result import Quality
from CBCTJawSegLib.scene import edits, references, reruns, results, views

from .display import ALARM, setItems
from .section import Section


class VerdictSection(Section):
    def setup(self) -> None:
        self.context.on(self.ui.doubtList, "currentRowChanged(int)", self._jump)
        self.context.on(self.ui.doubtList, "clicked(QModelIndex)", lambda index: self._jump(index.row()))
        self.context.on(self.ui.resultSelector, "activated(int)", self._choose)
        self.context.onClick(
            undoButton=self._undo, hideChangesButton=lambda: edits.hide_changes(self.context.scan)
        )

    def forgetScan(self) -> None:
        self._lines: list[str] | None = None
        self._firstPlace = 0

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        node = self.context.segmentation
        nodes = references.nodes_of(scan, results.ROLE) if scan else []
        # The result before the last rerun is reached with Undo, so it alone does not call for a list.
        ui.resultSelector.visible = any(one not in (node, reruns.result_before(node)) for one in nodes)
        setItems(ui.resultSelector, [one.GetName() for one in nodes])
        ui.resultSelector.currentIndex = nodes.index(node) if nodes else -1
        ui.undoButton.visible = node is not None and reruns.result_before(node) is not None
        ui.undoButton.enabled = ui.resultSelector.enabled = not self.progress.busy
        ui.hideChangesButton.visible = scan is not None and bool(references.nodes_of(scan, edits.CHANGES))
        self._describe(node and results.quality_of(node))

    def _describe(self, quality: Quality | None) -> None:
        verdict = _verdictLines(quality) if quality else [_("There is no result yet. Press Segment.")]
        places = [f"{n}. {_(doubt.reason)}" for n, doubt in enumerate(quality.doubts if quality else (), 1)]
        if self._lines == [*verdict, *places]:
            return
        self._lines = [*verdict, *places]
        self._firstPlace = len(verdict)
        listed = self.ui.doubtList
        listed.clear()
        listed.addItems(self._lines)
        for row in range(len(verdict)):
            listed.item(row).setFlags(qt.Qt.ItemIsEnabled)
        font = listed.item(0).font()
        font.setBold(True)
        listed.item(0).setFont(font)
        if quality and quality.verdict != "good":
            listed.item(0).setForeground(qt.QBrush(qt.QColor(ALARM)))

    def _jump(self, row: int) -> None:
        if row >= self._firstPlace:
            self.context.endSections()
            place = results.doubts_in_world(self.context.segmentation)[row - self._firstPlace]
            views.jump_to(self.context.scene, place)

    def _choose(self, index: int) -> None:
        self.context.closeMouth()
        reruns.choose_result(references.nodes_of(self.context.scan, results.ROLE)[index])

    def _undo(self) -> None:
        self.context.closeMouth()
        reruns.undo_rerun(self.context.segmentation)
        self.progress.say(_("The earlier result is back. Your landmarks and strokes are as you left them."))


def _verdictLines(quality: Quality) -> list[str]:
    isGood = quality.verdict == "good"
    lines = [
        _("The result passes the automatic checks.") if isGood else _("Doubtful: check this result closely.")
    ]
    lines += [f"• {_(concern)}" for concern in quality.concerns]
    for status, text in (
        ("check", _("To be checked: {regions}.")),
        ("absent", _("Not in the scan: {regions}.")),
    ):
        if regions := [_(region.name).lower() for region in quality.regions if region.status == status]:
            lines.append(text.format(regions=", ".join(regions)))
    if quality.doubts:
        lines.append(_("Click a line to look at that place:"))
    return lines
