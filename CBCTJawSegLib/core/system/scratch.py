"""Private temporary folders, which may hold a scan. What a killed run leaves, the next run removes.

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
    """An empty folder that only this user can read, in ``parent`` or else the system's temporary folder.

    It goes when the block ends. To keep one beyond a block, enter it on a ``contextlib.ExitStack``.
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
            with suppress(OSError):  # It is in use, or another user's.
                # Without "files", its owner may be about to take the lock.
                if (folder / "files").exists() and not folder.is_symlink():
                    with _owning(folder):
                        pass
                    shutil.rmtree(folder, ignore_errors=True)  # One open file must not shield the rest.


@contextmanager
def _owning(folder: Path) -> Iterator[None]:
    """Raises OSError if the folder has an owner."""
    if sys.platform == "win32":
        (folder / _OWNER).unlink(missing_ok=True)  # Windows refuses to remove an open file.
        with (folder / _OWNER).open("xb"):
            yield
    else:
        import fcntl

        with (folder / _OWNER).open("ab") as owner:
            fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB)
            yield
