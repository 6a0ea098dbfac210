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

from ..errors import Cancelled
from ..progress import ProgressCallback
from . import messages
from .memory import share_one_heap
from .process import POLL_SECONDS, failure_from
from .scratch import sweep_scratch

_WATCHING_SECONDS = 0.5
"""Between two looks at the parent. On Windows, each one lists all processes."""


def serve(scratch: str, within: str, parent_pid: int, idle_seconds: float) -> None:
    """Answers each job that arrives. The file "crash" shows that the child started, and notes a fault."""
    folder = Path(scratch)
    share_one_heap()
    faulthandler.enable(os.open(folder / "crash", os.O_WRONLY | os.O_CREAT), all_threads=False)
    # Slicer's installer runs before there is a psutil. It takes one job, so it ends by itself.
    watching = find_spec("psutil") is not None
    if watching:
        threading.Thread(target=_end_with, args=(parent_pid, folder, Path(within)), daemon=True).start()
    for number in count(1) if watching else [1]:
        request, answer = (folder / "tmp" / f"{name}-{number}" for name in ("job", "answer"))
        give_up = time.monotonic() + idle_seconds
        while not messages.arrived(request):
            if time.monotonic() > give_up:
                return
            time.sleep(POLL_SECONDS)
        _answer(request, answer, _reporter(folder))


def _answer(request: Path, answer: Path, progress: ProgressCallback) -> None:
    try:
        work, job = messages.receive(request)
        messages.send(work(job, progress), answer)
    except Exception as error:
        with suppress(OSError, UnicodeError):
            print(f"{type(error).__name__}: {error}")
        messages.send(failure_from(error), answer)


def _reporter(folder: Path) -> ProgressCallback:
    shown = None

    def progress(stage: str, fraction: float) -> None:
        nonlocal shown
        if (folder / "cancel").exists():
            raise Cancelled("Cancelled.")
        if shown != (now := (stage, round(float(fraction), 3))):
            shown = now
            with (folder / "progress").open("a", encoding="utf-8") as file:
                print(json.dumps(now), file=file)

    return progress


def _end_with(parent_pid: int, folder: Path, within: Path) -> None:
    """If the parent is killed, nobody else is left to end the work and to delete the patient's data."""
    import psutil

    with suppress(psutil.NoSuchProcess):
        parent = psutil.Process(parent_pid)
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(_WATCHING_SECONDS)
    for child in psutil.Process().children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            child.kill()
    # The data first: Windows does not let the sweep remove a folder in which we hold the log open.
    shutil.rmtree(folder / "tmp", ignore_errors=True)
    sweep_scratch(within)
    os._exit(1)
