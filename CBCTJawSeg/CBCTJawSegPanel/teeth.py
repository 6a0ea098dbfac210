"""Lists the numbered teeth with their distances from the canals, and lets the user correct their numbers."""

from functools import partial
from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.core.result import Tooth
from CBCTJawSegLib.core.structures import EXTRAS, FDI, IMPLANTS, UNNUMBERED
from CBCTJawSegLib.scene import numbering, views
from CBCTJawSegLib.scene.volumes import in_world

from . import application
from .display import Row, fillTable, prepareTable, setItems
from .section import Section

TEETH = EXTRAS["teeth"]
_CHANGES = (
    numbering.renumber_tooth,
    partial(numbering.renumber_tooth, shift=True),
    numbering.split_tooth,
    numbering.merge_teeth,
)


class TeethSection(Section):
    def setup(self) -> None:
        prepareTable(self.ui.toothTable)
        self.context.on(self.ui.toothTable, "itemSelectionChanged()", self._choose)
        self.context.on(self.ui.toothTable, "cellClicked(int,int)", lambda *_cell: self._choose())
        self.context.onClick(changeToothButton=self._change)

    def forgetScan(self) -> None:
        self._teeth: tuple[Tooth, ...] = ()
        self._chosen: int | None = None
        self._numbers: list[int] = []
        self._offeredFor: int | None = None

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        if not self.context.isOpen(ui.teethPage):
            return
        self._teeth = ()
        try:
            if self.context.segmentation is not None and "teeth" in self.context.live.result.extras:
                self._teeth = self.context.live.result.anatomy.teeth
        finally:
            fillTable(ui.toothTable, [_rowOf(tooth) for tooth in self._teeth])
            values = [tooth.value for tooth in self._teeth]
            ui.toothBox.enabled = self._chosen in values
        if self._chosen is not None and self._chosen in values:
            ui.toothTable.selectRow(values.index(self._chosen))
            self._offerNumbers(self._chosen, set(values))
        else:
            ui.toothTable.clearSelection()

    def _choose(self) -> None:
        if self.ui.toothTable.currentRow() < 0:
            return
        tooth = self._teeth[self.ui.toothTable.currentRow()]
        self._chosen = tooth.value
        if tooth.canal_mm is not None:
            self.context.showGap(tooth)
        else:
            self.context.endSections()
            views.jump_to(self.context.scene, in_world(self.context.scan, tooth.centre_mm))

    def _offerNumbers(self, value: int, taken: set[int]) -> None:
        """List the FDI numbers of the tooth's jaw, and free values for other teeth and for implants."""
        jaw = TEETH[value].jaw
        spare = [min(set(kind[jaw]) - taken, default=kind[jaw][0]) for kind in (UNNUMBERED, IMPLANTS)]
        numbers = list(dict.fromkeys([*FDI[jaw], *spare, value]))
        if (numbers, value) != (self._numbers, self._offeredFor):
            self._numbers = numbers
            self._offeredFor = value
            setItems(self.ui.numberSelector, [_(TEETH[number].name) for number in numbers])
            self.ui.numberSelector.currentIndex = numbers.index(value)

    def _change(self) -> None:
        assert self._chosen is not None
        number = self._numbers[self.ui.numberSelector.currentIndex]
        with application.waitCursor():
            _CHANGES[self.ui.changeSelector.currentIndex](self.context.scan, self._chosen, number)
        self._chosen = number
        self.context.forgetResult()


def _rowOf(tooth: Tooth) -> Row:
    remarks = [_("its number is a guess")] if tooth.guess else []
    gap = ""
    if tooth.canal_mm is not None:
        gap = f"{tooth.canal_mm:.1f} mm"
        remarks += map(_, tooth.canal_doubts)
    return Row((_(TEETH[tooth.value].name), gap, "; ".join(remarks)), doubtful=bool(remarks))
