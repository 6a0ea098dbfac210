"""What the sections of the panel have in common."""

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from CBCTJawSegLib.analysis.catalogue import Analysis
from CBCTJawSegLib.analysis.findings import Findings, describe_backups
from CBCTJawSegLib.scene import analyses

from .files import chooseOutput, writtenText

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

    def analyse(self, analysis: Analysis, folderTitle: str = "", **options: Any) -> None:
        """Run an analysis on the current result, and say what it found.

        If it writes files, the user is first asked for a folder, in a dialog titled ``folderTitle``.
        """
        jaws = self.panel.result.segmentation
        output = chooseOutput(folderTitle, analysis.files) if analysis.files else {}
        if output is not None:
            self.panel.progress.start(
                lambda: analyses.start_analysis(analysis, jaws, **output, **options), self._sayFindings
            )

    def _sayFindings(self, findings: Findings) -> None:
        legends = [surface.legend for surface in findings.maps.values()]
        lines = [*findings.lines, *legends, *describe_backups(findings.backups)]
        self.panel.progress.say(writtenText(findings.files, lines) if findings.files else "\n".join(lines))

    def on(self, widget: Any, signal: str, action: Callable[..., object]) -> None:
        """PythonQt hides an exception in a slot from the user, so every slot goes through the panel."""
        widget.connect(signal, lambda *values: self.panel.act(action, *values))

    def onClick(self, **actions: Callable[[], object]) -> None:
        for name, action in actions.items():
            self.on(getattr(self.ui, name), "clicked()", action)
