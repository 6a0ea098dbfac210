"""Keeps a second writer out of a folder."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from hashlib import sha256
from pathlib import Path

from ..errors import JawSegError
from .atomic import explain_write_errors

LOCK = ".lock"


@contextmanager
def locked(folder: Path, what: str, *, wait_seconds: float) -> Iterator[None]:
    """Makes the folder if it is missing, and holds its lock. The lock is freed if the process is killed."""
    with explain_write_errors(what):
        folder.mkdir(parents=True, exist_ok=True)
    with _holding(folder / LOCK, what, wait_seconds):
        yield


@contextmanager
def locked_on_this_computer(folder: Path, what: str) -> Iterator[None]:
    """Holds a lock for a folder that need not exist, and puts no file into it."""
    file = Path(tempfile.gettempdir(), f"cbctjawseg-{sha256(os.fsencode(folder)).hexdigest()[:16]}{LOCK}")
    with _holding(file, what, 0):
        try:
            yield
        finally:
            with suppress(OSError):  # Windows removes it only when the lock is released.
                file.unlink()


@contextmanager
def _holding(file: Path, what: str, wait_seconds: float) -> Iterator[None]:
    from filelock import FileLock, Timeout  # Slicer's own process imports this module, and has no filelock.

    lock = FileLock(file, timeout=wait_seconds)
    with explain_write_errors(what):
        try:
            lock.acquire()
        except Timeout:
            raise JawSegError(f"{what} is locked: another run is writing to it. Try again later.") from None
    try:
        yield
    finally:
        lock.release()
