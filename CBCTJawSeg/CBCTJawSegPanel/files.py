"""Asks where files should be written, and says which were."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from . import application

_MOST_NAMES = 5


def chooseOutput(title: str, names: Iterable[str]) -> dict[str, Any] | None:
    """Ask for a folder, and go on as :func:`confirmOutput` does."""
    folder = application.chooseFolder(title)
    return None if folder is None else confirmOutput(folder, names)


def confirmOutput(folder: Path, names: Iterable[str]) -> dict[str, Any] | None:
    """Ask whether to replace any of the named files that the folder holds.

    Returns the options ``folder`` and ``overwrite``, or None if the user declines.
    """
    taken = [name for name in names if (folder / name).exists()]
    question = _("Replace these files? {names}. Any that was changed is kept as a backup.")
    if taken and not application.confirm(question.format(names=_listed(taken))):
        return None
    return {"folder": folder, "overwrite": bool(taken)}


def writtenText(files: list[Path], lines: Iterable[str] = ()) -> str:
    written = _("Written: {names}.\nThey are in {folder}.")
    return "\n".join([written.format(names=_listed([p.name for p in files]), folder=files[0].parent), *lines])


def _listed(names: list[str]) -> str:
    if len(names) <= _MOST_NAMES:
        return ", ".join(names)
    first = names[: _MOST_NAMES - 1]
    return _("{names} and {count} more").format(names=", ".join(first), count=len(names) - len(first))
