"""The table of landmarks, and finding, placing, loading and saving them."""

from collections.abc import Callable
from typing import Any

import qt
from slicer.i18n import tr as _

from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.scene import markups, references, segmenting
from CBCTJawSegLib.scene.placing import Placement

from . import application
from .section import Section

_LABELS = list(DEFINITIONS)
_NAME, _STATUS, _DEFINITION = range(3)


class LandmarksSection(Section):
    def setup(self) -> None:
        self._placement: Placement | None = None
        self._shownStep = -1
        self._timer = qt.QTimer()
        self._timer.setInterval(100)
        self._diagrams = [
            qt.QPixmap(self.panel.resourcePath(f"Icons/Landmarks/{label}.png")) for label in _LABELS
        ]
        self._fillTable()
        self.on(self._timer, "timeout()", self._follow)
        self.on(self.ui.landmarkTable, "itemSelectionChanged()", self._jump)
        self.on(self.ui.landmarkTable, "cellClicked(int,int)", lambda *_cell: self._jump())
        self.onClick(
            findLandmarksButton=self._find,
            guideButton=lambda: self._place(_LABELS),
            offerGuideButton=lambda: self._place(_LABELS),
            placeButton=lambda: self._place([self._label]),
            skipButton=lambda: markups.skip(self._node, self._label),
            resetButton=lambda: markups.reset(self._node, self._label),
            resetAllButton=self._resetAll,
            loadLandmarksButton=self._load,
            saveLandmarksButton=self._save,
            keepButton=lambda: self._step(Placement.keep),
            cannotPlaceButton=lambda: self._step(Placement.skip),
            stopPlacingButton=self.stopPlacing,
        )

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        node = scan and references.current(scan, markups.ROLE)
        words = {
            "automatic": _("automatic"),
            "doubtful": _("doubtful"),
            "edited": _("edited"),
            "skipped": _("skipped"),
            "absent": _("not found"),
        }
        for row, label in enumerate(_LABELS):
            landmark = markups.status_of(node, label)
            item = ui.landmarkTable.item(row, _STATUS)
            item.setText(_("not placed") if landmark == markups.NOT_FOUND_YET else words[landmark.status])
            item.setToolTip(_(landmark.note))
            doubtful = landmark.status == "doubtful"
            item.setBackground(qt.QBrush(qt.QColor(255, 170, 0, 110)) if doubtful else qt.QBrush())
        ui.landmarkTable.resizeColumnToContents(_STATUS)
        definition = DEFINITIONS[self._label]
        note = markups.status_of(node, self._label).note
        ui.diagramLabel.setPixmap(self._diagrams[_LABELS.index(self._label)])
        ui.definitionLabel.text = f"{_(definition.name)} ({self._label})\n{_(definition.where)}.\n{_(note)}"
        placing = self._placement
        ui.placingBox.visible = placing is not None
        ui.editingBox.visible = placing is None
        ui.editingBox.enabled = scan is not None
        ui.landmarkTable.enabled = placing is None
        ui.guideButton.enabled = scan is not None and placing is None
        ui.findLandmarksButton.enabled = scan is not None and not self.panel.progress.busy
        ui.saveLandmarksButton.enabled = node is not None
        if placing is not None:
            ui.placingLabel.text = _("{step} of {steps}: click on “{name}” in a slice view.").format(
                step=placing.step + 1, steps=len(placing.labels), name=_(definition.name)
            )

    def stopPlacing(self) -> None:
        self._step(Placement.stop)

    @property
    def _label(self) -> str:
        return _LABELS[max(self.ui.landmarkTable.currentRow(), 0)]

    @property
    def _node(self) -> Any:
        return markups.landmarks_node(self.panel.settings.scan)

    def _fillTable(self) -> None:
        table = self.ui.landmarkTable
        table.rowCount = len(_LABELS)
        for row, definition in enumerate(DEFINITIONS.values()):
            for column, text in enumerate((_(definition.name), "", _(definition.where))):
                table.setItem(row, column, qt.QTableWidgetItem(text))
            table.item(row, _NAME).setIcon(qt.QIcon(self._diagrams[row]))
            table.item(row, _DEFINITION).setToolTip(_(definition.where))
        table.verticalHeader().hide()
        table.horizontalHeader().setStretchLastSection(True)
        table.resizeColumnToContents(_NAME)
        table.setCurrentCell(0, _NAME)

    def _jump(self) -> None:
        scan = self.panel.settings.scan
        if scan and (position := markups.world_position(references.current(scan, markups.ROLE), self._label)):
            application.jumpTo(position)

    def _find(self) -> None:
        scan = self.panel.settings.scan
        self.panel.progress.start(lambda: segmenting.start_detect(scan), self._found)

    def _found(self, node: Any) -> None:
        unsure = [
            label for label in _LABELS if markups.status_of(node, label).status in ("doubtful", "absent")
        ]
        if unsure:
            message = _("Doubtful or not found: {labels}. Check them in the table.")
            self.panel.progress.say(message.format(labels=", ".join(unsure)), offerGuide=True)

    def _place(self, labels: list[str]) -> None:
        scan = self.panel.settings.scan
        self.ui.landmarksSection.collapsed = False
        application.showScan(scan)
        self._placement = Placement(scan, labels)
        self._shownStep = -1
        self._timer.start()
        self._follow()

    def _step(self, step: Callable[[Placement], None]) -> None:
        if self._placement is not None:
            step(self._placement)
            self._follow()

    def _follow(self) -> None:
        if (placement := self._placement) is None:
            return
        placement.update()
        if placement.label is None:
            self._placement = None
            self._timer.stop()
        elif placement.step != self._shownStep:
            self._shownStep = placement.step
            self.ui.landmarkTable.setCurrentCell(_LABELS.index(placement.label), _NAME)
            if placement.earlier_position is not None:
                application.jumpTo(placement.earlier_position)

    def _mayDiscardEdits(self) -> bool:
        edited = markups.edited_labels(self._node)
        question = _("Discard your changes to these landmarks? {labels}").format(labels=", ".join(edited))
        return not edited or application.confirm(question)

    def _resetAll(self) -> None:
        if self._mayDiscardEdits():
            markups.reset_all(self.panel.settings.scan)

    def _load(self) -> None:
        path = application.chooseFile(_("Load landmarks"), _("Landmarks") + " (*.json *.fcsv *.csv *.txt)")
        if path is not None and self._mayDiscardEdits():
            markups.load(self.panel.settings.scan, path)

    def _save(self) -> None:
        path = application.chooseNewFile(
            _("Save landmarks"), "landmarks.mrk.json", _("Landmarks") + " (*.mrk.json)"
        )
        if path is None:
            return
        named = path.with_name(path.name.removesuffix(".json").removesuffix(".mrk") + ".mrk.json")
        if (
            named == path
            or not named.exists()
            or application.confirm(_("Replace {name}?").format(name=named.name))
        ):
            markups.save(self.panel.settings.scan, named)
