"""What the sections of the panel have in common."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .panel import Panel


class Section:
    def __init__(self, panel: "Panel") -> None:
        self.panel = panel
        self.ui = panel.ui
        self.setup()

    def setup(self) -> None:
        """Connect the section's widgets."""
        raise NotImplementedError

    def refresh(self, scan: Any) -> None:
        """Show the state of the scene."""
        raise NotImplementedError

    def on(self, widget: Any, signal: str, action: Callable[..., object]) -> None:
        """PythonQt hides an exception in a slot from the user, so every slot goes through the panel."""
        widget.connect(signal, lambda *values: self.panel.act(action, *values))

    def onClick(self, **actions: Callable[[], object]) -> None:
        for name, action in actions.items():
            self.on(getattr(self.ui, name), "clicked()", action)
