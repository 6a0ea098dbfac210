"""What the sections of the panel share, so that none of them needs to know the panel or another section."""

from collections.abc import Callable
from typing import Any

from CBCTJawSegLib.core.result import Tooth
from CBCTJawSegLib.scene import mouth, references, results, sections
from CBCTJawSegLib.scene.cephalometry import LiveMeasurements
from CBCTJawSegLib.scene.settings import Settings

from . import application
from .placer import Placer


class Context:
    """The widgets, the scene, and the few things that more than one section acts on.

    Attributes:
        act: Calls a function with arguments on the user's behalf, shows any error, and refreshes the panel.
        later: Queues a slow step, so that the application can handle events before it runs.
        entered: Whether the user is in this module, rather than in another one.
        placer: Places points with the mouse.
        choose: Makes a volume the panel's scan. It is set by ``ScanFollower``.
        showGap: Shows the cross-section between a root and the canal. The section for the views supplies it.
    """

    choose: Callable[[Any], None]
    showGap: Callable[[Tooth], None]

    def __init__(
        self,
        ui: Any,
        scene: Any,
        *,
        parameterNode: Callable[[], Any],
        resourcePath: Callable[[str], str],
        act: Callable[..., None],
        later: Callable[[Callable[[], object]], None],
    ) -> None:
        self.ui = ui
        self.scene = scene
        self.resourcePath = resourcePath
        self.act = act
        self.later = later
        self.entered = True
        self.placer = Placer(act)
        self._parameterNode = parameterNode
        self._live: LiveMeasurements | None = None

    @property
    def settings(self) -> Settings:
        return Settings(self._parameterNode())

    @property
    def scan(self) -> Any:
        """The chosen scan's volume node, or None."""
        return self.settings.scan

    @property
    def segmentation(self) -> Any:
        """The chosen scan's current result, or None."""
        scan = self.scan
        return scan and references.current(scan, results.ROLE)

    @property
    def live(self) -> LiveMeasurements:
        """The current result as it has been edited. Reading it is slow, so it is kept until it changes."""
        if self._live is None:
            self._live = LiveMeasurements(self.segmentation)
        return self._live

    def forgetResult(self) -> None:
        self._live = None

    @property
    def library(self) -> str:
        """The atlas library's folder: the one that the scene names, or else the one that was chosen last."""
        return self.settings["library"] or application.remembered("library")

    @library.setter
    def library(self, folder: str) -> None:
        application.remember("library", folder)
        self.settings.set("library", folder)

    def atlasOptions(self) -> dict[str, Any]:
        """Return a run's arguments for the library. Windows' Explorer puts quotes around a copied path."""
        library = self.library.strip().strip('"')
        return {"atlases": library, "with_builtin": self.settings["with_builtin"]} if library else {}

    def isOpen(self, page: Any) -> bool:
        """Whether this step or page is showing."""
        return self.entered and page.isVisibleTo(self.ui.steps)

    def open(self, step: Any, page: Any = None) -> None:
        self.ui.steps.setCurrentWidget(step)
        if page is not None:
            self.ui.checkPages.setCurrentWidget(page)

    def closeMouth(self) -> None:
        mouth.close_others(self.scene, None)

    def endSections(self) -> None:
        sections.end_sections(self.scene, self.scan)

    def on(self, widget: Any, signal: str, action: Callable[..., object]) -> None:
        """Connect a signal through ``act``, because PythonQt would hide a slot's exception from the user."""
        widget.connect(signal, lambda *values: self.act(action, *values))

    def onClick(self, **actions: Callable[[], object]) -> None:
        """Connect buttons, each of which is given by its name in the .ui file."""
        for name, action in actions.items():
            self.on(getattr(self.ui, name), "clicked()", action)
