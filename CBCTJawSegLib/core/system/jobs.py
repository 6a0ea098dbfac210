"""Runs one job for each case, on this machine or on a Dask cluster."""

import contextlib
import logging
import secrets
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from typing import Any

from ... import __version__
from ..errors import Cancelled, InputError, JawSegError
from ..progress import Progress
from .process import POLL_SECONDS, Failure, JobProcess, Work

CONNECT_SECONDS = 20

_worker_process = JobProcess()
_worker_lock = threading.Lock()


def run_jobs(
    work: Work,
    jobs: Sequence[Any],
    finished: Callable[[int, Any], None],
    *,
    scheduler: str | None,
    progress: Progress,
) -> None:
    """Calls ``finished(index, outcome)`` as each job ends, with what ``work`` returned or a Failure."""
    if scheduler is not None:
        _run_on_cluster(work, jobs, finished, scheduler, progress)
        return
    with contextlib.closing(JobProcess()) as process:
        for index, job in enumerate(jobs):
            share = progress.part(
                index / len(jobs), (index + 1) / len(jobs), f"Case {index + 1} of {len(jobs)}"
            )
            finished(index, process.run(work, job, share))
            share(1.0)


def _run_on_cluster(
    work: Work, jobs: Sequence[Any], finished: Callable[[int, Any], None], address: str, progress: Progress
) -> None:
    try:
        import distributed
    except ImportError as error:
        raise InputError(
            'A scheduler needs Dask. Install it with: pip install "dask[distributed]"'
        ) from error
    try:
        client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
    except (OSError, ValueError) as error:
        raise JawSegError(f"No Dask scheduler answers at {address}.") from error
    with _closing_quietly(client):
        run_id = f"cbctjawseg-{secrets.token_hex(8)}"
        waiting = {
            index: client.submit(_run_on_worker, work, job, __version__, key=f"{run_id}-{index}")
            for index, job in enumerate(jobs)
        }
        while True:
            ended = [index for index, future in waiting.items() if future.done()]
            if client.status != "running":
                raise JawSegError("The Dask scheduler was lost. Run the command again to resume.")
            for index in ended:
                finished(index, _outcome(waiting.pop(index)))
            count = len(jobs) - len(waiting)
            progress.part(0, 1, f"{count} of {len(jobs)} cases ended")(count / len(jobs))
            if not waiting:
                return
            time.sleep(POLL_SECONDS)


@contextlib.contextmanager
def _closing_quietly(client: Any) -> Iterator[None]:
    """Closes the client with logging turned off, as one that has lost its scheduler logs a long traceback."""
    try:
        yield
    finally:
        level = logging.root.manager.disable
        logging.disable(logging.ERROR)
        try:
            client.close()
        finally:
            logging.disable(level)


def _outcome(future: Any) -> Any:
    try:
        return future.result()
    except Exception as error:
        return Failure(f"The cluster could not run this case ({type(error).__name__}).")


def _run_on_worker(work: Work, job: Any, version: str) -> Any:
    """Runs a job in the Dask worker's child process, so that a crash cannot affect other cases.

    A worker takes one case at a time however many threads it has, since each case needs gigabytes.
    """
    from distributed import get_worker

    if version != __version__:
        return Failure(f"A worker has CBCTJawSeg {__version__}, and this machine has {version}.")
    worker = get_worker()
    tasks = worker.state.tasks
    key = worker.get_current_task()

    def abandoned() -> bool:
        """True once the client has cancelled, or has been killed."""
        return key not in tasks or tasks[key].state == "cancelled"

    with _worker_lock:
        try:
            return _worker_process.run(work, job, Progress(cancel=abandoned))
        except Cancelled:
            return Failure("Cancelled.")
