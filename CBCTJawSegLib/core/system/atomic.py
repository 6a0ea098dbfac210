"""Files and folders that appear whole or not at all.

Work in progress lies beside its target under a hidden name, so nothing is written to the system's temporary
folder. What a killed process leaves there is removed by the next write to the same target.
"""

import errno
import glob
import os
import secrets
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path

from ..errors import JawSegError

PARTIAL = ".partial-"
RETRY_SECONDS = (0.02, 0.05, 0.1, 0.2, 0.4, 0.8, 1.6)
"""The waits before a rename is tried again. Windows refuses one while a virus scanner reads the new files."""


def rename(source: Path, target: Path) -> Path:
    """Moves a file or folder to ``target``, replacing any file there, and returns ``target``."""
    for seconds in RETRY_SECONDS:
        with suppress(PermissionError):
            return source.replace(target)
        time.sleep(seconds)
    return source.replace(target)


@contextmanager
def atomic_file(path: str | PathLike[str]) -> Iterator[Path]:
    """Yields a path to write to, with the same ending as ``path``. On success that file replaces ``path``."""
    target = Path(path)
    with _partial(target) as partial:
        yield partial
        _flush(partial)
        rename(partial, target)


@contextmanager
def atomic_folder(path: str | PathLike[str]) -> Iterator[Path]:
    """Yields an empty folder to fill. On success it becomes ``path``, which must be new or empty."""
    target = Path(path)
    with _partial(target) as partial:
        partial.mkdir()
        yield partial
        flush_files(partial)
        if target.is_dir():
            target.rmdir()
        rename(partial, target)


@contextmanager
def explain_write_errors(what: str) -> Iterator[None]:
    """Turns an OSError, such as a full disk, into a JawSegError whose one line holds no path."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or os.strerror(errno.EIO)
        raise JawSegError(f"{what} cannot be written: {cause}.") from error


def check_writable(folder: Path) -> None:
    """Raises OSError unless files can be made in ``folder`` or, if it is missing, in its nearest parent."""
    nearest = next(path for path in (folder, *folder.absolute().parents) if path.exists())
    probe = nearest / f"{PARTIAL}{secrets.token_hex(4)}"
    probe.touch()
    probe.unlink()


def flush_files(folder: Path) -> None:
    """Waits until the folder's files are on the disk, so that a power cut after a rename finds them whole."""
    for file in folder.rglob("*"):
        if file.is_file():
            _flush(file)


@contextmanager
def _partial(target: Path) -> Iterator[Path]:
    with explain_write_errors("The output"):
        target.parent.mkdir(parents=True, exist_ok=True)
        for stale in target.parent.glob(f"{PARTIAL}{'?' * 8}-{glob.escape(target.name)}"):
            _remove(stale)
        partial = target.with_name(f"{PARTIAL}{secrets.token_hex(4)}-{target.name}")
        try:
            yield partial
        finally:
            _remove(partial)


def _remove(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


def _flush(file: Path) -> None:
    with file.open("rb+") as stream:
        os.fsync(stream.fileno())
