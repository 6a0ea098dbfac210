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


def mayInstall() -> bool:
    return application.confirm(
        _(
            "CBCTJawSeg needs some free Python packages to calculate with. They are a download of about "
            "{download} MB, once, and take about {installed} MB in a folder of their own:\n\n{folder}\n\n"
            "Slicer's own packages are not changed, and no scan is sent anywhere.\n\nInstall them now?"
        ).format(download=packages.DOWNLOAD_MB, installed=packages.INSTALLED_MB, folder=packages.home())
    )


class ProgressBox:
    """The progress bar, the Cancel button and the messages."""

    def __init__(self, context: Context) -> None:
        self.context = context
        self.ui = context.ui
        self._run: Run | None = None
        self._done: Callable[[Any], object] = lambda _value: None
        self._expected: tuple[type[Exception], ...] = ()
        self._message = ""
        self._offerGuide = False
        self._failure = ""
        self._details = ""
        self._offerWheels = False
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
        self.context.landmarkPlacer.stop()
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
        self._message = message
        self._offerGuide = offerGuide
        self._failure = ""
        self._details = ""
        self._offerWheels = False
        self.ui.progressSection.collapsed = False

    def fail(self, error: Exception) -> None:
        if isinstance(error, Cancelled):
            self.say(_("Cancelled."))
            return
        self.say("", offerGuide=isinstance(error, AnatomyError))
        self._failure = str(error) if isinstance(error, JawSegError) else f"{type(error).__name__}: {error}"
        self._details = f"{application.version()}\n{public_details(error)}"
        self._offerWheels = isinstance(error, PackagesMissing)

    def refresh(self) -> None:
        ui = self.ui
        ui.progressSection.visible = self.busy or bool(self._message or self._failure)
        ui.runningBox.visible = self.busy
        for label, text in ((ui.messageLabel, self._message), (ui.failureLabel, self._failure)):
            label.text = text
            label.visible = bool(text)
        ui.copyDetailsButton.visible = bool(self._failure)
        ui.offerGuideButton.visible = self._offerGuide and ui.guideButton.enabled
        ui.offerWheelsButton.visible = self._offerWheels
        ui.wheelsButton.enabled = not self.busy
        if self._run is not None:
            ui.stageLabel.text = _(self._run.stage)
            ui.progressBar.maximum = 100 if self._run.fraction else 0  # A maximum of 0 shows a busy bar.
            ui.progressBar.value = round(100 * self._run.fraction)
            ui.timeLeftLabel.text = _timeLeft(self._run.seconds_left())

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
