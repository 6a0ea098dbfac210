"""Runs one piece of work at a time, and shows how it goes and how it ended."""

import math
from collections.abc import Callable
from pathlib import Path
from typing import Any

import qt
from slicer.i18n import tr as _

from CBCTJawSegLib.core.errors import AnatomyError, Cancelled, JawSegError
from CBCTJawSegLib.scene import operations
from CBCTJawSegLib.scene.run import Run
from CBCTJawSegLib.worker import packages
from CBCTJawSegLib.worker.failures import PackagesMissing, public_details

from . import application
from .context import Context
from .display import ALARM, setText


def mayInstall() -> bool:
    return application.confirm(
        _(
            "CBCTJawSeg needs some free Python packages to calculate with. They are a download of about "
            "{download} MB, once, and take about {installed} MB in a folder of their own:\n\n{folder}\n\n"
            "Slicer's own packages are not changed, and no scan is sent anywhere.\n\nInstall them now?"
        ).format(download=packages.DOWNLOAD_MB, installed=packages.INSTALLED_MB, folder=packages.home())
    )


class ProgressBox:
    """The one place for progress, messages and errors. It is above the steps, so it is always in sight."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.ui = context.ui
        self._run: Run | None = None
        self._done: Callable[[Any], object] = lambda _value: None
        self._expected: tuple[type[Exception], ...] = ()
        self.message = ""
        self._offerGuide = False
        self.failure = ""
        self._details = ""
        self._offerWheels = False
        self._about: Any = None
        self._timer = qt.QTimer()
        self._timer.setInterval(100)
        self._timer.connect("timeout()", self._tick)
        self.context.onClick(
            cancelButton=self.cancel,
            copyDetailsButton=lambda: application.copyToClipboard(self._details),
            offerWheelsButton=self.installFromFolder,
            wheelsButton=self.installFromFolder,
        )

    @property
    def busy(self) -> bool:
        return self._run is not None

    def start(
        self,
        begin: Callable[[], Run],
        done: Callable[[Any], object],
        expected: tuple[type[Exception], ...] = (),
    ) -> None:
        """Call ``begin`` to start a run, and later ``done`` with its outcome.

        The packages are installed first if they are missing. An ``expected`` error counts as the outcome.
        """
        self._expected = expected
        self.context.placer.stop()
        if packages.available():
            self._begin(begin, done)
        elif mayInstall():
            self._begin(operations.start_install, lambda _value: self._begin(begin, done))
        else:
            self.say(
                _(
                    "Nothing was installed, and CBCTJawSeg cannot calculate without its packages. Press the "
                    "button again to install them or, without internet, install them from a folder."
                )
            )
            self._offerWheels = True

    def installFromFolder(self) -> None:
        wheels: Path | None = application.chooseFolder(_("The folder with the packages (.whl files)"))
        if wheels is not None:
            installed = _("The packages are installed.")
            self._begin(lambda: operations.start_install(wheels), lambda _value: self.say(installed))

    def cancel(self) -> None:
        if self._run is not None:
            self._takeRun().cancel()
            self.say(_("Cancelled."))

    def say(self, message: str, offerGuide: bool = False) -> None:
        self.message = message
        self._offerGuide = offerGuide
        self.failure = ""
        self._details = ""
        self._offerWheels = False
        self._about = self.context.scan

    def forgetOtherScans(self) -> None:
        """What was said of one patient must not be taken for the next one."""
        if self._about is not self.context.scan:
            self.say("")

    def fail(self, error: Exception) -> None:
        if isinstance(error, Cancelled):
            self.say(_("Cancelled."))
            return
        self.say("", offerGuide=isinstance(error, AnatomyError))
        self.failure = str(error) if isinstance(error, JawSegError) else f"{type(error).__name__}: {error}"
        self._details = f"{application.version()}\n{public_details(error)}"
        self._offerWheels = isinstance(error, PackagesMissing)

    def refresh(self) -> None:
        ui = self.ui
        setText(ui.statusText, self.failure or self.message or self._stageText() or self._hint())
        colour = f"color: {ALARM}; font-weight: bold" if self.failure else ""
        style = f"QPlainTextEdit {{ background: transparent; {colour} }}"
        if ui.statusText.styleSheet != style:
            ui.statusText.styleSheet = style
        ui.answerBox.visible = self.busy or bool(self.failure) or self._offerGuide or self._offerWheels
        ui.progressBar.visible = ui.cancelButton.visible = self.busy
        ui.copyDetailsButton.visible = bool(self.failure)
        ui.offerGuideButton.visible = self._offerGuide and self.context.scan is not None
        ui.offerWheelsButton.visible = self._offerWheels
        ui.wheelsButton.enabled = not self.busy
        if self._run is not None:
            ui.progressBar.maximum = 100 if self._run.fraction else 0  # A maximum of 0 shows a busy bar.
            ui.progressBar.value = round(100 * self._run.fraction)

    def _stageText(self) -> str:
        if self._run is None:
            return ""
        return "\n".join(
            filter(None, (_(self._run.stage) or _("Starting"), _timeLeft(self._run.seconds_left())))
        )

    def _hint(self) -> str:
        if self.context.scan is None:
            return _("Open a scan, or try the demo scan.")
        if self.context.segmentation is None:
            return _("Press Segment to find the jaws, the teeth and the canals in this scan.")
        return _("Check the result, and correct it where it is wrong. Then measure and export it.")

    def _begin(self, begin: Callable[[], Run], done: Callable[[Any], object]) -> None:
        self.say("")
        self._run = begin()
        self._done = done
        self._timer.start()

    def _takeRun(self) -> Run:
        assert self._run is not None
        run = self._run
        self._run = None
        self._timer.stop()
        return run

    def _tick(self) -> None:
        """While the worker runs, refresh only this box. Refreshing the whole panel would slow the worker."""
        if self._run is not None and self._run.running():
            self.refresh()
        else:
            self.context.act(self._poll)

    def _poll(self) -> None:
        if self._run is not None and not self._run.running():
            run = self._takeRun()
            with application.waitCursor():
                try:
                    outcome = run.result()
                except self._expected as error:
                    outcome = error
            self._done(outcome)


def _timeLeft(seconds: float | None) -> str:
    if seconds is None:
        return ""
    if seconds > 90:
        return _("about {minutes} min left").format(minutes=round(seconds / 60))
    return _("about {seconds} s left").format(seconds=5 * math.ceil(max(seconds, 1) / 5))
