"""Opening a scan, and the Segment button."""

from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.scene import edits, operations, references, reruns, results, segmenting, views
from CBCTJawSegLib.scene.volumes import is_simulated

from . import application
from .display import setText
from .section import Section


class ScanSection(Section):
    def setup(self) -> None:
        self.context.onClick(
            openFolderButton=lambda: self._open(application.chooseFolder(_("The folder with the scan"))),
            openFileButton=lambda: self._open(application.chooseFile(_("The scan"))),
            demoButton=lambda: self.progress.start(
                lambda: operations.start_demo(self.context.scene), self.context.choose
            ),
            segmentButton=self._segment,
        )

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        idle = not self.progress.busy
        hasResult = self.context.segmentation is not None
        ui.segmentButton.enabled = idle and scan is not None
        ui.segmentButton.text = _("Segment again") if hasResult else _("Segment")
        ui.openFolderButton.enabled = ui.openFileButton.enabled = ui.demoButton.enabled = idle
        for step, isReady in ((ui.checkStep, scan), (ui.measureStep, hasResult), (ui.exportStep, hasResult)):
            if not isReady and ui.steps.currentWidget() == step:
                self.context.open(ui.scanStep)
            ui.steps.setTabEnabled(ui.steps.indexOf(step), bool(isReady))
        setText(ui.scanText, _describe(scan))

    def _open(self, path: Path | None, series: str | None = None) -> None:
        if path is not None:
            self.progress.start(
                lambda: operations.start_open(self.context.scene, path, series=series),
                lambda opened: self._opened(opened, path),
            )

    def _opened(self, opened: operations.Opened, path: Path) -> None:
        if opened.volume is not None:
            self.context.choose(opened.volume)
            self.progress.say("\n".join(opened.notes))
        elif series := application.chooseItem(_("There are several series. Open this one:"), opened.choices):
            self._open(path, series)

    def _segment(self) -> None:
        settings = self.context.settings
        scan = settings.scan
        options = self.context.atlasOptions()
        options |= {"parameters": settings.parameters(), "probabilities": settings["probabilities"]}
        options |= {"later": self.context.later, "on_preview": self._previewed}
        previous = references.current(scan, results.ROLE)
        self.context.closeMouth()
        self.progress.start(
            lambda: segmenting.start_segment(scan, **options),
            lambda node: self._segmented(node, previous),
        )

    def _previewed(self, jaws: Any) -> None:
        if references.scan_of(jaws) is self.context.scan and self.context.segmentation is None:
            views.look_at_jaws(jaws)

    def _segmented(self, segmentation: Any, previous: Any) -> None:
        context = self.context
        scan = results.scan_of(segmentation)
        context.closeMouth()
        previous = previous if previous is not None and context.scene.IsNodePresent(previous) else None
        if scan is not context.scan:
            reruns.retire_earlier(segmentation, previous)
            self.progress.say(
                _("{name} is segmented. Choose it above to see that.").format(name=scan.GetName())
            )
            return
        if previous is None:
            views.look_at_jaws(segmentation)
        else:
            edits.hide_changes(scan)
            context.later(lambda: self._showChanges(segmentation, previous))
        reruns.retire_earlier(segmentation, previous)
        context.open(self.ui.checkStep, self.ui.placesPage)

    def _showChanges(self, segmentation: Any, previous: Any) -> None:
        """Since this was queued, a step may have failed, or the user may have gone on to something else."""
        if self.progress.busy or self.progress.failure:
            return
        if segmentation is self.context.segmentation and self.context.scene.IsNodePresent(previous):
            self.progress.say(_changesText(edits.show_changes(segmentation, previous)))


def _describe(scan: Any) -> str:
    lines = [_("Open a cone-beam CT of the jaws. A scan that you load in Slicer appears here too.")]
    if scan is not None and scan.GetImageData() is not None:
        voxel_mm = scan.GetSpacing()
        size_mm = [
            count * mm for count, mm in zip(scan.GetImageData().GetDimensions(), voxel_mm, strict=True)
        ]
        lines = [
            scan.GetName(),
            _("Field of view: {:.0f} x {:.0f} x {:.0f} mm").format(*size_mm),
            _("Voxels: {:.2f} x {:.2f} x {:.2f} mm").format(*voxel_mm),
        ]
        if is_simulated(scan):
            lines.append(_("This scan is simulated: it is not a patient."))
    return "\n".join([*lines, "", _("Research software, not a medical device. Check every result.")])


def _changesText(volumes_mm3: dict[str, float]) -> str:
    if not volumes_mm3:
        return _("The rerun changed nothing.")
    return _(
        "The rerun added {added} cm³ (green), removed {removed} cm³ (red) "
        "and relabelled {relabelled} cm³ (white)."
    ).format(**{kind: f"{mm3 / 1000:.2f}" for kind, mm3 in volumes_mm3.items()})
