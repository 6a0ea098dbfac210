"""What goes wrong in the worker, and a description of it that is safe to post in public."""

import platform

from .. import __version__
from ..core.errors import JawSegError
from ..core.system.process import failure_from


class WorkerError(JawSegError):
    """The worker died, or met something unforeseen."""


class PackagesMissing(JawSegError):
    """The worker's packages are not installed, or their installation failed."""


def public_details(error: BaseException) -> str:
    """Return the versions and the worker's details of an error, or else where it arose. No patient data."""
    versions = f"CBCTJawSeg {__version__}, Python {platform.python_version()}, {platform.platform()}"
    return f"{versions}\n{getattr(error, 'worker_details', None) or failure_from(error).where}"
