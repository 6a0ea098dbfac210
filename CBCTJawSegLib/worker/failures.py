"""What goes wrong in the worker, and a description of it that is safe to post in public."""

import platform
import traceback
from pathlib import Path

from .. import __version__
from ..errors import JawSegError


class WorkerError(JawSegError):
    """The worker died, or met something unforeseen."""


class PackagesMissing(JawSegError):
    """The worker's packages are not installed, or their installation failed."""


def describe(error: BaseException) -> str:
    """The error's type and where it arose. Its message is left out: it may quote a file's name."""
    frames = [
        f"  {Path(frame.filename).name}:{frame.lineno} in {frame.name}"
        for frame in traceback.extract_tb(error.__traceback__)
    ]
    return "\n".join([type(error).__name__, *frames])


def public_details(error: BaseException) -> str:
    """Versions, and what the worker noted on the error or else where it arose. No patient data."""
    versions = f"CBCTJawSeg {__version__}, Python {platform.python_version()}, {platform.platform()}"
    return f"{versions}\n{getattr(error, 'worker_details', None) or describe(error)}"
