"""Compares this scan with a later one of the same patient."""

from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.analysis import catalogue
from CBCTJawSegLib.analysis.findings import ASYMMETRY_MAP
from CBCTJawSegLib.scene import comparing, distance_maps

from .display import setText
from .files import chooseOutput, writtenText
from .section import Section

_REFERENCES = ("cranial-base", "maxilla", "mandible")


class CompareSection(Section):
    def setup(self) -> None:
        self.context.onClick(compareButton=self._compare)
        self.context.on(self.ui.secondSelector, "activated(int)", self._forgetConfirmation)
        self.context.on(self.ui.changeCheckBox, "toggled(bool)", self._show)

    def forgetScan(self) -> None:
        self._others: list[Any] = []

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        selector = self.ui.secondSelector
        others = comparing.other_scans(scan) if scan else []
        names = [node.GetName() for node in others]
        if others != self._others or names != [selector.itemText(index) for index in range(selector.count)]:
            chosen = self._others[selector.currentIndex] if self._others else None
            selector.clear()
            selector.addItems(names)
            selector.currentIndex = others.index(chosen) if chosen in others else len(others) - 1
            self._others = others
            ui.samePatientCheckBox.checked = False
        ui.compareButton.enabled = bool(others) and not self.progress.busy
        maps = self._maps(scan)
        ui.changeCheckBox.visible = bool(maps)
        ui.changeCheckBox.checked = any(model.GetDisplayVisibility() for model in maps)
        hint = "" if others else _("Load this patient's later scan. Then choose the earlier one again above.")
        setText(ui.movementText, distance_maps.legend_of(maps[0]) if maps else hint)

    def _forgetConfirmation(self, _index: int) -> None:
        self.ui.samePatientCheckBox.checked = False

    @staticmethod
    def _maps(scan: Any) -> list[Any]:
        maps = distance_maps.maps_of(scan) if scan else {}
        return [model for name, model in maps.items() if name != ASYMMETRY_MAP]

    def _show(self, on: bool) -> None:
        for model in self._maps(self.context.scan):
            model.SetDisplayVisibility(on)
        distance_maps.show_only(self.context.scan)

    def _compare(self) -> None:
        first = self.context.scan
        second = self._others[self.ui.secondSelector.currentIndex]
        options: dict[str, Any] = {
            "on": _REFERENCES[self.ui.referenceSelector.currentIndex],
            "same_patient": self.ui.samePatientCheckBox.checked,
            "label": self.ui.caseEdit.text,
        }
        if target := chooseOutput(_("Write the comparison into this folder"), catalogue.COMPARISON.files):
            self.progress.start(
                lambda: comparing.start_compare(first, second, **options, **target),
                lambda compared: self._compared(compared, first, second),
            )

    def _compared(self, compared: comparing.Compared, first: Any, second: Any) -> None:
        lines = []
        if compared.applied:
            comparing.overlay(first, second)
        else:
            message = _(
                "The later scan is under a transform already, so “{name}” has not been applied to it."
            )
            lines.append(message.format(name=compared.transform.GetName()))
        self.progress.say(writtenText(compared.files, [*lines, *compared.backups]))
