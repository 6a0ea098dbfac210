"""The output folder of a long run that can be resumed."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..core.errors import InputError
from ..core.system.atomic import atomic_file, explain_write_errors
from ..core.system.digests import digest
from ..core.system.locks import locked


@contextmanager
def claimed_output(folder: Path, marker: str, settings: Any, results: str, overwrite: bool) -> Iterator[str]:
    """Locks the folder, and yields the digest of ``settings``, which it records in the file ``marker``.

    Without ``overwrite``, it refuses at once if files that match ``results`` were made with other settings.
    """
    if folder.is_file():
        raise InputError("The output must be a folder, but a file of that name exists.")
    settings_digest = digest(settings)
    note = json.dumps({"format_version": 1, "settings": settings_digest}).encode()
    with locked(folder, "The output folder", wait_seconds=1):
        with explain_write_errors("The output folder"):
            same = (folder / marker).is_file() and (folder / marker).read_bytes() == note
        if not (same or overwrite) and any(folder.glob(results)):
            raise InputError(
                "The output folder holds results of other settings, other atlases or another release. "
                "Choose another folder, or pass --overwrite."
            )
        with atomic_file(folder / marker) as partial:
            partial.write_bytes(note)
        yield settings_digest
