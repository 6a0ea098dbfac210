"""A child process that runs one job after another. A crash then costs one job, and libraries load once.

This is the parent's side, and :mod:`.child` is the other. It also runs inside Slicer, so it uses no thread
and no psutil.

In Slicer, ``sys.executable`` is a launcher that starts the real child. The launcher garbles arguments outside
ASCII, and exits with code 1 after any crash. So the arguments are fixed, paths are passed in the environment,
and a job's outcome is read from files.
"""

import ctypes
import json
import math
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import traceback
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..errors import JawSegError
from ..progress import Progress, ProgressCallback
from . import messages
from .atomic import RETRY_SECONDS, explain_write_errors
from .environment import ONE_BLAS_THREAD
from .scratch import scratch_folder

POLL_SECONDS = 0.05
"""How often a waiting process looks for news. A user does not notice the delay, and it costs no CPU time."""

_START = (
    "import json, os, sys; path, variables, place = json.loads(os.environ.pop('CBCTJAWSEG_CHILD')); "
    "sys.path[:0] = path; os.environ.update(variables); "
    "os.environ.pop('ITK_AUTOLOAD_PATH', None); "  # Slicer's ITK plug-ins crash any other build of ITK.
    f"from {__package__}.child import serve; serve(*place)"
)
_MEMORY_ADVICE = "Close other programs, or crop the scan, and try again."

Work = Callable[[Any, ProgressCallback], Any]
"""A function of a job and a progress callback, at the top level of a module that the child can import."""


@dataclass(frozen=True)
class Failure:
    """Why a job gave no result, in one line. ``kinds`` name the error's class and its bases."""

    cause: str
    kinds: tuple[str, ...] = ()
    where: str = ""


def failure_from(error: BaseException) -> Failure:
    """Describes an error. An unexpected one gets only its type and place, as its text may hold a path."""
    frames = traceback.extract_tb(error.__traceback__)
    places = [f"{Path(frame.filename).name}:{frame.lineno} in {frame.name}" for frame in frames]
    kinds = tuple(kind.__name__ for kind in type(error).__mro__)
    if isinstance(error, JawSegError):
        cause = " ".join(str(error).split())
    elif isinstance(error, MemoryError):
        cause = f"There is not enough memory. {_MEMORY_ADVICE}"
    else:
        reason = f" ({error.strerror})" if isinstance(error, OSError) and error.strerror else ""
        cause = f"Unexpected {kinds[0]}{reason} at {places[-1] if places else 'an unknown place'}."
    return Failure(cause, kinds, "\n  ".join([kinds[0], *places]))


