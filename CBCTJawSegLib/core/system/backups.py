"""Protects the user's edits: a file that has changed since we wrote it is kept under a backup name."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .atomic import atomic_file, explain_write_errors
from .digests import file_digest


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

    It is for files that no report lists. A hidden file beside each one holds the digest that it was written
    with.

    The name of any backup is entered in ``backups``.
    """
    with atomic_file(path) as partial:
        yield partial
        new = file_digest(partial)
        earlier = _recorded_digests(path)
        if (backup := keep_if_edited(path, [new, *earlier])) and backups is not None:
            backups[path.name] = backup
        # Record the present file's digest too, in case the process is killed before that file is replaced.
        ours = [new, file_digest(path)] if path.exists() and not backup else [new]
        with atomic_file(_digest_file(path)) as record:
            record.write_text("\n".join(ours), "ascii")


def remove_keeping_edits(path: Path) -> None:
    """Removes a file that :func:`keeping_edits` may have written, after making a backup if it was edited."""
    with explain_write_errors("The output"):
        keep_if_edited(path, _recorded_digests(path))
        path.unlink(missing_ok=True)
        _digest_file(path).unlink(missing_ok=True)


def _digest_file(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _recorded_digests(path: Path) -> list[str]:
    return _digest_file(path).read_text("ascii", "replace").split() if _digest_file(path).exists() else []
