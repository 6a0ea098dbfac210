"""The worker's side of a job: run one task, and report its progress and how it ended."""

import contextlib
import faulthandler
import json
import os
import shutil
import sys
import threading
import time
from pathlib import Path
from typing import Any

from ..errors import JawSegError
from . import exchange, tasks
from .failures import describe


def serve(task: str, folder: Path, parent_pid: int) -> int:
    faulthandler.enable()
    shown = ("", -1.0)

    def progress(stage: str, fraction: float) -> None:
        nonlocal shown
        if shown != (now := (stage, round(float(fraction), 3))):
            shown = now
            with (folder / "progress").open("a", encoding="utf-8") as file:
                print(json.dumps(now), file=file)

    try:
        if task != "install":  # which runs before there is a psutil
            _settle_in(folder, parent_pid)
        arguments = exchange.receive(folder / "arguments")
        value = getattr(tasks, task)(**arguments, progress=progress, cancel=(folder / "cancel").exists)
        exchange.send(value, folder / "result")
    except Exception as error:
        exchange.send((type(error).__name__, _cause(error), describe(error)), folder / "error")
        return 1
    return 0


def _cause(error: Exception) -> str:
    if isinstance(error, JawSegError):
        return str(error)
    if isinstance(error, MemoryError):
        return "There is not enough memory. Close other programs, or crop the scan, and try again."
    return " ".join(f"The calculation failed with {type(error).__name__}: {error}".split())


def _settle_in(folder: Path, parent_pid: int) -> None:
    import psutil

    if Path(sys.executable).stem == "PythonSlicer":
        # The launcher would put Slicer's packages ahead of ours in the processes that we start.
        sys.executable = psutil.Process().exe()
    threading.Thread(target=_end_with, args=(psutil.Process(parent_pid), folder), daemon=True).start()


def _end_with(parent: Any, folder: Path) -> None:
    """If Slicer crashes, nobody else is left to end the worker and to delete the patient's data."""
    import psutil

    with contextlib.suppress(psutil.NoSuchProcess):
        while parent.is_running() and parent.status() != psutil.STATUS_ZOMBIE:
            time.sleep(0.5)
    for child in psutil.Process().children(recursive=True):
        with contextlib.suppress(psutil.NoSuchProcess):
            child.kill()
    shutil.rmtree(folder, ignore_errors=True)
    os._exit(1)
