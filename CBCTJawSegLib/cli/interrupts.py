"""Makes Ctrl-C and SIGTERM end a command cleanly."""

import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager

interrupted = threading.Event()
"""Pass ``interrupted.is_set`` as ``cancel``, because numba's compiler can swallow a KeyboardInterrupt."""


@contextmanager
def clean_interrupts() -> Iterator[None]:
    """End the block with KeyboardInterrupt on a signal, even if a library turns that into another error."""

    def interrupt(*_: object) -> None:
        interrupted.set()
        raise KeyboardInterrupt

    may_handle = threading.current_thread() is threading.main_thread()
    numbers = (signal.SIGINT, signal.SIGTERM) if may_handle else ()
    before = {number: signal.signal(number, interrupt) for number in numbers}
    try:
        yield
    except Exception as error:
        if interrupted.is_set():
            raise KeyboardInterrupt from error
        raise
    finally:
        interrupted.clear()
        for number, handler in before.items():
            signal.signal(number, handler)
