"""What the sections of the panel share, so that none of them needs to know the panel or another section."""

from collections.abc import Callable
from typing import Any

from CBCTJawSegLib.scene import mouth, references, results
from CBCTJawSegLib.scene.settings import Settings

from .placer import Placer


class Context:
    """The widgets, the scene, and the few things that more than one section acts on.

    Attributes:
        act: Calls a function with arguments on the user's behalf, shows any error, and refreshes the panel.
        later: Queues a slow step, so that the application can handle events before it runs.
        entered: Whether the user is in this module, rather than in another one.
        landmarkPlacer: Places the 15 landmarks with the mouse.
        pointPlacer: Places the cephalometric points with the mouse.
    """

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
        self.landmarkPlacer = Placer(act)
        self.pointPlacer = Placer(act)
        self._parameterNode = parameterNode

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
    def caseLabel(self) -> str:
        """The text that names the case in reports."""
        return self.ui.caseEdit.text

    def closeMouth(self) -> None:
        mouth.close_others(self.scene, None)

    def stopPlacing(self) -> None:
        self.landmarkPlacer.stop()
        self.pointPlacer.stop()

    def on(self, widget: Any, signal: str, action: Callable[..., object]) -> None:
        """Connect a signal through ``act``, because PythonQt would hide a slot's exception from the user."""
        widget.connect(signal, lambda *values: self.act(action, *values))

    def onClick(self, **actions: Callable[[], object]) -> None:
        """Connect buttons, each of which is given by its name in the .ui file."""
        for name, action in actions.items():
            self.on(getattr(self.ui, name), "clicked()", action)
