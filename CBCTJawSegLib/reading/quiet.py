"""Silences the reading libraries, whose messages quote file paths and so may name the patient."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress

_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def quiet() -> Iterator[None]:
    """Drop warnings, pydicom's log and all that goes to the error stream, for the whole process.

    MetaIO, GDCM and the JPEG libraries print there directly, whatever ITK's warning switch says.
    """
    with _ONE_AT_A_TIME, warnings.catch_warnings(action="ignore"), ExitStack() as undo:
        log = logging.getLogger("pydicom")
        undo.callback(setattr, log, "disabled", log.disabled)
        log.disabled = True
        with suppress(OSError):  # A windowed program may have no error stream.
            saved = os.dup(2)
            undo.callback(os.close, saved)
            undo.callback(os.dup2, saved, 2)
            with open(os.devnull, "wb") as nowhere:
                os.dup2(nowhere.fileno(), 2)
        yield
