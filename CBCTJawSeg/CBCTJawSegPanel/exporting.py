"""Exports the result as files, or adds it to the user's atlas library."""

from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.analysis.exporting import FORMATS
from CBCTJawSegLib.core.errors import DoubtfulAtlas, InputError
from CBCTJawSegLib.scene import exports, results

from . import application
from .files import chooseOutput
from .section import Section


class ExportSection(Section):
    def setup(self) -> None:
        self.context.onClick(exportButton=self._export, addAtlasButton=self._addAtlas)

    def refresh(self, scan: Any) -> None:
        self.ui.exportButton.enabled = self.ui.addAtlasButton.enabled = not self.progress.busy

    def _export(self) -> None:
        node = self.context.segmentation
        source = None
        formats = [name for name in FORMATS if getattr(self.ui, f"{name}CheckBox").checked]
        if not formats:
            raise InputError(_("Tick at least one format."))
        if "dicom" in formats and exports.dicom_source_of(results.scan_of(node)) is None:
            source = application.dicomFileOf(results.scan_of(node))
            source = source or application.chooseFolder(_("The DICOM folder that this scan came from"))
            if source is None:
                return
        if output := chooseOutput(_("Export into this folder"), exports.file_names(node, formats)):
            self.progress.start(
                lambda: exports.start_export(node, formats=formats, dicom_source=source, **output),
                lambda paths: self._exported(node, paths),
            )

    def _exported(self, node: Any, paths: list[Path]) -> None:
        message = _("Exported: {names}.").format(names=", ".join(path.name for path in paths))
        self.progress.say(message + _foreignNames(node))

    def _addAtlas(self) -> None:
        node = self.context.segmentation
        library = self.context.settings.atlas_options().get("atlases") or application.chooseFolder(
            _("Your atlas library, or an empty folder for a new one")
        )
        question = _(
            "The scan and its segmentation, as it is now, will be stored in the library, and later results "
            "will learn from it. If the library already holds this scan, that version is replaced. "
            "Have you checked and corrected it?"
        )
        if (quality := results.quality_of(node)) and quality.concerns:
            question = "\n".join(
                [_("The automatic checks doubted this result:"), *map(_, quality.concerns), "", question]
            )
        if library and application.confirm(question):
            self._add(node, library, acceptDoubts=False)

    def _add(self, node: Any, library: str | Path, acceptDoubts: bool) -> None:
        def doubted(doubts: DoubtfulAtlas) -> None:
            if application.confirm(
                f"{doubts}\n\n" + _("Is your segmentation right there? Add it all the same?")
            ):
                self._add(node, library, acceptDoubts=True)
            else:
                self.progress.say(_("Nothing was added.") + f" {doubts}")

        self.progress.start(
            lambda: exports.start_add_to_library(node, library, replace=True, accept_doubts=acceptDoubts),
            lambda outcome: (
                doubted(outcome)
                if isinstance(outcome, DoubtfulAtlas)
                else self._added(node, outcome, library)
            ),
            expected=(DoubtfulAtlas,),
        )

    def _added(self, node: Any, name: str, library: str | Path) -> None:
        self.context.settings.set("library", str(library))
        self.progress.say(
            _("Added as {name}. The library, named under Advanced, is now used where it helps.").format(
                name=name
            )
            + _foreignNames(node)
        )


def _foreignNames(node: Any) -> str:
    """Return a line for each segment whose name is not ours, saying what became of it."""
    counted = _('"{name}" counts as {structure}.')
    leftOut = _('"{name}" is no known structure, and is left out.')
    return "".join(
        "\n" + (counted if structure else leftOut).format(name=name, structure=_(structure or ""))
        for name, structure in results.foreign_names(node).items()
    )
