"""The one list of points: the 15 landmarks that guide a run, and the 11 that only the measurements use."""

from typing import Any

import qt
from slicer.i18n import tr as _

from CBCTJawSegLib.core.landmark_types import ALL_DEFINITIONS, DEFINITIONS, Landmark
from CBCTJawSegLib.scene import cephalometry, markups, references, views
from CBCTJawSegLib.scene.placing import MousePlacement

from . import application
from .display import Row, fillTable, prepareTable, setText
from .section import Section

_LABELS = list(ALL_DEFINITIONS)


class LandmarksSection(Section):
    def setup(self) -> None:
        ui = self.ui
        self._placer = self.context.placer
        self._placer.onStep = self._showStep
        self._diagrams = {
            label: qt.QPixmap(self.context.resourcePath(f"Icons/Landmarks/{label}.png"))
            for label in DEFINITIONS
        }
        prepareTable(ui.landmarkTable)
        ui.landmarkTable.horizontalHeader().hide()
        self.context.on(ui.landmarkTable, "itemSelectionChanged()", self._jump)
        self.context.on(ui.landmarkTable, "cellClicked(int,int)", lambda *_cell: self._jump())
        self.context.onClick(
            offerGuideButton=self._guide,
            dragButton=self._jump,
            placeButton=lambda: self._place([self._label]),
            resetButton=lambda: markups.reset(self._listWith(self._label), self._label),
            keepButton=self._placer.keep,
            cannotPlaceButton=self._placer.skip,
            stopPlacingButton=self._placer.stop,
        )
        menu = qt.QMenu(ui.moreLandmarksButton)
        for name, text, action in (
            (
                "skipAction",
                _("Skip this point"),
                lambda: markups.skip(self._listWith(self._label), self._label),
            ),
            ("guideAction", _("Guide me through the landmarks"), self._guide),
            ("loadLandmarksAction", _("Load landmarks…"), self._load),
            ("saveLandmarksAction", _("Save landmarks…"), self._save),
            ("resetAllAction", _("Reset all landmarks"), self._resetAll),
        ):
            setattr(ui, name, menu.addAction(text))
            self.context.on(getattr(ui, name), "triggered()", action)
        ui.moreLandmarksButton.setMenu(menu)

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        isOpen = self.context.isOpen(ui.pointsPage) and scan is not None
        if not isOpen:
            self._placer.stop()
            ui.dragButton.checked = False
        landmarks = scan and references.current(scan, markups.ROLE)
        points = scan and cephalometry.points_of(scan)
        if isOpen:
            marks = {label: markups.landmark_of(landmarks, label) for label in DEFINITIONS}
            if points is not None:
                marks |= {
                    label: markups.landmark_of(points, label) for label in _LABELS if label not in marks
                }
            self._describe(marks)
        isMovable = ui.dragButton.checked or self._placer.placement is not None
        for node in filter(None, (landmarks, points)):
            markups.offer_for_dragging(node, self._label if isMovable else None)
            markups.show_alone(node, self._label if isOpen else None)
            if self.context.entered:
                node.SetDisplayVisibility(isOpen or self.context.isOpen(ui.facePage))

    def _describe(self, marks: dict[str, Landmark]) -> None:
        ui = self.ui
        rows = [
            Row((f"{_(ALL_DEFINITIONS[label].name)} ({label})", _statusText(mark)), mark.status == "doubtful")
            for label, mark in marks.items()
        ]
        fillTable(ui.landmarkTable, rows)
        if ui.landmarkTable.currentRow() < 0:
            ui.landmarkTable.setCurrentCell(0, 0)
        label = self._label
        ui.diagramLabel.setPixmap(self._diagrams.get(label, qt.QPixmap()))
        text = f"{_(ALL_DEFINITIONS[label].where)}. {_(marks[label].note)}".strip()
        placing = self._placer.placement
        if placing is not None:
            prompt = _("{step} of {steps}: click on “{name}” in a slice view.")
            name = _(ALL_DEFINITIONS[label].name)
            text = f"{prompt.format(step=placing.step + 1, steps=len(placing.labels), name=name)} {text}"
        setText(ui.definitionText, text)
        ui.placingBox.visible = placing is not None
        ui.editingBox.visible = placing is None
        ui.landmarkTable.enabled = placing is None

    @property
    def _label(self) -> str:
        return _LABELS[max(self.ui.landmarkTable.currentRow(), 0)]

    def _listWith(self, label: str) -> Any:
        scan = self.context.scan
        return markups.landmarks_node(scan) if label in DEFINITIONS else cephalometry.points_of(scan)

    def _jump(self) -> None:
        if position := markups.world_position(self._listWith(self._label), self._label):
            views.jump_to(self.context.scene, position)

    def _guide(self) -> None:
        self.progress.say("")
        self.context.open(self.ui.checkStep, self.ui.pointsPage)
        self.refresh(self.context.scan)
        self._place(list(DEFINITIONS))

    def _place(self, labels: list[str]) -> None:
        self._placer.start(MousePlacement(self.context.scan, labels, self._listWith(labels[0])))

    def _showStep(self, placement: MousePlacement) -> None:
        self.ui.landmarkTable.setCurrentCell(_LABELS.index(placement.labels[placement.step]), 0)
        if placement.earlier_position is not None:
            views.jump_to(self.context.scene, placement.earlier_position)

    def _mayDiscardEdits(self) -> bool:
        edited = markups.edited_labels(markups.landmarks_node(self.context.scan))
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


def _statusText(mark: Landmark) -> str:
    if mark == markups.NOT_FOUND_YET:
        return _("not placed")
    return {
        "automatic": _("automatic"),
        "doubtful": _("doubtful"),
        "edited": _("edited"),
        "skipped": _("skipped"),
        "absent": _("not found"),
    }[mark.status]
