"""Lays intraoral scans on the teeth, and shows how well each crown fits."""

from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.analysis import catalogue
from CBCTJawSegLib.analysis.files import fit_map
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.scene import distance_maps, intraoral

from . import application
from .display import Row, fillTable, prepareTable
from .section import Section


class IntraoralSection(Section):
    def setup(self) -> None:
        self._guide: intraoral.Guide | None = None
        prepareTable(self.ui.fitTable)
        self.context.on(self.ui.fitCheckBox, "toggled(bool)", self._showFit)
        self.context.onClick(
            placeArchButton=self._place,
            guideArchButton=self._startGuide,
            finishPairsButton=self._finishGuide,
            dropPairsButton=self._endGuide,
        )

    def forgetScan(self) -> None:
        self._endGuide()

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        if self.context.segmentation is None or not self.context.isOpen(ui.intraoralPage):
            self._endGuide()
            fillTable(ui.fitTable, [])
            return
        ui.archBox.visible = self._guide is None
        ui.archBox.enabled = not self.progress.busy
        ui.pairsBox.visible = self._guide is not None
        rows = []
        for model in intraoral.models_of(scan).values():
            teeth, doubt = intraoral.fit_of(model)
            if intraoral.was_moved(scan, model):
                doubt = "the scan was moved after this was measured"
            for number, tooth in teeth.items():
                remark = doubt or tooth.remark
                rows.append(Row((str(number), _(tooth.text), _(remark)), bool(remark)))
        fillTable(ui.fitTable, rows)
        maps = distance_maps.maps_of(scan)
        ui.fitCheckBox.enabled = bool(rows) and not self.progress.busy
        ui.fitCheckBox.checked = any(
            maps[name].GetDisplayVisibility() for name in map(fit_map, JAWS) if name in maps
        )

    def _chooseMesh(self) -> tuple[str, Any]:
        jaw = JAWS[self.ui.archSelector.currentIndex]
        title = _("The intraoral scan of the {jaw} jaw").format(jaw=_(jaw))
        return jaw, application.chooseFile(title, _("Meshes") + " (*.stl *.ply *.obj *.STL *.PLY *.OBJ)")

    def _place(self) -> None:
        jaw, path = self._chooseMesh()
        if path is not None:
            self._run(jaw, path, {})

    def _run(self, jaw: str, path: Any, pairs: dict[str, Any]) -> None:
        distance_maps.remove_maps(self.context.scan)
        self.analyse(catalogue.PLACING, **{jaw: path}, pairs=pairs)

    def _startGuide(self) -> None:
        jaw, path = self._chooseMesh()
        if path is not None:
            distance_maps.remove_maps(self.context.scan)
            with application.waitCursor():
                self._guide = intraoral.Guide(self.context.segmentation, jaw, path)
            self.progress.say(
                _(
                    "Click three cusps that lie far apart on the mesh under the chin. Then click the same "
                    "three, in the same order, on the teeth. Then press Done."
                )
            )

    def _finishGuide(self) -> None:
        guide = self._guide
        assert guide is not None
        pairs = guide.pairs()
        self._endGuide()
        self._run(guide.jaw, guide.path, {guide.jaw: pairs})

    def _endGuide(self) -> None:
        if self._guide is not None:
            self._guide.end()
            self._guide = None

    def _showFit(self, on: bool) -> None:
        if on:
            self.analyse(catalogue.FIT_MAPS, arches=intraoral.arches_of(self.context.scan))
        else:
            distance_maps.remove_maps(self.context.scan)
