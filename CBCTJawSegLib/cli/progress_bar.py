"""The progress bar that every long subcommand shows."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager

from ..progress import ProgressCallback

_FORMAT = "{desc:<28} {percentage:3.0f}%|{bar}| {elapsed}<{remaining}"


@contextmanager
def progress_bar(*, quiet: bool = False) -> Iterator[ProgressCallback]:
    """Gives a progress callback that draws on stderr. The bar is wiped at the end, so a failure is one line.

    Only a terminal gets a bar: in a log or a pipe, stderr holds nothing but errors.
    """
    from tqdm import tqdm

    hidden = quiet or not sys.stderr.isatty()
    with tqdm(
        total=1.0, bar_format=_FORMAT, disable=hidden, leave=False, dynamic_ncols=True, miniters=0, smoothing=0
    ) as bar:

        def report(stage: str, done: float) -> None:
            if not hidden:
                bar.set_description_str(stage, refresh=stage != bar.desc)
                bar.update(min(done, 1.0) - bar.n)

        yield report
