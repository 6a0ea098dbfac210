"""The table of landmarks, and finding, placing, loading and saving them."""

from typing import Any

import qt
from slicer.i18n import tr as _

from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.scene import markups, references, segmenting
from CBCTJawSegLib.scene.placing import MousePlacement

from . import application
from .display import markDoubtful, statusText
from .section import Section

_LABELS = list(DEFINITIONS)
_NAME, _STATUS, _DEFINITION = range(3)


class LandmarksSection(Section):
    def setup(self) -> None:
        self._placer = self.context.landmarkPlacer
        self._placer.onStep = self._showStep
        self._diagrams = [
            qt.QPixmap(self.context.resourcePath(f"Icons/Landmarks/{label}.png")) for label in _LABELS
        ]
        self._fillTable()
        self.context.on(self.ui.landmarkTable, "itemSelectionChanged()", self._jump)
        self.context.on(self.ui.landmarkTable, "cellClicked(int,int)", lambda *_cell: self._jump())
        self.context.onClick(
            findLandmarksButton=self._find,
            guideButton=lambda: self._place(_LABELS),
            offerGuideButton=lambda: self._place(_LABELS),
            placeButton=lambda: self._place([self._label]),
            skipButton=lambda: markups.skip(self._node, self._label),
            resetButton=lambda: markups.reset(self._node, self._label),
            resetAllButton=self._resetAll,
            loadLandmarksButton=self._load,
            saveLandmarksButton=self._save,
            keepButton=self._placer.keep,
            cannotPlaceButton=self._placer.skip,
            stopPlacingButton=self._placer.stop,
        )

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        node = scan and references.current(scan, markups.ROLE)
        for row, label in enumerate(_LABELS):
            landmark = markups.landmark_of(node, label)
            item = ui.landmarkTable.item(row, _STATUS)
            item.setText(
                _("not placed") if landmark == markups.NOT_FOUND_YET else statusText(landmark.status)
            )
            item.setToolTip(_(landmark.note))
            markDoubtful(item, landmark.status == "doubtful")
        ui.landmarkTable.resizeColumnToContents(_STATUS)
        definition = DEFINITIONS[self._label]
        note = markups.landmark_of(node, self._label).note
        ui.diagramLabel.setPixmap(self._diagrams[_LABELS.index(self._label)])
        ui.definitionLabel.text = f"{_(definition.name)} ({self._label})\n{_(definition.where)}.\n{_(note)}"
        placing = self._placer.placement
        ui.placingBox.visible = placing is not None
        ui.editingBox.visible = placing is None
        ui.editingBox.enabled = scan is not None
        ui.landmarkTable.enabled = placing is None
        ui.guideButton.enabled = scan is not None and placing is None
        ui.findLandmarksButton.enabled = scan is not None and not self.progress.busy
        ui.saveLandmarksButton.enabled = node is not None
        if placing is not None:
            ui.placingLabel.text = _("{step} of {steps}: click on “{name}” in a slice view.").format(
                step=placing.step + 1, steps=len(placing.labels), name=_(definition.name)
            )

    @property
    def _label(self) -> str:
        return _LABELS[max(self.ui.landmarkTable.currentRow(), 0)]

    @property
    def _node(self) -> Any:
        return markups.landmarks_node(self.context.scan)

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
        scan = self.context.scan
        if scan and (position := markups.world_position(references.current(scan, markups.ROLE), self._label)):
            application.jumpTo(position)

    def _find(self) -> None:
        scan = self.context.scan
        self.progress.start(lambda: segmenting.start_detect(scan), self._found)

    def _found(self, node: Any) -> None:
        unsure = [
            label for label in _LABELS if markups.landmark_of(node, label).status in ("doubtful", "absent")
        ]
        if unsure:
            message = _("Doubtful or not found: {labels}. Check them in the table.")
            self.progress.say(message.format(labels=", ".join(unsure)), offerGuide=True)

    def _place(self, labels: list[str]) -> None:
        scan = self.context.scan
        self.ui.landmarksSection.collapsed = False
        application.showScan(scan)
        self._placer.start(MousePlacement(scan, labels))

    def _showStep(self, placement: MousePlacement) -> None:
        self.ui.landmarkTable.setCurrentCell(_LABELS.index(placement.labels[placement.step]), _NAME)
        if placement.earlier_position is not None:
            application.jumpTo(placement.earlier_position)

    def _mayDiscardEdits(self) -> bool:
        edited = markups.edited_labels(self._node)
        question = _("Discard your changes to these landmarks? {labels}").format(labels=", ".join(edited))
        return not edited or application.confirm(question)

    def _resetAll(self) -> None:
        if self._mayDiscardEdits():
            markups.reset_all(self.context.scan)

    def _load(self) -> None:
        path = application.chooseFile(_("Load landmarks"), _("Landmarks") + " (*.json *.fcsv *.csv *.txt)")
        if path is not None and self._mayDiscardEdits():
            markups.load(self.context.scan, path)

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
            markups.save(self.context.scan, named)
