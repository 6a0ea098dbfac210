"""Replaces one result by another, inside a folder that may also hold the user's own files.

The folder itself stays, since it may be a mount point or someone's working directory. The new files are
written in a hidden folder inside it, and then only renamed. ``report.json`` leaves first and arrives last, so
a folder that has one holds one whole result. :func:`recover` finishes or undoes an exchange that was killed.
"""

import secrets
import shutil
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from ..system.atomic import PARTIAL, explain_write_errors, flush_files, rename
from .names import REPORT

_WORK = f"{PARTIAL}exchange-"
_WRITING = "writing"
_OLD = "old"
_NEW = "new"


@contextmanager
def exchange(folder: Path, leaving: Callable[[Path], Iterable[str]]) -> Iterator[Path]:
    """Yields an empty folder to fill. Its files move into ``folder`` when the block succeeds.

    ``leaving`` is called with the filled folder at the last moment, and names the files that are to go.
    """
    with explain_write_errors("The output"):
        for stale in folder.glob(f"{_WORK}*"):
            _finish_or_undo(stale)
        work = folder / f"{_WORK}{secrets.token_hex(4)}"
        try:
            (work / _WRITING).mkdir(parents=True)
            yield work / _WRITING
            names = sorted(leaving(work / _WRITING), key=lambda name: name != REPORT)
            flush_files(work / _WRITING)
            (work / _OLD).mkdir()
            for name in names:
                rename(folder / name, work / _OLD / name)
            rename(work / _WRITING, work / _NEW)
        finally:
            _finish_or_undo(work)


def recover(folder: Path) -> None:
    """Finish or undo an exchange whose process was killed between two renames."""
    with explain_write_errors("The result folder"):
        for work in folder.glob(f"{_WORK}*"):
            if (work / _OLD).is_dir():
                _finish_or_undo(work)


def _finish_or_undo(work: Path) -> None:
    """Moves the new files in if all the old ones are out. Otherwise it moves the old ones back."""
    source = work / _NEW if (work / _NEW).is_dir() else work / _OLD
    for file in sorted(source.glob("*"), key=lambda file: file.name == REPORT):
        if not (work.parent / file.name).exists():
            rename(file, work.parent / file.name)
    # Remove the old files first. If only they were left after a kill, the next run would put them back.
    if (work / _OLD).is_dir():
        shutil.rmtree(work / _OLD)
    shutil.rmtree(work, ignore_errors=True)
