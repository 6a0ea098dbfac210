"""The tooth chart and the implant sites, each with a cylinder that the user can drag in its cross-section."""

from dataclasses import replace
from typing import Any

import slicer
from slicer.i18n import tr as _

from CBCTJawSegLib.analysis import catalogue
from CBCTJawSegLib.analysis.findings import Findings
from CBCTJawSegLib.anatomy.cephalometry.measurements import Measurement
from CBCTJawSegLib.anatomy.workup.implants import Cylinder, Surroundings
from CBCTJawSegLib.anatomy.workup.types import WIDTH_DEPTHS_MM, BuriedTooth, Site, Workup, chart_lines
from CBCTJawSegLib.core.result import Result
from CBCTJawSegLib.scene import analyses, cylinders, sections, views
from CBCTJawSegLib.scene.volumes import in_world

from . import application
from .display import Row, fillTable, prepareTable, setText
from .section import Section

_VIEW_HEIGHT_MM = 45.0


class SitesSection(Section):
    def setup(self) -> None:
        ui = self.ui
        self._observers = slicer.util.VTKObservationMixin()
        prepareTable(ui.siteTable)
        self.context.on(ui.siteTable, "cellClicked(int,int)", self._choose)
        for box in (ui.diameterSpinBox, ui.lengthSpinBox):
            self.context.on(box, "valueChanged(double)", self._resize)
        self.context.onClick(cylinderButton=self._resetCylinder)

    def forgetScan(self) -> None:
        self._observers.removeObservers()
        self._measuredOn: Result | None = None
        self._workup: Workup | None = None
        self._chosen: int | None = None
        self._handle: Any = None
        self._cylinder: Cylinder | None = None
        self._surroundings: Surroundings | None = None

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        isOpen = self.context.segmentation is not None and self.context.isOpen(ui.sitesPage)
        if isOpen and self._measuredOn is not self.context.live.result:
            self._workup = self._surroundings = None
            if not self.progress.busy:
                self._measuredOn = self.context.live.result
                self.context.later(self._measure)
        if not isOpen and self._workup is None and not self.progress.busy:
            self._measuredOn = None  # After an error or Cancel, opening the page again tries again.
        workup = self._workup if isOpen else None
        site = workup.sites.get(self._chosen) if workup and self._chosen else None
        self._offer(scan, cylinders.handle_of(scan, site.place.number) if site else None)
        rows = (
            [*map(_siteRow, workup.sites.values()), *map(_toothRow, workup.buried.values())] if workup else []
        )
        fillTable(ui.siteTable, rows)
        setText(ui.chartText, " ".join(chart_lines(workup.chart)) if workup else "")
        if isOpen and workup is None and not self.progress.busy:
            setText(ui.chartText, _("The sites have not been measured. Open this page again to do so."))
        ui.cylinderBox.visible = site is not None
        ui.cylinderButton.text = _("Reset") if self._handle else _("Add a cylinder")
        if self._cylinder is not None:
            ui.diameterSpinBox.value = self._cylinder.diameter_mm
            ui.lengthSpinBox.value = self._cylinder.length_mm
        self._showDistances()

    def _measure(self) -> None:
        jaws = self.context.segmentation
        measuredOn = self._measuredOn

        def keep(findings: Findings) -> None:
            if measuredOn is self._measuredOn:
                self._workup = findings.workup
                assert self._workup is not None
                cylinders.show_only(self.context.scan, self._workup.sites)

        if self.progress.busy:
            self._measuredOn = None
        elif jaws is not None:
            self.progress.start(lambda: analyses.start_analysis(catalogue.WORKUP, jaws), keep)

    @property
    def _site(self) -> Site:
        assert self._workup is not None and self._chosen is not None
        return self._workup.sites[self._chosen]

    def _choose(self, row: int, _column: int) -> None:
        assert self._workup is not None
        scan = self.context.scan
        chosen = [*self._workup.sites.values(), *self._workup.buried.values()][row]
        assert isinstance(chosen, Site | BuriedTooth)
        self._chosen = chosen.place.number
        self._surroundings = None
        if isinstance(chosen, Site):
            handle = cylinders.handle_of(scan, self._chosen)
            self._showSection(cylinders.cylinder_of(handle) if handle else Cylinder.at(chosen, 4, 10))
        else:
            self.context.endSections()
            views.jump_to(self.context.scene, in_world(scan, chosen.centre_mm))
        self.progress.say("\n".join([*map(_line, chosen.figures.values()), chosen.place.remark]))

    def _showSection(self, cylinder: Cylinder) -> None:
        application.showFourViews()
        section = cylinders.section_through(self._site, (cylinder.top_mm + cylinder.tip_mm) / 2)
        sections.show_section(self.context.scan, section, _VIEW_HEIGHT_MM)

    def _resetCylinder(self) -> None:
        cylinder = Cylinder.at(self._site, self.ui.diameterSpinBox.value, self.ui.lengthSpinBox.value)
        self._put(cylinder)
        self._showSection(cylinder)
        self.progress.say(_("Drag its top to move the cylinder, and its tip to turn it."))

    def _resize(self, _mm: float) -> None:
        if self._cylinder is not None:
            diameter, length = self.ui.diameterSpinBox.value, self.ui.lengthSpinBox.value
            self._put(replace(self._cylinder, diameter_mm=diameter, length_mm=length))

    def _put(self, cylinder: Cylinder) -> None:
        self._cylinder = None  # Moving the line's ends must not count as a drag.
        cylinders.show_cylinder(self.context.scan, self._site.place.number, cylinder)
        self._cylinder = cylinder
        self._showDistances()

    def _offer(self, scan: Any, handle: Any) -> None:
        """Only the chosen site's cylinder can be dragged, and only on this page."""
        for one in cylinders.handles_of(scan) if scan else ():
            one.SetLocked(one is not handle)
            one.SetDisplayVisibility(one is handle)
        if handle is not self._handle:
            self._handle = handle
            self._observers.removeObservers()
            if handle is not None:
                self._observers.addObserver(handle, handle.PointModifiedEvent, self._followDrag)
        self._cylinder = None
        if handle is not None:
            self._cylinder = cylinders.cylinder_of(handle)

    def _followDrag(self, *_: Any) -> None:
        if self._cylinder is not None and self._workup is not None:
            self.context.act(
                self._put, cylinders.dragged(self._cylinder, cylinders.cylinder_of(self._handle))
            )

    def _showDistances(self) -> None:
        lines = []
        if self._cylinder is not None:
            self._surroundings = self._surroundings or Surroundings(self.context.live.result, self._site)
            lines = [_line(figure) for figure in self._surroundings.distances(self._cylinder).values()]
        self.ui.distanceText.visible = bool(lines)
        setText(self.ui.distanceText, "\n".join(lines))


def _line(figure: Measurement) -> str:
    return f"{_(figure.name)}: {_(figure.text)}" + f" ({_(figure.remark)})" * bool(figure.remark)


def _siteRow(site: Site) -> Row:
    height = site.figures["height_mm"]
    widths = [site.figures[f"width_{depth}_mm"] for depth in WIDTH_DEPTHS_MM]
    text = _("Height {height} ({limit}), widths {widths}").format(
        height=height.brief, limit=_(site.middle.limit), widths=" / ".join(one.brief for one in widths)
    )
    return Row((_("Site {0}").format(site.place.label), text), any(one.doubtful for one in (height, *widths)))


def _toothRow(tooth: BuriedTooth) -> Row:
    figures = tooth.figures.values()
    text = ", ".join(f"{_(one.name)} {one.brief}" for one in figures)
    return Row((_("Tooth {0}").format(tooth.place.label), text), any(one.doubtful for one in figures))
