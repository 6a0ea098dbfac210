"""Shares work among cores. It is always split in the same way, so results do not depend on their number."""

from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, nullcontext
from contextvars import ContextVar
from functools import cache
from threading import Lock, Semaphore
from typing import Any, TypeVar

import numba
from numba.extending import register_jitable
from threadpoolctl import threadpool_limits

from ..errors import InputError
from ..progress import SILENT, Progress

Item = TypeVar("Item")
Answer = TypeVar("Answer")

_COMPILED = {"fastmath": True, "error_model": "numpy", "no_cfunc_wrapper": True}
kernel = numba.njit(**_COMPILED, cache=True, nogil=True)
"""A decorator that compiles a loop with numba, such that several threads can run it at once."""
subroutine = register_jitable(**_COMPILED)
"""For a function that kernels call. It is compiled only as part of them, which takes less time."""
inlined = register_jitable(**_COMPILED, forceinline=True)
"""Like ``subroutine``, for a small function that a loop calls for every voxel."""

_count: ContextVar[int] = ContextVar("threads", default=numba.config.NUMBA_DEFAULT_NUM_THREADS)
_cores: ContextVar[Semaphore | None] = ContextVar("cores", default=None)
"""The semaphore through which nested thread pools share the cores. It is None outside a pool's thread."""


@contextmanager
def using_threads(count: int | None) -> Iterator[None]:
    """Runs the block with ``count`` threads, or all cores.

    BLAS gets only one thread, because its sums depend on how they are split.

    numpy's OpenBLAS can also hang on Windows when several threads each ask it for threads.
    """
    if count is not None and count < 1:
        raise InputError(f"The number of threads is {count}; it must be at least 1.")
    token = _count.set(count or _count.get())
    try:
        # The limit applies to the whole process. A pool's thread must not set it, or it would lift it on
        # leaving.
        with nullcontext() if _cores.get() else threadpool_limits(1):
            yield
    finally:
        _count.reset(token)


def thread_count() -> int:
    return _count.get()


def thread_map(
    work: Callable[[Item], Answer], items: Sequence[Item], progress: Progress = SILENT
) -> list[Answer]:
    """Calls ``work`` on every item in parallel, and returns the answers in order.

    Progress is reported, and cancelling is checked, in the calling thread.
    """
    count = _count.get()
    held = _cores.get()
    cores = held or Semaphore(count)

    def on_a_core(item: Item) -> Answer:
        _count.set(count)
        _cores.set(cores)
        with cores:
            return work(item)

    pool = ThreadPoolExecutor(count)
    if held:
        held.release()
    try:
        answers = []
        for answer in pool.map(on_a_core, items):
            answers.append(answer)
            progress(len(answers) / len(items))
        return answers
    finally:
        pool.shutdown(cancel_futures=True)
        if held:
            held.acquire()


def side_by_side(first: Callable[[], Item], second: Callable[[], Answer]) -> tuple[Item, Answer]:
    """Runs two jobs at once. Use it where neither would keep all cores busy."""
    one, other = all_at_once(first, second)
    return one, other


def all_at_once(*jobs: Callable[[], Any]) -> list[Any]:
    """Runs any number of jobs, and returns their answers. List the longest first."""
    return thread_map(lambda job: job(), jobs)


def once(make: Callable[[], Answer]) -> Callable[[], Answer]:
    """Returns a function that calls ``make`` the first time, and keeps its answer for every thread.

    ``make`` must not share its work among cores, because the threads that wait for it hold theirs.
    """
    lock = Lock()
    kept = cache(make)

    def answer() -> Answer:
        with lock:
            return kept()

    return answer


def in_chunks(
    work: Callable[[int, int], Answer], total: int, size: int, progress: Progress = SILENT
) -> list[Answer]:
    """Calls ``work(start, stop)`` in parallel for chunks of ``size`` that cover ``range(total)``."""
    if total <= size:
        return [work(0, total)]
    return thread_map(lambda start: work(start, min(start + size, total)), range(0, total, size), progress)
