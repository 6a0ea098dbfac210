"""Private temporary folders, which may hold a scan. If a run is killed, the next run removes its folders.

A folder's owner holds a lock that the system frees when the process ends, however it ends. Only the standard
library is used, as Slicer's own process makes such folders too.
"""

import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from .atomic import explain_write_errors

PREFIX = "cbctjawseg-scratch-"
_OWNER = ".owner"


@contextmanager
def scratch_folder(parent: Path | None = None) -> Iterator[Path]:
    """Yields an empty folder that only this user can read, in ``parent`` or the system's temporary folder.

    It is deleted when the block ends. To keep one for longer, enter it on a ``contextlib.ExitStack``.
    """
    sweep_scratch(parent)
    with ExitStack() as undo:
        with explain_write_errors("The temporary folder"):
            folder = Path(tempfile.mkdtemp(prefix=PREFIX, dir=parent))
            undo.callback(shutil.rmtree, folder, ignore_errors=True)
            undo.enter_context(_owning(folder))
            (folder / "files").mkdir()
        yield folder / "files"


def sweep_scratch(parent: Path | None = None) -> None:
    """Removes the scratch folders whose owners have ended."""
    with suppress(OSError):
        for folder in list(Path(parent or tempfile.gettempdir()).glob(f"{PREFIX}*")):
            with suppress(OSError):  # The folder is in use, or belongs to another user.
                # A folder without "files" is just being made, and its owner may not have the lock yet.
                if (folder / "files").exists() and not folder.is_symlink():
                    with _owning(folder):
                        pass
                    # If one file is still open, the others are removed all the same.
                    shutil.rmtree(folder, ignore_errors=True)


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Holds the folder's lock. Raises OSError if another process has it."""
    if sys.platform == "win32":
        (folder / _OWNER).unlink(missing_ok=True)  # Windows refuses to remove an open file.
        with (folder / _OWNER).open("xb"):
            yield
    else:
        import fcntl

        with (folder / _OWNER).open("ab") as owner:
            fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
