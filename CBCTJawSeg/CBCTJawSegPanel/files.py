"""Asks where files should be written, and says which were."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from slicer.i18n import tr as _

from . import application


def chooseOutput(title: str, names: Iterable[str]) -> dict[str, Any] | None:
    """Ask for a folder, and whether to replace any of the named files that it holds.

    Returns the options ``folder`` and ``overwrite``, or None if the user cancels or declines.
    """
    folder = application.chooseFolder(title)
    if folder is None:
        return None
    taken = [name for name in names if (folder / name).exists()]
    question = _("Replace these files? {names}. Any that was changed is kept as a backup.")
    if taken and not application.confirm(question.format(names=", ".join(taken))):
        return None
    return {"folder": folder, "overwrite": bool(taken)}


def writtenText(files: list[Path], lines: Iterable[str] = ()) -> str:
    return "\n".join([_("Written: {names}.").format(names=", ".join(path.name for path in files)), *lines])
