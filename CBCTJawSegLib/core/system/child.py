"""The child's side of :class:`.process.JobProcess`."""

import faulthandler
import json
import os
import shutil
import threading
import time
from contextlib import suppress
from importlib.util import find_spec
from itertools import count
from pathlib import Path
from typing import Any

from ..errors import Cancelled
from . import messages
from .memory import return_free_memory, tune_allocator
from .process import POLL_SECONDS, failure_from
from .scratch import sweep_scratch

_WATCHING_SECONDS = 0.5
"""The time between two checks that the parent is alive. On Windows each check lists all processes."""


class Reporter:
    """A job's progress callback, which can also send the parent a value ahead of the answer."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._shown: tuple[str, float] | None = None

    def __call__(self, stage: str, fraction: float) -> None:
        if (self._folder / "cancel").exists():
            raise Cancelled("Cancelled.")
        if self._shown != (now := (stage, round(float(fraction), 3))):
            self._shown = now
            with (self._folder / "progress").open("a", encoding="utf-8") as file:
                print(json.dumps(now), file=file)

    def send_ahead(self, value: Any) -> None:
        """A job may do this once."""
        messages.send(value, self._folder / messages.AHEAD)


def serve(scratch: str, within: str, parent_pid: int, idle_seconds: float) -> None:
    """Runs each job that arrives, and sends back its answer.

    The file "crash" is made first, so it shows that the child started. A fatal error is written into it.
    """
    folder = Path(scratch)
    tune_allocator()
    faulthandler.enable(os.open(folder / "crash", os.O_WRONLY | os.O_CREAT), all_threads=False)
    # The installer's child runs before psutil is installed, so it cannot watch its parent. It takes one job
    # and ends.
    watching = find_spec("psutil") is not None
    if watching:
        threading.Thread(
            target=_exit_with_parent, args=(parent_pid, folder, Path(within)), daemon=True
        ).start()
    for number in count(1) if watching else [1]:
        request, answer = (folder / "tmp" / f"{name}-{number}" for name in ("job", "answer"))
        give_up = time.monotonic() + idle_seconds
        while not messages.arrived(request):
            if time.monotonic() > give_up:
                return
            time.sleep(POLL_SECONDS)
        _answer(request, answer, Reporter(folder))
        return_free_memory()


def _answer(request: Path, answer: Path, progress: Reporter) -> None:
    try:
        work, job = messages.receive(request)
        messages.send(work(job, progress), answer)
    except Exception as error:
        with suppress(OSError, UnicodeError):
            print(f"{type(error).__name__}: {error}")
        messages.send(failure_from(error), answer)


def _exit_with_parent(parent_pid: int, folder: Path, within: Path) -> None:
    """Waits until the parent has died, and then ends the work and deletes the patient's data."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCHING_SECONDS)
    # A killed parent shows as dead before its last thread has ended, and holds the folder's lock until then.
    time.sleep(_WATCHING_SECONDS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    # Delete the data directly. On Windows, the sweep cannot remove a folder whose log is still open.
    shutil.rmtree(folder / "tmp", ignore_errors=True)
    sweep_scratch(within)
    os._exit(1)
