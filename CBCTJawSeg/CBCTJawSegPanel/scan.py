"""Choosing or opening a scan, and the Segment button."""

from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.core.structures import ALL_EXTRAS
from CBCTJawSegLib.scene import edits, operations, references, results, segmenting
from CBCTJawSegLib.scene.volumes import is_simulated

from . import application
from .section import Section


class ScanSection(Section):
    def setup(self) -> None:
        self.ui.scanSelector.setMRMLScene(self.panel.scene)
        self.on(self.ui.scanSelector, "currentNodeChanged(vtkMRMLNode*)", self._selected)
        self.on(self.ui.teethCheckBox, "toggled(bool)", lambda on: self.panel.settings.set("teeth", on))
        for box in (self.ui.extrasCheckBox, self.ui.skinCheckBox):
            self.on(box, "toggled(bool)", self._wish)
        self.onClick(
            openFolderButton=lambda: self._open(application.chooseFolder(_("The folder with the scan"))),
            openFileButton=lambda: self._open(application.chooseFile(_("The scan"))),
            demoButton=lambda: self.panel.progress.start(
                lambda: operations.start_demo(self.panel.scene), self._choose
            ),
            segmentButton=self._segment,
        )

    def select(self) -> Any:
        """Make the selector agree with the parameter node, and return the scan."""
        settings = self.panel.settings
        if settings.scan is not None:
            self.ui.scanSelector.setCurrentNode(settings.scan)
        settings.scan = scan = self.ui.scanSelector.currentNode()
        if scan is not None:
            references.follow_scan(scan)
        return scan

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        idle = not self.panel.progress.busy
        ui.segmentButton.enabled = idle and scan is not None
        ui.openFolderButton.enabled = ui.openFileButton.enabled = ui.demoButton.enabled = idle
        ui.simulatedLabel.visible = scan is not None and is_simulated(scan)
        ui.teethCheckBox.checked = self.panel.settings["teeth"]
        ui.extrasCheckBox.checked = ALL_EXTRAS[0] in self.panel.settings["structures"]
        ui.skinCheckBox.checked = "skin" in self.panel.settings["structures"]

    def _selected(self, scan: Any) -> None:
        if self.panel.entered:  # The selector also moves by itself, as other modules add and delete volumes.
            self._choose(scan)

    def _choose(self, scan: Any) -> None:
        self.panel.landmarks.stopPlacing()
        self.panel.settings.scan = scan
        if scan is not None:
            references.show_only(scan)
            application.showScan(scan)

    def _open(self, path: Path | None, series: str | None = None) -> None:
        if path is not None:
            self.panel.progress.start(
                lambda: operations.start_open(self.panel.scene, path, series=series),
                lambda opened: self._opened(opened, path),
            )

    def _opened(self, opened: operations.Opened, path: Path) -> None:
        if opened.volume is not None:
            self.panel.progress.say("\n".join(opened.notes))
            self._choose(opened.volume)
        elif series := application.chooseItem(_("There are several series. Open this one:"), opened.choices):
            self._open(path, series)

    def _segment(self) -> None:
        settings = self.panel.settings
        scan = settings.scan
        options = settings.atlas_options()
        options |= {"parameters": settings.parameters(), "probabilities": settings["probabilities"]}
        last = references.current(scan, results.ROLE)
        self.panel.progress.start(
            lambda: segmenting.start_segment(scan, later=self.panel.later, **options),
            lambda node: self._segmented(node, last),
        )

    def _segmented(self, segmentation: Any, last: Any) -> None:
        self.panel.result.closeMouth()
        last = last if last is not None and self.panel.scene.IsNodePresent(last) else None
        results.retire_earlier(segmentation, last)
        if last is not None:
            self.panel.progress.say(_changed(edits.show_changes(segmentation, last)))
        self._choose(references.scan_of(segmentation))
        self.ui.resultSection.collapsed = False
        self.panel.later(application.centre3D)

    def _wish(self, _checked: bool) -> None:
        wished = [*ALL_EXTRAS] * self.ui.extrasCheckBox.checked + ["skin"] * self.ui.skinCheckBox.checked
        self.panel.settings.set("structures", tuple(wished))


def _changed(volumes_mm3: dict[str, float]) -> str:
    if not volumes_mm3:
        return _("The rerun changed nothing.")
    return _(
        "The rerun added {added} cm³ (green), removed {removed} cm³ (red) "
        "and relabelled {relabelled} cm³ (white)."
    ).format(**{kind: f"{mm3 / 1000:.2f}" for kind, mm3 in volumes_mm3.items()})
