"""What the sections of the panel have in common."""

from typing import Any

from CBCTJawSegLib.analysis.catalogue import Analysis
from CBCTJawSegLib.analysis.findings import Findings, describe_backups
from CBCTJawSegLib.scene import analyses

from .context import Context
from .files import chooseOutput, writtenText
from .progress import ProgressBox


class Section:
    """One part of the panel. It starts its work, and reports on it, through ``progress``."""

    def __init__(self, context: Context, progress: ProgressBox) -> None:
        self.context = context
        self.progress = progress
        self.ui = context.ui
        self.setup()
        self.forgetScan()

    def setup(self) -> None:
        """Connect the section's widgets."""
        raise NotImplementedError

    def forgetScan(self) -> None:
        """Drop whatever the section holds of one patient, because the next one has come."""

    def refresh(self, scan: Any) -> None:
        """Show the state of the scene. What is slow waits until the section's page is open."""
        raise NotImplementedError

    def analyse(self, analysis: Analysis, folderTitle: str = "", **options: Any) -> None:
        """Run an analysis on the current result, and say what it found.

        If it writes files, the user is first asked for a folder, in a dialog titled ``folderTitle``.
        """
        jaws = self.context.segmentation
        output = chooseOutput(folderTitle, analysis.files) if analysis.files else {}
        if output is not None:
            self.progress.start(
                lambda: analyses.start_analysis(analysis, jaws, **output, **options), self._sayFindings
            )

    def _sayFindings(self, findings: Findings) -> None:
        legends = [surface.legend for surface in findings.maps.values()]
        lines = [*findings.lines, *legends, *describe_backups(findings.backups)]
        self.progress.say(writtenText(findings.files, lines) if findings.files else "\n".join(lines))
