"""Head position, the cephalometric points, and the measurements, which follow the points."""

from typing import Any

import qt
from slicer.i18n import tr as _

from CBCTJawSegLib.analysis import catalogue
from CBCTJawSegLib.analysis.findings import ASYMMETRY_MAP
from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.landmark_types import CEPHALOMETRIC
from CBCTJawSegLib.scene import cephalometry, distance_maps, head_position, markups
from CBCTJawSegLib.scene.placing import MousePlacement

from . import application
from .display import markDoubtful, statusText
from .section import Section

_LABELS = list(CEPHALOMETRIC)


class MeasureSection(Section):
    def setup(self) -> None:
        ui = self.ui
        self._live: cephalometry.LiveMeasurements | None = None
        self._placer = self.context.pointPlacer
        self._scan: Any = None
        ui.pointSelector.addItems(_LABELS)
        ui.measurementTable.verticalHeader().hide()
        ui.measurementTable.horizontalHeader().setStretchLastSection(True)
        self.context.on(ui.pointSelector, "activated(int)", self._jump)
        self.context.on(ui.straightCheckBox, "toggled(bool)", self._straighten)
        self.context.on(
            ui.planesCheckBox, "toggled(bool)", lambda on: head_position.show_planes(self._scan, on)
        )
        self.context.on(ui.asymmetryCheckBox, "toggled(bool)", self._showAsymmetry)
        self._nudgeBoxes = (ui.pitchSpinBox, ui.rollSpinBox, ui.yawSpinBox)
        for box in self._nudgeBoxes:
            self.context.on(box, "valueChanged(double)", self._nudge)
        self.context.onClick(
            measureButton=self._measure,
            placePointButton=self._place,
            skipPointButton=lambda: markups.skip(self._points, self._label),
            resetPointButton=lambda: markups.reset(self._points, self._label),
            saveMeasurementsButton=self._save,
            exportStraightButton=self._export,
        )

    def forgetLabels(self) -> None:
        """Measure the segmentation afresh at the next refresh."""
        self._live = None

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        jaws = self.context.segmentation
        idle = not self.progress.busy
        if scan is not self._scan:  # One patient's label must not go into the next one's report.
            self._placer.stop()
            self._scan = scan
            ui.caseEdit.text = ""
        if scan is not None:
            distance_maps.show_only(scan)
        measured = jaws is not None and self._points is not None
        ui.measureSection.visible = jaws is not None
        ui.measuredBox.visible = measured
        for widget in (
            ui.measureButton,
            ui.asymmetryCheckBox,
            ui.saveMeasurementsButton,
            ui.exportStraightButton,
        ):
            widget.enabled = idle
        if not measured:
            ui.outdatedLabel.visible = False
            return
        try:
            self._live = self._live or cephalometry.LiveMeasurements(jaws)
        except InputError as fault:
            ui.measuredBox.visible = False
            self.progress.say(str(fault))
            return
        ui.outdatedLabel.visible = self._live.is_outdated()
        ui.straightCheckBox.checked = head_position.views_are_turned(self.context.scene)
        # Planes that are shown are drawn again, so that they follow the points.
        ui.planesCheckBox.checked = bool(head_position.planes_of(scan) and head_position.show_planes(scan))
        ui.asymmetryCheckBox.checked = ASYMMETRY_MAP in distance_maps.maps_of(scan)
        for box, degrees in zip(self._nudgeBoxes, self._live.nudge_deg, strict=True):
            box.value = degrees
        self._showMeasurements(self._live)
        self._showPoints()

    @property
    def _points(self) -> Any:
        return cephalometry.points_of(self._scan)

    @property
    def _label(self) -> str:
        return _LABELS[self.ui.pointSelector.currentIndex]

    def _showMeasurements(self, live: cephalometry.LiveMeasurements) -> None:
        table = self.ui.measurementTable
        measurements = live.measurements().values()
        table.rowCount = len(measurements)
        for row, one in enumerate(measurements):
            for column, text in enumerate((_(one.name), _(one.text), _(one.remark))):
                if not table.item(row, column):
                    table.setItem(row, column, qt.QTableWidgetItem())
                item = table.item(row, column)
                item.setText(text)
                item.setToolTip(_(one.remark))
                markDoubtful(item, bool(one.doubtful))
        table.resizeColumnsToContents()
        table.resizeRowsToContents()

    def _showPoints(self) -> None:
        for index, (label, definition) in enumerate(CEPHALOMETRIC.items()):
            status = markups.landmark_of(self._points, label).status
            suffix = "" if status == "automatic" else f" ({statusText(status)})"
            self.ui.pointSelector.setItemText(index, _(definition.name) + suffix)
        note = markups.landmark_of(self._points, self._label).note
        text = _("Click on it in a view.") if self._placer.placement else _(note)
        self.ui.pointLabel.text = f"{self._label}: {_(CEPHALOMETRIC[self._label].where)}. {text}".strip()
        for button in (self.ui.placePointButton, self.ui.skipPointButton, self.ui.resetPointButton):
            button.enabled = self._placer.placement is None

    def _measure(self) -> None:
        self._placer.stop()
        self.analyse(catalogue.POINTS)

    def _jump(self, _index: int) -> None:
        if position := markups.world_position(self._points, self._label):
            application.jumpTo(position)

    def _place(self) -> None:
        self.context.landmarkPlacer.stop()
        self._placer.start(MousePlacement(self._scan, [self._label], self._points))

    def _straighten(self, on: bool) -> None:
        if not on:
            head_position.restore_views(self.context.scene)
            return
        frame = head_position.straighten_views(self._scan)
        lines = [_("The views are in the {name} frame.").format(name=_(frame.name.title()))]
        if frame.doubtful:
            lines.append(_("It rests on doubtful points: {labels}.").format(labels=", ".join(frame.doubtful)))
        self.progress.say(" ".join(lines))

    def _nudge(self, _degrees: float) -> None:
        head_position.nudge_frame(self._scan, *(box.value for box in self._nudgeBoxes))
        self.forgetLabels()
        if self.ui.straightCheckBox.checked:
            head_position.straighten_views(self._scan)

    def _showAsymmetry(self, on: bool) -> None:
        if on:
            self.context.closeMouth()
            self.analyse(catalogue.ASYMMETRY)
        else:
            distance_maps.remove_maps(self._scan)

    def _save(self) -> None:
        title = _("Save the measurements into this folder")
        self.analyse(catalogue.MEASUREMENTS, title, label=self.context.caseLabel)

    def _export(self) -> None:
        frame = cephalometry.frame_of(self._scan).name
        self.analyse(catalogue.straightening(frame), _("Export into this folder"), frame=frame)
