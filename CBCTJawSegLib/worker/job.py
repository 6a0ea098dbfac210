"""Slicer's side of one task in the worker: start it, watch it, take its result or end it."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import weakref
from pathlib import Path
from typing import Any

from ..errors import AnatomyError, Cancelled, InputError, JawSegError
from . import exchange, packages
from .failures import PackagesMissing, WorkerError
from .processes import end_tree, start_tree

_EXPECTED = {kind.__name__: kind for kind in (AnatomyError, InputError, PackagesMissing, Cancelled)}
_GET_NO_NAMES = ("install", "demo", "find_landmarks", "segment")
"""Tasks that see no patient's path or header, unless given a library: what they print can be made public."""
_WRITE_ELSEWHERE = ("add_atlas", "batch")
_TIDYING_SECONDS = 2.0


class Job:
    """Runs the function ``task`` of :mod:`.tasks` in a new process. Nothing here blocks for long.

    All that the worker puts on disk for itself is in one folder, which goes when the job ends.
    """

    def __init__(self, task: str, /, **arguments: Any) -> None:
        installing = task == "install"
        private = None if installing else packages.worker_folder()
        self.task = task
        self.stage = "Starting"
        self.fraction = 0.0
        self._anonymous = task in _GET_NO_NAMES and arguments.get("atlases") is None
        # An installation is moved into place by a rename, so it is made on the same disk.
        parent = packages.make_home() if installing else None
        self._folder = Path(tempfile.mkdtemp(prefix="cbctjawseg-job-", dir=parent))
        try:
            exchange.send(arguments, self._folder / "arguments")
            (self._folder / "tmp").mkdir()
            (self._folder / "progress").touch()
            script = Path(__file__).with_name("start.py")
            command = [sys.executable, script, task, self._folder, os.getpid(), private or ""]
            environment = _environment(self._folder / "tmp", private)
            self._process = start_tree([str(part) for part in command], environment, self._folder / "log")
        except BaseException:
            shutil.rmtree(self._folder, ignore_errors=True)
            raise
        self._close = weakref.finalize(self, _close, self._process, self._folder)

    def running(self) -> bool:
        """Whether the worker is still at it. Brings ``stage`` and ``fraction`` up to date."""
        if not self._close.alive:
            return False
        running = self._process.poll() is None
        with contextlib.suppress(FileNotFoundError):
            if lines := (self._folder / "progress").read_bytes().split(b"\n")[:-1]:
                self.stage, self.fraction = json.loads(lines[-1])
        return running

    def result(self) -> Any:
        """What the task returned, once it has stopped running; or its error. Ends the job."""
        if not self._close.alive:
            raise Cancelled("Cancelled.")
        try:
            if (self._folder / "result").exists():
                return exchange.receive(self._folder / "result")
            raise self._error()
        finally:
            self._close()

    def cancel(self) -> None:
        """End the worker and all that it started, and delete its files."""
        if self._close.alive and self.task in _WRITE_ELSEWHERE:
            with contextlib.suppress(subprocess.TimeoutExpired, OSError):
                (self._folder / "cancel").touch()
                self._process.wait(_TIDYING_SECONDS)
        self._close()

    def _error(self) -> JawSegError:
        details = [f"Task {self.task}, exit code {self._process.returncode}"]
        if (self._folder / "error").exists():
            kind, message, where = exchange.receive(self._folder / "error")
            error = _EXPECTED.get(kind, WorkerError)(message)
            details.append(where)
        else:
            error = WorkerError(
                f"The calculation stopped unexpectedly (exit code {self._process.returncode}). The usual "
                "cause is too little memory: close other programs, or crop the scan, and try again."
            )
        if self._anonymous:
            details += [f"Stage: {self.stage}", str(error)]
            with contextlib.suppress(FileNotFoundError):
                details += (self._folder / "log").read_text("utf-8", "replace").splitlines()[-40:]
        text = "\n".join(details).replace(str(Path(__file__).parents[2]), ".").replace(str(Path.home()), "~")
        vars(error)["worker_details"] = text
        return error


def _environment(temporary: Path, private: Path | None) -> dict[str, str]:
    environment = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(temporary))
    environment |= {"PYTHONUTF8": "1", "PYTHONIOENCODING": "utf-8", "PYTHONUNBUFFERED": "1"}
    if private:
        # The extension's own folder may be read-only, or part of a signed application.
        environment["NUMBA_CACHE_DIR"] = str(private / "numba-cache")
    return environment


def _close(process: subprocess.Popen[bytes], folder: Path) -> None:
    end_tree(process)
    for _ in range(20):  # Windows keeps a killed process's files open for a moment.
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(0.1)
