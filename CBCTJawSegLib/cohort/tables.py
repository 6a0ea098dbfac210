"""CSV tables that are safe to open in a spreadsheet, and safe to annotate there."""

import csv
import io
import re
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from ..core.system.backups import keeping_edits

Row = Mapping[str, Any]


def write_table(path: Path, columns: Sequence[str], rows: Iterable[Row]) -> None:
    """A cell that a spreadsheet would take for a formula gets an apostrophe in front."""
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow(columns)
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    with keeping_edits(path) as partial:
        partial.write_bytes(text.getvalue().encode("utf-8-sig", "replace"))  # Excel needs the mark.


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
