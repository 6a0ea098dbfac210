"""The one rule for a person's edits: a file that is not as we wrote it is kept under a backup name."""

import shutil
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path

from .atomic import atomic_file, explain_write_errors
from .digests import file_digest


def keep_if_edited(path: Path, ours: Collection[str], *, into: Path | None = None) -> str | None:
    """Copies a file, unless it has one of the digests ``ours``, beside itself or ``into`` another folder.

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
    """As :func:`atomic_file`, for a file that no report lists: a hidden one beside it holds its digest.

    The name of any backup is entered in ``backups``.
    """
    with atomic_file(path) as partial:
        yield partial
        new = file_digest(partial)
        earlier = _recorded(path)
        if (backup := keep_if_edited(path, [new, *earlier])) and backups is not None:
            backups[path.name] = backup
        # The present file's digest too, since a kill may come between the two writes.
        ours = [new, file_digest(path)] if path.exists() and not backup else [new]
        with atomic_file(_record(path)) as record:
            record.write_text("\n".join(ours), "ascii")


def remove_keeping_edits(path: Path) -> None:
    """Removes a file that :func:`keeping_edits` may have written."""
    with explain_write_errors("The output"):
        keep_if_edited(path, _recorded(path))
        path.unlink(missing_ok=True)
        _record(path).unlink(missing_ok=True)


def _record(path: Path) -> Path:
    return path.with_name(f".{path.name}.sha256")


def _recorded(path: Path) -> list[str]:
    return _record(path).read_text("ascii", "replace").split() if _record(path).exists() else []
