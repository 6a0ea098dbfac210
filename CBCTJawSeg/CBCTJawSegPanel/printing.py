"""Writes models for a 3D printer."""

from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.analysis import catalogue
from CBCTJawSegLib.scene import cephalometry

from .section import Section


class PrintSection(Section):
    def setup(self) -> None:
        self.context.onClick(printButton=self._print)

    def refresh(self, scan: Any) -> None:
        self.ui.printSection.visible = self.context.segmentation is not None
        self.ui.printButton.enabled = not self.progress.busy
        self.ui.printStraightCheckBox.enabled = scan is not None and cephalometry.points_of(scan) is not None

    def _print(self) -> None:
        ui = self.ui
        options = {"wall_mm": ui.wallSpinBox.value, "crop": ui.cropCheckBox.checked}
        if ui.printStraightCheckBox.enabled and ui.printStraightCheckBox.checked:
            options["frame"] = cephalometry.frame_of(self.context.scan).name
        analysis = catalogue.printing(options.get("frame"))
        self.analyse(analysis, _("Write the models into this folder"), **options)
