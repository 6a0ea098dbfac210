"""Keeps a second writer out of a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import JawSegError
from .atomic import explain_write_errors

LOCK = ".lock"


@contextmanager
def locked(folder: Path, what: str, *, wait_seconds: float) -> Iterator[None]:
    """Makes the folder if it is missing, and holds its lock. The lock is freed if the process is killed."""
    from filelock import FileLock, Timeout  # Slicer's own process imports this module, and has no filelock.

    with explain_write_errors(what):
        folder.mkdir(parents=True, exist_ok=True)
        lock = FileLock(folder / LOCK, timeout=wait_seconds)
        try:
            lock.acquire()
        except Timeout:
            raise JawSegError(f"{what} is locked: another run is writing to it. Try again later.") from None
    try:
        yield
    finally:
        lock.release()
