"""Chooses the user's atlas library, and adds a result to it."""

from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.core.errors import DoubtfulAtlas
from CBCTJawSegLib.scene import exports, results

from . import application
from .display import foreignNames
from .section import Section


class LibrarySection(Section):
    def setup(self) -> None:
        self.context.on(self.ui.libraryEdit, "textEdited(QString)", self._use)
        self.context.onClick(libraryButton=self._choose, addAtlasButton=self._addAtlas)

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        if ui.libraryEdit.text != self.context.library:
            ui.libraryEdit.text = self.context.library
        ui.builtinCheckBox.enabled = bool(self.context.library)
        ui.addAtlasButton.enabled = self.context.segmentation is not None and not self.progress.busy

    def _use(self, folder: str | Path) -> None:
        self.context.library = str(folder)

    def _choose(self) -> None:
        if folder := application.chooseFolder(_("Your atlas library")):
            self._use(folder)

    def _addAtlas(self) -> None:
        node = self.context.segmentation
        library = self.context.atlasOptions().get("atlases") or application.chooseFolder(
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
        self._use(library)
        self.progress.say(
            _("Added as {name}. The library is now used where it helps.").format(name=name)
            + foreignNames(node)
        )
