"""Slicer's side of one task in the worker: start it, watch it, take its result or end it."""

import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from typing import Any, NamedTuple

from ..core.errors import AnatomyError, Cancelled, DoubtfulAtlas, InputError, JawSegError
from ..core.progress import ProgressCallback
from ..core.system.process import Failure, JobProcess, failure_from
from . import packages, tasks
from .failures import PackagesMissing, WorkerError

_LIBRARY_PARENT = Path(__file__).resolve().parents[2]
_EXPECTED_ERRORS = {
    kind.__name__: kind for kind in (AnatomyError, DoubtfulAtlas, InputError, PackagesMissing, Cancelled)
}
_TIDYING_SECONDS = 2.0
"""How long a cancelled task may take to remove its unfinished files. Slicer is blocked meanwhile."""
_LOADING_SECONDS = 0.15
"""After loading an outcome's images for this long, the GUI is given a turn."""
IDLE_SECONDS = 900.0
"""A worker that has had nothing to do for this long ends, which frees its memory."""
_MARGIN_SECONDS = 30.0
"""A worker that is this close to ending gets no new job, since it might end before the job arrives."""
_LOG_LINES = 40
"""How many of the worker's last lines go into a failure's details. It is enough for a traceback."""


class ResidentWorker:
    """A worker that stays between the runs on a scan, with that scan and its work in memory."""

    def __init__(self) -> None:
        self._process: JobProcess | None = None
        self._key: object = None
        self._idle_since = 0.0

    def take(self, key: object) -> JobProcess | None:
        """Hand over the process if it is alive and holds the scan with this key. Otherwise end it."""
        if self._key != key or time.monotonic() - self._idle_since > IDLE_SECONDS - _MARGIN_SECONDS:
            self.end()
        process = self._process
        self._process = None
        return process if process is not None and process.is_alive else None

    def keep(self, process: JobProcess, key: object) -> None:
        self.end()
        self._process = process
        self._key = key
        self._idle_since = time.monotonic()

    def end(self) -> None:
        if self._process is not None:
            self._process.close()
        self._process = None


class HeldArguments(NamedTuple):
    """The large arguments of a job, which are sent only if the resident worker lacks those of this key."""

    resident: ResidentWorker
    key: object
    arguments: Callable[[], dict[str, Any]]


class Job:
    """Runs one task in another process, on the worker's own packages."""

    def __init__(self, task: tasks.Task, held: HeldArguments | None = None, /, **arguments: Any) -> None:
        installing = task == tasks.INSTALL
        private = None if installing else packages.worker_folder()
        self.task = task
        self._held = held
        self._handed_back = False
        self._has_ended = False
        self._outcome: Any = None
        self._anonymous = task.anonymous and arguments.get("atlases") is None
        waiting = held.resident.take((held.key, self._anonymous)) if held else None
        self.process = waiting or JobProcess(
            first_on_path=[private, _LIBRARY_PARENT] if private else [_LIBRARY_PARENT],
            variables=packages.variables_for(private) if private else None,
            # An installation is moved into place by a rename, so it is made on the same disk.
            within=packages.make_home() if installing else None,
            logged=self._anonymous,
            idle_seconds=IDLE_SECONDS,
        )
        if held and not waiting:
            arguments |= held.arguments()
        self.process.submit(_run_task, (task.function, arguments))

    def running(self) -> bool:
        """Whether to keep polling.

        Once the task has ended, each call loads a part of its outcome. Even the last of those returns True,
        so that loading and showing block the GUI separately.
        """
        if self._handed_back or not self.process.is_open or self._has_ended:
            return False
        if not self.process.running():
            try:
                if not self.process.load_images(_LOADING_SECONDS):
                    return True
                self._outcome = self.process.outcome()
            except Exception as error:
                self._outcome = failure_from(error)
            self._has_ended = True
        return True

    def result(self) -> Any:
        """Once :meth:`running` is false, return the value or raise the error. This ends the job."""
        if self._handed_back or not self.process.is_open:
            raise Cancelled("Cancelled.")
        assert self._has_ended
        try:
            if isinstance(outcome := self._outcome, Failure):
                raise self._error(outcome)
            if self._held is not None:
                self._held.resident.keep(self.process, (self._held.key, self._anonymous))
                self._handed_back = True
            return outcome
        finally:
            if not self._handed_back:
                self.process.close()

    def cancel(self) -> None:
        """End the worker and all that it started, and delete its files, unless it is already
        resident again.
        """
        if self._handed_back:
            return
        if self.task.writes_files:
            self.process.ask_to_stop(_TIDYING_SECONDS)
        self.process.close()

    def _error(self, failure: Failure) -> JawSegError:
        expected = (_EXPECTED_ERRORS[kind] for kind in failure.kinds if kind in _EXPECTED_ERRORS)
        error = next(expected, WorkerError)(failure.cause)
        details = [f"Task {self.task.function}", failure.where]
        if self._anonymous:
            details += [f"Stage: {self.process.stage}", failure.cause]
        text = "\n".join(details + self.process.log().splitlines()[-_LOG_LINES:])
        vars(error)["worker_details"] = text.replace(str(_LIBRARY_PARENT), ".").replace(str(Path.home()), "~")
        return error


def _run_task(job: tuple[str, dict[str, Any]], progress: ProgressCallback) -> Any:
    """Import a task's function and call it. This runs in the worker."""
    function, arguments = job
    module, name = function.split(":")
    return getattr(import_module(f"..{module}", __package__), name)(**arguments, progress=progress)
