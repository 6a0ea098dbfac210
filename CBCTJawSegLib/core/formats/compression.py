"""gzip streams through ISA-L, which reads twice and writes six times as fast as zlib.

Slicer's own process imports the readers and the writers but has no isal, so it is imported only for use.
"""

import gzip
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO


@contextmanager
def decompressing(file: IO[bytes]) -> Iterator[gzip.GzipFile]:
    """Reading a damaged stream raises BadGzipFile, and reading a short one EOFError."""
    from isal import igzip, isal_zlib

    try:
        yield igzip.IGzipFile(mode="rb", fileobj=file)
    except isal_zlib.error as error:  # type: ignore[misc]
        raise gzip.BadGzipFile from error


def compressing(file: IO[bytes]) -> gzip.GzipFile:
    """It stores no name or time, so that the same data give the same bytes."""
    from isal import igzip

    return igzip.IGzipFile("", "wb", compresslevel=1, fileobj=file, mtime=0)
