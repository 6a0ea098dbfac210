"""Models for a 3D printer."""

from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.analysis import files
from CBCTJawSegLib.anatomy.cephalometry.planes import head_frame
from CBCTJawSegLib.scene import analyses, cephalometry

from .files import chooseOutput, writtenText
from .section import Section


class PrintSection(Section):
    def setup(self) -> None:
        self.onClick(printButton=self._print)

    def refresh(self, scan: Any) -> None:
        self.ui.printSection.visible = self.panel.result.segmentation is not None
        self.ui.printButton.enabled = not self.panel.progress.busy
        self.ui.printStraightCheckBox.enabled = scan is not None and cephalometry.points_of(scan) is not None

    def _print(self) -> None:
        ui = self.ui
        jaws = self.panel.result.segmentation
        options = {"wall_mm": ui.wallSpinBox.value, "crop": ui.cropCheckBox.checked}
        if ui.printStraightCheckBox.enabled and ui.printStraightCheckBox.checked:
            options["frame"] = head_frame(cephalometry.landmarks_of(self.panel.settings.scan)).name
        if target := chooseOutput(_("Write the models into this folder"), files.OF_PRINTING):
            self.panel.progress.start(
                lambda: analyses.start_print(jaws, **options, **target),
                lambda written: self.panel.progress.say(writtenText(written.files, written.lines)),
            )
