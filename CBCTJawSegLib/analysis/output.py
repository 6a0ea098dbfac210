"""The folder that an analysis writes into."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import ExitStack, contextmanager
from os import PathLike
from pathlib import Path
from typing import Any

from .. import __version__
from ..core.errors import InputError
from ..core.formats.names import HTML_REPORT
from ..core.formats.notices import DISCLAIMER, SIMULATED
from ..core.formats.report import written_digests
from ..core.system.atomic import check_writable, explain_write_errors
from ..core.system.backups import keeping_edits, remove_keeping_edits

FORMAT_VERSION = 1
"""The version of the format of every JSON file that an analysis writes."""


class Output:
    """An output folder, which may hold other files too. It is checked at once, before any time is spent.

    ``names`` are all the files that the analysis can write. An edited file that has to make way is kept under
    a new name, which ``backups`` lists.
    """

    def __init__(self, folder: str | PathLike[str], names: Collection[str], overwrite: bool) -> None:
        self.folder = Path(folder)
        self._names = names
        self._overwrite = overwrite
        self.files: list[Path] = []
        self.backups: dict[str, str] = {}
        self._check()

    def _check(self) -> None:
        with explain_write_errors("The output folder"):
            if self.folder.exists() and not self.folder.is_dir():
                raise InputError("The output must be a folder, but a file of that name exists.")
            of_result = written_digests(self.folder)
            for name in self._names:
                if name in of_result:
                    raise InputError(
                        f"The output folder holds a result, with its own {name}. Choose another."
                    )
                if (self.folder / name).is_dir():
                    raise InputError(
                        f"The output folder holds a folder named {name}, where a file has to go."
                    )
                if (self.folder / name).exists() and not self._overwrite:
                    raise InputError(
                        f"The output folder already holds {name}. Choose another folder, or pass --overwrite."
                    )
            check_writable(self.folder)

    @contextmanager
    def writing(self) -> Iterator[Callable[[str], Path]]:
        """Yield a function that gives the path to write each file to. The files appear together at
        the end.
        """
        self._check()
        with ExitStack() as together:

            def path_for(name: str) -> Path:
                self.files.append(self.folder / name)
                return together.enter_context(keeping_edits(self.folder / name, self.backups))

            yield path_for
        self.files.sort()  # Several threads may have added them.
        # Each analysis names its report alike, so one that we did not write now may be another's.
        for outdated in {self.folder / name for name in self._names if name != HTML_REPORT} - set(self.files):
            remove_keeping_edits(outdated)


def write_record(kind: str, entries: dict[str, Any], path: Path, *, simulated: bool) -> None:
    """Write what an analysis found as JSON."""
    head = {
        "format": f"CBCTJawSeg {kind}",
        "format_version": FORMAT_VERSION,
        "version": __version__,
        "notice": f"{SIMULATED} {DISCLAIMER}" if simulated else DISCLAIMER,
    }
    path.write_text(json.dumps(head | entries, indent=2, allow_nan=False) + "\n", "utf-8")
