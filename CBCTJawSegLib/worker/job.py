"""Slicer's side of one task in the worker: start it, watch it, take its result or end it."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import AnatomyError, Cancelled, DoubtfulAtlas, InputError, JawSegError
from ..core.progress import ProgressCallback
from ..core.system.process import Failure, JobProcess
from . import packages
from .failures import PackagesMissing, WorkerError

_LIBRARY_PARENT = Path(__file__).resolve().parents[2]
_EXPECTED = {
    kind.__name__: kind for kind in (AnatomyError, DoubtfulAtlas, InputError, PackagesMissing, Cancelled)
}
_GET_NO_NAMES = ("install", "demo", "find_landmarks", "segment")
"""Tasks that see no patient's path or header, unless given a library: what they print can be made public."""
_WRITE_ELSEWHERE = ("add_atlas", "batch", "save_measurements", "export_in_frame", "print_models", "compare")
_TIDYING_SECONDS = 2.0
"""For those to remove their unfinished files. Slicer stands still meanwhile."""
IDLE_SECONDS = 900.0
_MARGIN_SECONDS = 30.0
"""A worker that has had nothing to do for so long ends, and frees its memory."""
_LOG_LINES = 40
"""Enough for a traceback."""


class Resident:
    """A worker that stays between the runs on a scan, with that scan and its work in memory."""

    def __init__(self) -> None:
        self._process: JobProcess | None = None
        self._holds: object = None
        self._since = 0.0

    def take(self, holding: object) -> JobProcess | None:
        """The process, if it waits with that. One that is about to end of idleness is no longer asked."""
        if self._holds != holding or time.monotonic() - self._since > IDLE_SECONDS - _MARGIN_SECONDS:
            self.end()
        process = self._process
        self._process = None
        return process if process is not None and process.is_alive else None

    def keep(self, process: JobProcess, holding: object) -> None:
        self.end()
        self._process = process
        self._holds = holding
        self._since = time.monotonic()

    def end(self) -> None:
        if self._process is not None:
            self._process.close()
        self._process = None


class Held(NamedTuple):
    """``arguments`` are sent only to a worker that does not hold those of the same ``key``."""

    resident: Resident
    key: object
    arguments: Callable[[], dict[str, Any]]


class Job:
    """Runs the function ``task`` of :mod:`.tasks` in another process, on the worker's own packages."""

    def __init__(self, task: str, held: Held | None = None, /, **arguments: Any) -> None:
        installing = task == "install"
        private = None if installing else packages.worker_folder()
        self.task = task
        self._held = held
        self._ended = False
        self._anonymous = task in _GET_NO_NAMES and arguments.get("atlases") is None
        waiting = held.resident.take((held.key, self._anonymous)) if held else None
        self.process = waiting or JobProcess(
            first_on_path=[private, _LIBRARY_PARENT] if private else [_LIBRARY_PARENT],
            # The extension's own folder may be read-only, or part of a signed application.
            variables={"NUMBA_CACHE_DIR": str(private / "numba-cache")} if private else None,
            # An installation is moved into place by a rename, so it is made on the same disk.
            within=packages.make_home() if installing else None,
            logged=self._anonymous,
            idle_seconds=IDLE_SECONDS,
        )
        self.process.submit(_run_task, (task, arguments | (held.arguments() if held and not waiting else {})))

    def running(self) -> bool:
        return not self._ended and self.process.running()

    def result(self) -> Any:
        """What the task returned, once it has stopped running; or its error. Ends the job."""
        if self._ended or not self.process.is_open:
            raise Cancelled("Cancelled.")
        try:
            if isinstance(outcome := self.process.outcome(), Failure):
                raise self._error(outcome)
            if self._held is not None:
                self._held.resident.keep(self.process, (self._held.key, self._anonymous))
                self._ended = True
            return outcome
        finally:
            if not self._ended:
                self.process.close()

    def cancel(self) -> None:
        """End the worker and all that it started, and delete its files. One that stays is spared."""
        if self._ended:
            return
        if self.task in _WRITE_ELSEWHERE:
            self.process.ask_to_stop(_TIDYING_SECONDS)
        self.process.close()

    def _error(self, failure: Failure) -> JawSegError:
        error = next((_EXPECTED[kind] for kind in failure.kinds if kind in _EXPECTED), WorkerError)(
            failure.cause
        )
        details = [f"Task {self.task}", failure.where]
        if self._anonymous:
            details += [f"Stage: {self.process.stage}", failure.cause]
        text = "\n".join(details + self.process.log().splitlines()[-_LOG_LINES:])
        vars(error)["worker_details"] = text.replace(str(_LIBRARY_PARENT), ".").replace(str(Path.home()), "~")
        return error


def _run_task(job: tuple[str, dict[str, Any]], progress: ProgressCallback) -> Any:
    """Runs in the worker. A job is cancelled through ``progress``, which then raises."""
    from . import tasks

    task, arguments = job
    return getattr(tasks, task)(**arguments, progress=progress)
