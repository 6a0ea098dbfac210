"""How the result is shown: the presets, the opened mouth, and the cross-sections with the panoramic view."""

from typing import Any

from slicer.i18n import tr as _

from CBCTJawSegLib.analysis import catalogue
from CBCTJawSegLib.analysis.findings import Findings
from CBCTJawSegLib.anatomy.sections import Route, arch_route, canal_route
from CBCTJawSegLib.anatomy.tubes import nearest_canal
from CBCTJawSegLib.core.errors import InputError
from CBCTJawSegLib.core.result import Result, Tooth
from CBCTJawSegLib.scene import analyses, mouth, presets, sections, segmenting
from CBCTJawSegLib.writing.pictures.panorama import Panorama

from . import application
from .section import Section

_ROUTES = (None, "Arch", "Right", "Left")
"""What the rows of the route selector stand for. The last two are the canals."""
_ARCH_HEIGHT_MM = 80.0
_CANAL_HEIGHT_MM = 40.0
_NUMBER_PIXELS = 30


class ViewSection(Section):
    def setup(self) -> None:
        context = self.context
        context.showGap = self._showGap
        context.on(self.ui.presetSelector, "activated(int)", self._choosePreset)
        context.on(self.ui.routeSelector, "activated(int)", lambda row: self._follow(_ROUTES[row]))
        context.on(self.ui.sectionSlider, "valueChanged(int)", self._showStation)
        context.on(
            self.ui.mouthSlider,
            "valueChanged(int)",
            lambda angle: mouth.open_mouth(context.segmentation, angle),
        )

    def forgetScan(self) -> None:
        self._panorama: Panorama | None = None
        self._forgetRoute()

    def _forgetRoute(self) -> None:
        self._name: str | None = None
        self._route: Route | None = None
        self._drawnFrom: Result | None = None
        self._station = 0

    def refresh(self, scan: Any) -> None:
        ui = self.ui
        context = self.context
        jaws = context.segmentation
        isChecking = jaws is not None and context.isOpen(ui.checkStep)
        # Points cannot follow the opened mouth, nor be placed on the panoramic view.
        isOnPoints = context.isOpen(ui.pointsPage)
        mouth.close_others(context.scene, jaws if isChecking and not isOnPoints else None)
        if not isChecking or isOnPoints or self._route is None or not sections.is_shown(context.scene):
            if self._route is not None or not context.isOpen(ui.sitesPage):
                context.endSections()
            self._forgetRoute()
        elif self._drawnFrom is not context.live.result:
            self._followEdits()
        ui.viewBox.visible = not isOnPoints
        ui.viewBox.enabled = jaws is not None
        ui.presetSelector.currentIndex = presets.PRESETS.index(presets.preset_of(jaws))
        ui.mouthSlider.value = round(mouth.opening_degrees(jaws))
        ui.routeSelector.currentIndex = _ROUTES.index(self._name)
        ui.sectionSlider.enabled = self._route is not None
        ui.sectionSlider.maximum = len(self._route.stations_mm) - 1 if self._route else 0
        ui.sectionSlider.value = self._station

    def _choosePreset(self, row: int) -> None:
        presets.show_preset(self.context.scan, presets.PRESETS[row])

    def _routeNamed(self, name: str) -> Route | None:
        result = self.context.live.result
        if name == "Arch":
            return arch_route(segmenting.with_model_transforms(self.context.scan, result))
        return next((canal_route(result, one) for one in result.anatomy.canals if one.side == name), None)

    def _follow(self, name: str | None, start_mm: Any = None) -> None:
        """Start on a route, near ``start_mm`` or the last section, or else in its middle."""
        if name is None:
            self._forgetRoute()
            return
        route = self._routeNamed(name)
        if route is None:
            raise InputError(_("That canal was not found. You can draw it on the page Canals."))
        if start_mm is None and self._route is not None:
            start_mm = self._route.stations_mm[self._station]
        self._name = name
        self._route = route
        application.showFourViews()
        station = len(route.stations_mm) // 2 if start_mm is None else route.nearest(start_mm)
        self._showStation(station, _ARCH_HEIGHT_MM if name == "Arch" else _CANAL_HEIGHT_MM)
        if self._panorama is None and not self.progress.busy:
            scan = self.context.scan
            jaws = self.context.segmentation
            self.progress.start(
                lambda: analyses.start_analysis(catalogue.PANORAMA, jaws),
                lambda findings: self._keepPanorama(findings, scan),
            )

    def _followEdits(self) -> None:
        """The section itself stays where it is, so that it does not jump away under a dragged point."""
        assert self._name is not None and self._route is not None
        place_mm = self._route.stations_mm[self._station]
        self._route = self._routeNamed(self._name) or self._route
        self._station = self._route.nearest(place_mm)
        self._drawPanorama()

    def _showGap(self, tooth: Tooth) -> None:
        gap_mm = tooth.canal_at_mm or tooth.centre_mm
        self._follow(nearest_canal(self.context.live.result.anatomy.canals, gap_mm).side, gap_mm)
        assert self._route is not None
        section = self._route.section(self._station)
        section[:3, 3] = gap_mm
        sections.show_section(self.context.scan, section)

    def _showStation(self, station: int, height_mm: float | None = None) -> None:
        if self._route is not None:
            self._station = station
            sections.show_section(self.context.scan, self._route.section(station), height_mm)
            self._drawPanorama()

    def _keepPanorama(self, findings: Findings, scan: Any) -> None:
        if scan is self.context.scan:
            self._panorama = findings.panorama
            if self._route is not None:
                self._drawPanorama()

    def _drawPanorama(self) -> None:
        assert self._route is not None
        self._drawnFrom = self.context.live.result
        if self._panorama is not None:
            place_mm = self._route.stations_mm[self._station]
            picture = self._panorama.picture(self._drawnFrom.anatomy, place_mm, _NUMBER_PIXELS)
            sections.show_panorama(self.context.scan, picture)
