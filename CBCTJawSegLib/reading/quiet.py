"""Silences the reading libraries, whose messages quote file paths and so may name the patient."""

import logging
import os
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from logging.handlers import BufferingHandler

MOST_WARNINGS = 1000
_ONE_AT_A_TIME = threading.RLock()


@contextmanager
def collected_warnings() -> Iterator[list[str]]:
    """Keep the library's warnings from the error stream. The list holds them once the block has ended."""
    messages: list[str] = []
    handler = BufferingHandler(MOST_WARNINGS)
    log = logging.getLogger(__name__.partition(".")[0])
    log.addHandler(handler)
    try:
        yield messages
    finally:
        log.removeHandler(handler)
        messages.extend(record.getMessage() for record in handler.buffer)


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
