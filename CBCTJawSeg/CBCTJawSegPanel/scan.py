"""Choosing or opening a scan, and the Segment button."""

from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.core.structures import ALL_EXTRAS
from CBCTJawSegLib.scene import edits, operations, references, reruns, results, segmenting
from CBCTJawSegLib.scene.volumes import is_simulated

from . import application
from .section import Section


class ScanSection(Section):
    def setup(self) -> None:
        self.ui.scanSelector.setMRMLScene(self.context.scene)
        self.context.on(self.ui.scanSelector, "currentNodeChanged(vtkMRMLNode*)", self._selected)
        self.context.on(
            self.ui.teethCheckBox, "toggled(bool)", lambda on: self.context.settings.set("teeth", on)
        )
        for box in (self.ui.extrasCheckBox, self.ui.skinCheckBox):
            self.context.on(box, "toggled(bool)", self._chooseStructures)
        self.context.onClick(
            openFolderButton=lambda: self._open(application.chooseFolder(_("The folder with the scan"))),
            openFileButton=lambda: self._open(application.chooseFile(_("The scan"))),
            demoButton=lambda: self.progress.start(
                lambda: operations.start_demo(self.context.scene), self._choose
            ),
            segmentButton=self._segment,
        )

    def select(self) -> Any:
        """Make the selector agree with the parameter node, and return the scan."""
        settings = self.context.settings
        if settings.scan is not None:
            self.ui.scanSelector.setCurrentNode(settings.scan)
        scan = self.ui.scanSelector.currentNode()
        settings.scan = scan
        if scan is not None:
            references.follow_scan(scan)
        return scan

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        idle = not self.progress.busy
        ui.segmentButton.enabled = idle and scan is not None
        ui.openFolderButton.enabled = ui.openFileButton.enabled = ui.demoButton.enabled = idle
        ui.simulatedLabel.visible = scan is not None and is_simulated(scan)
        ui.teethCheckBox.checked = self.context.settings["teeth"]
        ui.extrasCheckBox.checked = ALL_EXTRAS[0] in self.context.settings["structures"]
        ui.skinCheckBox.checked = "skin" in self.context.settings["structures"]

    def _selected(self, scan: Any) -> None:
        # The selector also changes by itself when other modules add or delete volumes.
        if self.context.entered:
            self._choose(scan)

    def _choose(self, scan: Any) -> None:
        self.context.landmarkPlacer.stop()
        self.context.settings.scan = scan
        if scan is not None:
            references.show_only(scan)
            application.showScan(scan)

    def _open(self, path: Path | None, series: str | None = None) -> None:
        if path is not None:
            self.progress.start(
                lambda: operations.start_open(self.context.scene, path, series=series),
                lambda opened: self._opened(opened, path),
            )

    def _opened(self, opened: operations.Opened, path: Path) -> None:
        if opened.volume is not None:
            self.progress.say("\n".join(opened.notes))
            self._choose(opened.volume)
        elif series := application.chooseItem(_("There are several series. Open this one:"), opened.choices):
            self._open(path, series)

    def _segment(self) -> None:
        settings = self.context.settings
        scan = settings.scan
        options = settings.atlas_options()
        options |= {"parameters": settings.parameters(), "probabilities": settings["probabilities"]}
        previous = references.current(scan, results.ROLE)
        self.progress.start(
            lambda: segmenting.start_segment(scan, later=self.context.later, **options),
            lambda node: self._segmented(node, previous),
        )

    def _segmented(self, segmentation: Any, previous: Any) -> None:
        self.context.closeMouth()
        previous = previous if previous is not None and self.context.scene.IsNodePresent(previous) else None
        reruns.retire_earlier(segmentation, previous)
        if previous is not None:
            self.progress.say(_changesText(edits.show_changes(segmentation, previous)))
        self._choose(references.scan_of(segmentation))
        self.ui.resultSection.collapsed = False
        self.context.later(application.centre3D)

    def _chooseStructures(self, _checked: bool) -> None:
        chosen = list(ALL_EXTRAS) if self.ui.extrasCheckBox.checked else []
        if self.ui.skinCheckBox.checked:
            chosen.append("skin")
        self.context.settings.set("structures", tuple(chosen))


def _changesText(volumes_mm3: dict[str, float]) -> str:
    if not volumes_mm3:
        return _("The rerun changed nothing.")
    return _(
        "The rerun added {added} cm³ (green), removed {removed} cm³ (red) "
        "and relabelled {relabelled} cm³ (white)."
    ).format(**{kind: f"{mm3 / 1000:.2f}" for kind, mm3 in volumes_mm3.items()})
