"""CSV tables that are safe to open in a spreadsheet, and safe to annotate there."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from os import PathLike
from pathlib import Path
from typing import Any

from ..core.system.atomic import atomic_file
from ..core.system.backups import keeping_edits

Row = Mapping[str, Any]


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """Writes a table that may hold a user's text, and keeps a backup if the earlier table was edited.

    A cell that a spreadsheet would take for a formula gets an apostrophe in front.
    """
    cells = ([_cell(row.get(column)) for column in columns] for row in rows)
    content = _csv_bytes([columns, *cells])
    with keeping_edits(path) as partial:
        partial.write_bytes(content)


def write_rows(rows: Iterable[Sequence[object]], path: str | PathLike[str]) -> None:
    """Writes a table of numbers and of our own words. For a user's text, use :func:`write_table`."""
    with atomic_file(path) as partial:
        partial.write_bytes(_csv_bytes(rows))


def _csv_bytes(rows: Iterable[Sequence[object]]) -> bytes:
    text = io.StringIO()
    csv.writer(text).writerows(rows)
    # Excel reads a file as UTF-8 only if it starts with a byte order mark.
    return text.getvalue().encode("utf-8-sig", "replace")


def _cell(value: Any) -> str:
    if value is None:
        return ""
    if isinstance(value, float):
        return str(round(value, 4))
    if not isinstance(value, str):
        return str(value)
    # Where the list separator is a semicolon or a tab, a spreadsheet starts a new cell after one.
    return "".join(
        f"'{piece}" if piece.lstrip(' "').startswith(tuple("=+-@")) else piece
        for piece in re.split(r"(?<=;)", " ".join(value.split()))
    )
