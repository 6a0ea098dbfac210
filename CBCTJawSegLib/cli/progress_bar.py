"""The progress bar that every long subcommand shows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..core.progress import ProgressCallback

_FORMAT = "{desc:<34} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@contextmanager
def progress_bar(*, quiet: bool = False, log: bool = False) -> Iterator[ProgressCallback]:
    """Gives a progress callback that draws on stderr. The bar is wiped at the end, so a failure is one line.

    Only a terminal gets a bar: in a file or a pipe, stderr holds nothing but errors. With ``log``, each stage
    is then one line on stdout.
    """
    from tqdm import tqdm

    drawn = not quiet and sys.stderr.isatty()
    logged: set[str] = set()
    options = {"leave": False, "dynamic_ncols": True, "miniters": 0, "smoothing": 0}
    with tqdm(total=1.0, bar_format=_FORMAT, disable=not drawn, **options) as bar:

        def report(stage: str, done: float) -> None:
            done = min(done, 1.0)
            if drawn:
                bar.update(done - bar.n)
                bar.set_description_str(stage, refresh=stage != bar.desc)
            elif log and not quiet and stage not in logged:
                logged.add(stage)
                print(f"{done:4.0%} |{'#' * round(20 * done):<20}| {stage}", flush=True)

        yield report
