"""Keeps a second writer out of a folder."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..errors import JawSegError
from .atomic import explain_write_errors

LOCK = ".lock"


@contextmanager
def locked(folder: Path, what: str, *, wait_seconds: float) -> Iterator[None]:
    """Makes the folder if need be, and holds its lock. The system frees the lock of a killed process."""
    from filelock import FileLock, Timeout  # Slicer's own process reads libraries, and has no filelock.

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