class JobProcess:
    """A child that starts with the first job, starts again after a crash, and ends with its parent.

    The child's temporary files are all in one scratch folder, which :meth:`close` deletes.

    Args:
        first_on_path: Where the child looks for modules first; by default, where this process does.
        variables: More environment variables.
        within: Where the scratch folder is made, if not in the system's temporary folder.
        logged: Keep what the child prints. Only for jobs that see no path, which may name a patient.
        idle_seconds: The child ends by itself after waiting this long for a job.
    """

    def __init__(
        self,
        *,
        first_on_path: Sequence[Path | str] | None = None,
        variables: Mapping[str, str] | None = None,
        within: Path | None = None,
        logged: bool = False,
        idle_seconds: float = math.inf,
    ) -> None:
        self._path = first_on_path
        self._variables = variables or {}
        self._within = within
        self._logged = logged
        self._idle_seconds = idle_seconds
        self._close: weakref.finalize | None = None
        self._jobs = 0
        self._loaded: list[sitk.Image] = []
        self.stage = "Starting"
        self.fraction = 0.0

    @property
    def is_open(self) -> bool:
        return self._close is not None and self._close.alive

    @property
    def is_alive(self) -> bool:
        return self.is_open and self._child.poll() is None

    def run(self, work: Work, job: Any, progress: Progress) -> Any:
        """Runs ``work(job, callback)``, and returns its value or a :class:`Failure`.

        Cancelling ends the child.
        """
        progress(0.0)
        try:
            self.submit(work, job)
            while self.running():
                progress(self.fraction)
                time.sleep(POLL_SECONDS)
            return self.outcome()
        except BaseException:
            self.close()
            raise

    def submit(self, work: Work, job: Any) -> None:
        """Hands over a job, and returns at once."""
        try:
            if not self.is_alive:
                self._start()
            self._jobs = self._jobs + 1
            self._loaded = []
            self.stage = "Starting"
            self.fraction = 0.0
            with explain_write_errors("The temporary folder"):
                (self._folder / "progress").write_bytes(b"")
                messages.send((work, job), self._folder / "tmp" / f"job-{self._jobs}")
        except BaseException:
            self.close()
            raise

    def running(self) -> bool:
        """Whether the job is still being worked on. Brings ``stage`` and ``fraction`` up to date."""
        if not self.is_open:
            return False
        running = self._child.poll() is None and not messages.arrived(self._answer)
        if lines := self._text("progress").split("\n")[:-1]:
            self.stage, self.fraction = json.loads(lines[-1])
        return running

    def sent_ahead(self) -> Any:
        """Takes the value that the job has sent ahead of its answer. Returns None if there is none."""
        folder = self._folder / messages.AHEAD
        return messages.receive(folder) if messages.arrived(folder) else None

    def load_images(self, seconds: float) -> bool:
        """Goes on loading the images of a finished job's value. Returns False if it ran out of time.

        A GUI calls it until it returns True, so that :meth:`outcome` does not block it for long.
        """
        shutil.rmtree(self._folder / messages.AHEAD, ignore_errors=True)  # It is out of date now.
        stop = time.monotonic() + seconds
        if messages.arrived(self._answer):
            for image in messages.images_in(self._answer, len(self._loaded)):
                self._loaded.append(image)
                if time.monotonic() > stop:
                    return False
        return True

    def outcome(self) -> Any:
        """Returns the job's value or a :class:`Failure`. Call it once :meth:`running` is false."""
        shutil.rmtree(self._folder / messages.AHEAD, ignore_errors=True)  # It must not stay on disk.
        if messages.arrived(self._answer):
            loaded, self._loaded = self._loaded, []
            return messages.receive(self._answer, loaded=loaded)
        if not (self._folder / "crash").exists():
            cause = "The calculation could not start: Python or one of its packages is missing or damaged."
        elif self._text("crash"):
            cause = "The calculation crashed inside a library."
        else:
            cause = f"The calculation crashed or was killed, perhaps for lack of memory. {_MEMORY_ADVICE}"
        return Failure(cause, where=f"Exit code {self._child.returncode}")

    def log(self) -> str:
        """Returns what a ``logged`` child has printed, followed by the traceback of any crash."""
        return self._text("log") + self._text("crash")

    def ask_to_stop(self, seconds: float) -> None:
        """Makes the job's next progress report raise Cancelled, and gives it this long to tidy up."""
        give_up = time.monotonic() + seconds
        with suppress(OSError):
            if self.is_open:
                (self._folder / "cancel").touch()
        while self.running() and time.monotonic() < give_up:
            time.sleep(POLL_SECONDS)

    def close(self) -> None:
        """Ends the child and all that it started, and deletes its files."""
        self._loaded = []
        if self._close is not None:
            self._close()

    @property
    def _answer(self) -> Path:
        return self._folder / "tmp" / f"answer-{self._jobs}"

    def _text(self, name: str) -> str:
        with suppress(FileNotFoundError):
            return (self._folder / name).read_text("utf-8", "replace")
        return ""

    def _start(self) -> None:
        self.close()
        undo = ExitStack()
        within = self._within or Path(tempfile.gettempdir())
        self._close = weakref.finalize(self, undo.close)
        self._jobs = 0
        self._folder = undo.enter_context(scratch_folder(within))
        with explain_write_errors("The temporary folder"):
            (self._folder / "tmp").mkdir()
        variables = dict.fromkeys(("TMPDIR", "TEMP", "TMP"), self._folder / "tmp") | dict(self._variables)
        given = [self._path or sys.path, variables, [self._folder, within, os.getpid(), self._idle_seconds]]
        environment = {"CBCTJAWSEG_CHILD": json.dumps(given, default=str), "PYTHONUNBUFFERED": "1"}
        if sys.getfilesystemencoding() == "utf-8":
            environment["PYTHONUTF8"] = "1"
        with open(self._folder / "log" if self._logged else os.devnull, "wb") as log:
            self._child = subprocess.Popen(
                [sys.executable, "-P", "-c", _START],
                env=os.environ | ONE_BLAS_THREAD | environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
                creationflags=getattr(subprocess, "CREATE_NO_WINDOW", 0),
            )
        undo.callback(_remove, self._folder / "tmp")
        undo.enter_context(_ending_tree(self._child))


@contextmanager
def _ending_tree(process: subprocess.Popen[bytes]) -> Iterator[None]:
    """Ends the process and all that it started when the block ends, even if the process has crashed."""
    if sys.platform == "win32":
        windows = ctypes.WinDLL("kernel32")
        job = windows.CreateJobObjectW(None, None)
        windows.AssignProcessToJobObject(job, vars(process)["_handle"])
        yield
        windows.TerminateJobObject(job, 1)
        windows.CloseHandle(job)
        process.kill()
    else:
        yield
        # macOS answers "not permitted" for a group whose members have all exited.
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(process.pid, signal.SIGKILL)
    process.wait()


def _remove(folder: Path) -> None:
    for seconds in RETRY_SECONDS:  # Windows keeps a killed process's files open for a moment.
        shutil.rmtree(folder, ignore_errors=True)
        if not folder.exists():
            return
        time.sleep(seconds)
