"""Protects the user's edits: a file that has changed since we wrote it is kept under a backup name."""

import os
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from .atomic import atomic_file, explain_write_errors
from .digests import file_digest

_SECOND_NS = 1_000_000_000


def keep_if_edited(path: Path, ours: Collection[str], *, into: Path | None = None) -> str | None:
    """Makes a backup of a file unless its digest is among ``ours``.

    The backup goes beside the file, or into the folder ``into``.

    Returns the copy's name, such as "landmarks.backup-1.mrk.json".
    """
    if not path.exists() or file_digest(path) in ours:
        return None
    stem, dot, ending = path.name.partition(".")
    names = (f"{stem}.backup-{number}{dot}{ending}" for number in count(1))
    name = next(name for name in names if not path.with_name(name).exists())
    with atomic_file((into or path.parent) / name) as partial:
        shutil.copy2(path, partial)
    return name


@contextmanager
def keeping_edits(path: Path, backups: dict[str, str] | None = None) -> Iterator[Path]:
    """Works like :func:`atomic_file`, but first makes a backup of the earlier file if it was edited.

    It is for files that no report lists. So that no second file is needed, the fraction of a second in the
    file's modification time is set to a checksum of its content. A file that has lost that stamp, as on a
    drive that stores only whole seconds, counts as edited.

    The name of any backup is entered in ``backups``.
    """
    with atomic_file(path) as partial:
        yield partial
        digest = file_digest(partial)
        stamped_ns = (int(time.time()) - 1) * _SECOND_NS + _stamp_ns(digest)
        with suppress(PermissionError):  # Some network drives do not let a file's time be set.
            os.utime(partial, ns=(stamped_ns, stamped_ns))
        if not _is_as_written(path) and (backup := keep_if_edited(path, [digest])) and backups is not None:
            backups[path.name] = backup
    _old_digest_file(path).unlink(missing_ok=True)


def remove_keeping_edits(path: Path) -> None:
    """Removes a file that :func:`keeping_edits` may have written, after making a backup if it was edited."""
    with explain_write_errors("The output"):
        if not _is_as_written(path):
            keep_if_edited(path, ())
        path.unlink(missing_ok=True)
        _old_digest_file(path).unlink(missing_ok=True)


def _is_as_written(path: Path) -> bool:
    if not path.exists():
        return False
    digest = file_digest(path)
    if _old_digest_file(path).exists() and digest.encode() in _old_digest_file(path).read_bytes().split():
        return True
    return path.stat().st_mtime_ns % _SECOND_NS == _stamp_ns(digest)


def _old_digest_file(path: Path) -> Path:
    """Releases 0.1.0 and 0.2.0 kept a file's digests in this hidden file."""
    return path.with_name(f".{path.name}.sha256")


def _stamp_ns(digest: str) -> int:
    """A checksum from 100 ns to just under a second, in the steps of 100 ns that Windows stores."""
    return 100 * (1 + int(digest, 16) % (_SECOND_NS // 100 - 1))
