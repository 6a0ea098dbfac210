"""The measurements and the volumes, which follow the points and the edits; and the head's position."""

from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.analysis import catalogue
from CBCTJawSegLib.analysis.findings import ASYMMETRY_MAP
from CBCTJawSegLib.anatomy.cephalometry.planes import plane_poses
from CBCTJawSegLib.anatomy.volumes import narrowest_section
from CBCTJawSegLib.scene import distance_maps, head_position
from CBCTJawSegLib.scene.cephalometry import LiveMeasurements

from .display import Row, fillTable, prepareTable
from .section import Section


class MeasureSection(Section):
    def setup(self) -> None:
        ui = self.ui
        context = self.context
        prepareTable(ui.measurementTable)
        context.on(ui.measurementTable, "cellClicked(int,int)", self._sayRemark)
        context.on(ui.straightCheckBox, "toggled(bool)", self._straighten)
        context.on(ui.planesCheckBox, "toggled(bool)", lambda on: head_position.show_planes(context.scan, on))
        context.on(ui.asymmetryCheckBox, "toggled(bool)", self._showAsymmetry)
        self._nudgeBoxes = (ui.pitchSpinBox, ui.rollSpinBox, ui.yawSpinBox)
        for box in self._nudgeBoxes:
            context.on(box, "valueChanged(double)", self._nudge)
        context.onClick(measureButton=lambda: self.analyse(catalogue.POINTS))

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        if self.context.segmentation is None or not self.context.isOpen(ui.facePage):
            fillTable(ui.measurementTable, [])
            return
        rows: list[Row] = []
        try:
            live = self.context.live
            rows = _rowsOf(live)
        finally:
            fillTable(ui.measurementTable, rows)
        ui.measureButton.visible = live.is_outdated()
        ui.measureButton.enabled = ui.asymmetryCheckBox.enabled = not self.progress.busy
        ui.frameBox.enabled = not live.is_outdated()
        ui.straightCheckBox.checked = head_position.straightened_scan(self.context.scene) is scan
        if head_position.planes_of(scan):  # They are drawn again, so that they follow the points.
            head_position.place_planes(scan, plane_poses(live.landmarks(), live.result))
        ui.planesCheckBox.checked = bool(head_position.planes_of(scan))
        asymmetry = distance_maps.maps_of(scan).get(ASYMMETRY_MAP)
        ui.asymmetryCheckBox.checked = bool(asymmetry and asymmetry.GetDisplayVisibility())
        for box, degrees in zip(self._nudgeBoxes, live.result.anatomy.nudge_deg, strict=True):
            box.value = degrees

    def _sayRemark(self, row: int, _column: int) -> None:
        name, value, remark = (self.ui.measurementTable.item(row, column).text() for column in range(3))
        self.progress.say(f"{name}: {value}\n{remark}")

    def _straighten(self, on: bool) -> None:
        if not on:
            head_position.restore_views(self.context.scene)
            return
        frame = head_position.straighten_views(self.context.scan)
        lines = [_("The views are in the {name} frame.").format(name=_(frame.name.title()))]
        if frame.doubtful:
            lines.append(_("It rests on doubtful points: {labels}.").format(labels=", ".join(frame.doubtful)))
        self.progress.say(" ".join(lines))

    def _nudge(self, _degrees: float) -> None:
        head_position.nudge_frame(self.context.scan, *(box.value for box in self._nudgeBoxes))
        self.context.forgetResult()
        if self.ui.straightCheckBox.checked:
            head_position.straighten_views(self.context.scan)

    def _showAsymmetry(self, on: bool) -> None:
        if on:
            self.analyse(catalogue.ASYMMETRY)
        else:
            distance_maps.remove_maps(self.context.scan)


def _rowsOf(live: LiveMeasurements) -> list[Row]:
    """Angles and lengths from points that were found before the last edit are left out."""
    figures = [*(() if live.is_outdated() else live.measurements().values()), *live.volumes.values()]
    if narrowest := narrowest_section(live.result.anatomy, live.volumes):
        figures.append(narrowest)
    return [Row((_(one.name), _(one.text), _(one.remark)), bool(one.doubtful)) for one in figures]
