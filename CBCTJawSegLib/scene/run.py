"""A job in the worker, and what to do in the scene when it has ended."""

import time
from collections.abc import Callable
from typing import Any

from ..core.errors import Cancelled
from ..core.progress import CancelCheck, ProgressCallback
from ..core.system.process import POLL_SECONDS
from ..worker.job import Job
from .preview import Preview
from .volumes import Node

_MIN_PROGRESS = 0.05
"""The time left is estimated only once this share of the run is done."""


class Run:
    """A running job, which the panel polls and scripts wait for.

    ``finish`` takes the job's value, puts it in the scene, and returns the outcome. Closing ``scene`` or
    deleting ``volume`` cancels the job. A ``preview`` shows what the job sends ahead, until the job ends.
    """

    def __init__(
        self,
        job: Job,
        finish: Callable[[Any], Any] = lambda value: value,
        *,
        scene: Node | None = None,
        volume: Node | None = None,
        preview: Preview | None = None,
    ) -> None:
        self._preview = preview
        self._job = job
        self._finish = finish
        self._volume = volume
        self._scene: Node = volume.GetScene() if volume else scene
        self._observer = self._scene and self._scene.AddObserver(
            self._scene.StartCloseEvent, lambda *_: job.cancel()
        )
        self._first_report: tuple[float, float] | None = None

    @property
    def stage(self) -> str:
        return self._job.process.stage

    @property
    def fraction(self) -> float:
        return self._job.process.fraction

    def seconds_left(self) -> float | None:
        """Estimate the time left from the pace since the first report, or return None if it is too early."""
        if self._first_report is None or self.fraction - self._first_report[1] < _MIN_PROGRESS:
            return None
        since, start = self._first_report
        return (time.monotonic() - since) * (1 - self.fraction) / (self.fraction - start)

    def running(self) -> bool:
        if self._volume is not None and not self._scene.IsNodePresent(self._volume):
            self.cancel()
        running = self._job.running()
        if self._first_report is None and self.fraction:
            self._first_report = time.monotonic(), self.fraction
        if running and self._preview and (labels := self._job.process.sent_ahead()) is not None:
            self._preview.show(labels)
        return running

    def result(self) -> Any:
        """Once the job has stopped, put its outcome in the scene and return it, or raise its error."""
        self._tidy_up()
        return self._finish(self._job.result())

    def cancel(self) -> None:
        self._tidy_up()
        self._job.cancel()

    def wait(self, progress: ProgressCallback | None = None, cancel: CancelCheck | None = None) -> Any:
        try:
            while self.running():
                if cancel is not None and cancel():
                    raise Cancelled("Cancelled.")
                if progress is not None:
                    progress(self.stage, self.fraction)
                time.sleep(POLL_SECONDS)
            outcome = self.result()
        finally:
            self.cancel()
        if progress is not None:
            progress(self.stage, 1.0)
        return outcome

    def _tidy_up(self) -> None:
        if self._preview:
            self._preview.remove()
        if self._observer:
            self._scene.RemoveObserver(self._observer)
            self._observer = None
