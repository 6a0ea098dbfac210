"""Shows the numbered teeth, the canals and the air spaces, and lets the user correct the teeth."""

from collections.abc import Callable
from functools import partial
from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.formats.notices import CANAL_NOTICE
from CBCTJawSegLib.core.result import Anatomy, Tooth
from CBCTJawSegLib.core.structures import EXTRAS, FDI, GUESS, IMPLANTS, UNNUMBERED
from CBCTJawSegLib.scene import cases, extras, numbering, references
from CBCTJawSegLib.scene.volumes import in_world

from . import application
from .display import volumeText
from .section import Section

TEETH = EXTRAS["teeth"]


class TeethSection(Section):
    def setup(self) -> None:
        self._anatomy: Anatomy | None = None
        self._numbers: list[int] = []
        self.context.on(self.ui.toothSelector, "activated(int)", self._choose)
        self.context.onClick(
            renumberButton=lambda: self._change(numbering.renumber_tooth),
            shiftButton=lambda: self._change(partial(numbering.renumber_tooth, shift=True)),
            splitButton=lambda: self._change(numbering.split_tooth),
            mergeButton=lambda: self._change(numbering.merge_teeth),
        )

    def forget(self) -> None:
        self._anatomy = None

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        shown = bool(scan and any(references.current(scan, role) for role in extras.ROLES.values()))
        ui.teethSection.visible = shown
        if not shown or self._anatomy is not None:
            return
        try:
            anatomy = cases.anatomy_of(scan)
            volumes = cases.air_volumes_of(scan)
        except InputError as fault:
            volumes = {}
            anatomy = Anatomy(notes=(str(fault),))
        chosen = ui.toothSelector.currentIndex
        ui.toothBox.visible = bool(anatomy.teeth)
        ui.toothSelector.clear()
        ui.toothSelector.addItems([_toothText(tooth) for tooth in anatomy.teeth])
        ui.toothSelector.currentIndex = min(max(chosen, 0), len(anatomy.teeth) - 1)
        lines = list(map(_, anatomy.notes))
        if anatomy.canals:
            lines += [
                _(
                    "A canal is red where it is seen, and yellow where it is inferred. "
                    "Drag its points to move it."
                )
            ]
            lines += [_(CANAL_NOTICE)]
        lines += map(volumeText, volumes.values())
        if anatomy.narrowest_mm2 is not None:
            lines.append(
                _("The pharynx's narrowest section: {area} mm²").format(area=round(anatomy.narrowest_mm2))
            )
        ui.anatomyLabel.text = "\n".join(lines)
        self._anatomy = anatomy
        self._offerNumbers()

    @property
    def _tooth(self) -> Tooth:
        assert self._anatomy is not None
        return self._anatomy.teeth[self.ui.toothSelector.currentIndex]

    def _choose(self, _index: int) -> None:
        self._offerNumbers()
        application.jumpTo(in_world(self.context.scan, self._tooth.centre_mm))

    def _offerNumbers(self) -> None:
        """List the chosen tooth's possible numbers: FDI's for its jaw, and a free unnumbered and implant
        value.
        """
        self.ui.numberSelector.clear()
        if self._anatomy is not None and self._anatomy.teeth:
            jaw = TEETH[self._tooth.value].jaw
            taken = {t.value for t in self._anatomy.teeth} - {self._tooth.value}
            spare = [min(set(kind[jaw]) - taken, default=kind[jaw][0]) for kind in (UNNUMBERED, IMPLANTS)]
            self._numbers = list(dict.fromkeys([*FDI[jaw], *spare, self._tooth.value]))
            self.ui.numberSelector.addItems([_(TEETH[number].name) for number in self._numbers])
            self.ui.numberSelector.currentIndex = self._numbers.index(self._tooth.value)

    def _change(self, change: Callable[[Any, int, int], None]) -> None:
        with application.waitCursor():
            change(
                self.context.scan,
                self._tooth.value,
                self._numbers[self.ui.numberSelector.currentIndex],
            )
        self.forget()


def _toothText(tooth: Tooth) -> str:
    text = _(TEETH[tooth.value].name) + (_(GUESS) if tooth.guess else "")
    if tooth.canal_mm is None:
        return text
    near = (
        _("{tooth}, {gap} mm from the canal")
        if tooth.canal_seen
        else _("{tooth}, {gap} mm from the inferred canal")
    )
    doubt = f" ({_(tooth.root_doubt)})" if tooth.root_doubt else ""
    return near.format(tooth=text, gap=f"{tooth.canal_mm:.1f}") + doubt
