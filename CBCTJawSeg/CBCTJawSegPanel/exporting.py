"""The one way to export: the chosen structures in the chosen formats, all in one frame."""

import re
from itertools import count
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.analysis.exporting import Order
from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.structures import JAWS_MAP, LABEL_MAPS
from CBCTJawSegLib.scene import cephalometry, edits, exports, extras, intraoral

from . import application
from .display import foreignNames
from .files import confirmOutput, writtenText
from .section import Section

_MESHES: tuple[list[str], ...] = (["stl"], ["obj"], ["gltf"], [])
"""The formats that the rows of the mesh selector stand for."""
_TICKED_FORMATS = ("nifti", "dicom", "html", "measurements", "sites", "print")


class ExportSection(Section):
    def setup(self) -> None:
        self._parent = application.usualFolder() / "CBCTJawSeg"
        self.context.on(
            self.ui.printCheckBox, "toggled(bool)", lambda _on: None
        )  # Acting refreshes the panel.
        self.context.onClick(exportButton=self._export, folderButton=self._chooseFolder)

    def forgetScan(self) -> None:
        """One patient's files must not go into another's folder, nor under their label."""
        self._needsFolder = True
        self.ui.caseEdit.text = ""

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        if scan is None or not self.context.isOpen(ui.exportStep):
            return
        if self._needsFolder:
            self._needsFolder = False
            ui.folderEdit.text = str(_newFolder(self._parent, scan.GetName()))
        present = {JAWS_MAP, *extras.current(scan)}
        for name in LABEL_MAPS:
            self._box(name).enabled = name in present
        ui.skinCheckBox.visible = "skin" in present
        ui.sitesCheckBox.enabled = "teeth" in present
        ui.intraoralCheckBox.enabled = bool(intraoral.models_of(scan))
        ui.printBox.enabled = ui.printCheckBox.checked
        ui.exportButton.enabled = not self.progress.busy

    def _box(self, name: str) -> Any:
        return getattr(self.ui, f"{name}CheckBox")

    def _chooseFolder(self) -> None:
        if folder := application.chooseFolder(_("Export into this folder")):
            self.ui.folderEdit.text = str(folder)

    def _order(self) -> Order:
        ui = self.ui
        formats = [
            *_MESHES[ui.meshSelector.currentIndex],
            *(n for n in _TICKED_FORMATS if self._box(n).checked and self._box(n).enabled),
        ]
        return exports.order_for(
            self.context.segmentation,
            formats,
            [name for name in LABEL_MAPS if self._box(name).checked and self._box(name).enabled],
            frame=cephalometry.frame_of(self.context.scan).name if ui.positionSelector.currentIndex else None,
            label=ui.caseEdit.text,
            arches=intraoral.arches_of(self.context.scan) if ui.intraoralCheckBox.checked else {},
            printing={"wall_mm": ui.wallSpinBox.value, "crop": ui.cropCheckBox.checked},
        )

    def _export(self) -> None:
        node = self.context.segmentation
        scan = self.context.scan
        order = self._order()
        names = exports.file_names(node, order)
        if not names:
            raise InputError(_("There is nothing to export. Tick a structure and choose a format."))
        folder = Path(self.ui.folderEdit.text.strip().strip('"')).expanduser()
        if not folder.is_absolute():
            raise InputError(_("Choose a folder, or type its whole path."))
        source = None
        if "dicom" in order.formats and exports.dicom_source_of(scan) is None:
            source = application.dicomFileOf(scan)
            source = source or application.chooseFolder(_("The DICOM folder that this scan came from"))
            if source is None:
                return
        if output := confirmOutput(folder, names):
            self._parent = folder.parent
            remarks = foreignNames(node)
            if edits.has_unused_strokes(node):
                remarks += "\n" + _("Your latest strokes are not in these files. Press Segment again first.")
            self.progress.start(
                lambda: exports.start_export(node, order=order, dicom_source=source, **output),
                lambda paths: self.progress.say(writtenText(paths) + remarks),
            )


def _newFolder(parent: Path, scanName: str) -> Path:
    """Return a folder that is named after the scan, and does not exist yet."""
    name = re.sub(r"[^\w ()-]+", "_", scanName)[:80].strip() or "Scan"
    folders = (parent / (f"{name} {number}" if number > 1 else name) for number in count(1))
    return next(folder for folder in folders if not folder.exists())
