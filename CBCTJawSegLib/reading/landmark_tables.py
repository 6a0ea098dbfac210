"""Reads landmarks from a table: one that a user typed, or Slicer's ``.fcsv``, ``.csv`` or ``.tsv``."""

import csv
import io
import re
import unicodedata
from typing import Any, NamedTuple

from ..core.errors import InputError
from .landmark_coordinates import Coordinates, is_convention, words_in
from .landmark_names import known_label, with_tissue

_FCSV_COLUMNS = ("id", *"xyz", "ow", "ox", "oy", "oz", "vis", "sel", "lock", "label", "desc")
_FCSV_COLUMNS += ("associatedNodeID", "positionStatus", "autoCreated")
_FCSV_NAMED = 14  # Slicer 5 writes two more columns than it names.
_AXES = {"x": (0, ""), "y": (1, ""), "z": (2, ""), "s": (2, "")}
_AXES |= {"l": (0, "LPS"), "p": (1, "LPS"), "r": (0, "RAS"), "a": (1, "RAS")}
_AXES |= {word: _AXES[word[0]] for word in ("left", "posterior", "right", "anterior", "superior")}
_UNSET = {"", "-", "na", "n/a", "#n/a", "nan", "none", "null", "skip", "skipped", "absent", "missing"}
_IS_PLACED = {
    "defined": {"1": True, "true": True, "yes": True, "0": False, "false": False, "no": False},
    "positionstatus": {"0": False, "1": True, "2": True, "3": False},  # Unset, preview, defined, missing.
}
_NUMBER = re.compile(r"([+-]?(?:\d[\d.,]*|[.,]\d+)(?:e[+-]?\d+)?)([mc]m)?")


class FilePoint(NamedTuple):
    """A point as a file has it, under any label. Its position is in LPS millimetres, or None."""

    where: str
    label: str
    position_mm: Any
    description: str = ""


class _Row(NamedTuple):
    line: int
    cells: tuple[str, ...]

    def at(self, column: int) -> str:
        return self.cells[column] if column < len(self.cells) else ""

    @property
    def where(self) -> str:
        return f"Line {self.line} of the landmark file"

    @property
    def is_comment(self) -> bool:
        return self.cells[0].startswith("#")

    @property
    def is_point(self) -> bool:
        return not self.is_comment and sum(bool(_NUMBER.fullmatch(_compact(c))) for c in self.cells) >= 3


def read_table(text: str, *, slicer: bool) -> list[FilePoint]:
    """Returns the points in a table. The default system is LPS, but RAS in an ``.fcsv``, as in Slicer."""
    text = unicodedata.normalize("NFKC", text).translate(str.maketrans("\u2212\u2013", "--", "\u200b\ufeff"))
    rows = max((_rows(text, separator) for separator in ",;\t| "), key=_landmark_score)
    for row in rows:
        _check_nothing_is_hidden(row)
    if not _landmark_score(rows):
        return []
    coordinates = Coordinates()
    headings = [row for row in rows if _axis_columns(row, coordinates)]
    slicer = slicer or any(row.is_comment and "markups fiducial" in row.cells[0].lower() for row in rows)
    heading = headings[0] if headings else _Row(0, _FCSV_COLUMNS if slicer else ())
    if slicer and len(heading.cells) == _FCSV_NAMED:
        heading = _Row(heading.line, heading.cells + _FCSV_COLUMNS[_FCSV_NAMED:])
    body = [
        r for r in rows if r.is_point or (r.line > heading.line and not r.is_comment and r not in headings)
    ]
    labels = max(range(max(len(row.cells) for row in rows)), key=lambda column: _known_labels(body, column))
    points = [row for row in body if row.is_point or known_label(row.at(labels))]
    ours = [row for row in points if known_label(row.at(labels))]
    axes = _axis_columns(heading, coordinates) or _unheaded_columns(rows, ours, labels)

    for row in headings:
        is_second = any(point.line < row.line for point in ours) and row.cells != headings[0].cells
        if is_second or _axis_columns(row, coordinates) != axes:
            raise InputError(f"{row.where} heads other columns than line {heading.line}. Keep one table.")
        for column, cell in enumerate(row.cells):
            if column == labels or not any(point.at(column) for point in ours):
                coordinates.remark(cell, row.where)
    for row in sorted({*rows} - {*points, *headings}):
        coordinates.remark(" ".join(row.cells), row.where)
    positions = _positions(ours, heading, labels, axes, coordinates)
    factors = coordinates.to_lps_mm("RAS" if slicer else "LPS")
    in_lps = {row: factors * position for row, position in positions.items()}
    return [FilePoint(row.where, with_tissue(row.at(labels), row.cells), in_lps.get(row)) for row in points]


def _positions(
    rows: list[_Row], heading: _Row, labels: int, axes: list[int], coordinates: Coordinates
) -> dict[_Row, list[float]]:
    """Returns the position in each row that has one. The other cells are passed to ``coordinates``."""
    decimal = _decimal_mark([row.at(column) for row in rows for column in axes])
    for row in rows:
        if any(_NUMBER.fullmatch(cell) for cell in row.cells[len(heading.cells) or max(axes) + 1 :]):
            raise InputError(
                f"{row.where} has more numbers than there are named columns. "
                "Head the columns label, x, y, z, and write decimals with a point."
            )
        for column, cell in enumerate(row.cells):
            if column not in (labels, *axes):
                coordinates.keyed(heading.at(column), cell, row.where)
    placed = (row for row in rows if _is_placed(row, heading, axes))
    return {row: [_number(row, column, decimal, coordinates) for column in axes] for row in placed}


def _rows(text: str, separator: str) -> list[_Row]:
    lines = (
        line.replace("\t", " ") if separator == " " else line for line in io.StringIO(text, newline=None)
    )
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows = []
    line = 1
    try:
        for cells in reader:
            # A leading apostrophe is a quotation mark. One that only trails is a prime.
            if any(cells := [re.sub(r"^'(.*?)'?$", r"\1", cell.strip()).strip() for cell in cells]):
                rows.append(_Row(line, tuple(cells)))
            line = reader.line_num + 1
    except csv.Error as error:
        raise InputError(f"Line {line} of the landmark file is not a row of a table: {error}.") from error
    return rows


def _landmark_score(rows: list[_Row]) -> int:
    """Scores how much the rows look like landmarks: 1 for each with a label, and 3 if it has numbers too."""
    return sum(
        3 if row.is_point else 1 for row in rows if any(map(known_label, row.cells)) and not row.is_comment
    )


def _known_labels(rows: list[_Row], column: int) -> int:
    return len({known_label(row.at(column)) for row in rows} - {None})


def _compact(cell: str) -> str:
    return re.sub(r"[\s'\u2019]", "", cell).lower()


def _axis_columns(row: _Row, coordinates: Coordinates) -> list[int]:
    """The x, y and z columns, if the row heads them. A heading reads like "x", "R" or "pos_x (RAS, cm)"."""
    found = []
    for column, heading in enumerate(row.cells):
        words = [word.lower() for word in words_in(heading)]
        axes = [word for word in words if word in _AXES]
        rest = [word for word in words if word not in _AXES]
        if len(axes) == 1 and all(map(is_convention, rest)):
            axis, system = _AXES[axes[0]]
            found.append((axis, column, " ".join([system, *rest])))
    if {axis for axis, _, _ in found} != {0, 1, 2} or row.is_point:
        return []
    if len(found) > 3:
        raise InputError(f"{row.where} has several columns for one axis; keep one each of x, y and z.")
    for _, _, said in found:
        coordinates.remark(said, row.where)
    return [column for _, column, _ in sorted(found)]


def _unheaded_columns(rows: list[_Row], ours: list[_Row], labels: int) -> list[int]:
    columns = [labels + 1, labels + 2, labels + 3]
    for row in rows[: rows.index(ours[0])] if ours else []:
        cells = [row.at(column) for column in columns]
        if len(set(filter(None, cells))) == 3 and not row.is_point and not row.is_comment:
            raise InputError(
                f"{row.where} does not say which columns hold the position. "
                "Head them x, y, z (for LPS) or R, A, S."
            )
    return columns


def _check_nothing_is_hidden(row: _Row) -> None:
    """Raises InputError if a wrong separator or an unclosed quotation mark has put a point into one cell."""
    first, *swallowed = " ".join(row.cells).split("\n")
    for line in swallowed if any(map(known_label, row.cells)) else [first, *swallowed]:
        parts = _Row(row.line, tuple(re.split(r"[,;|\s]+", line.strip())))
        if known_label(parts.cells[0]) and parts.is_point and not (line == first and row.is_point):
            raise InputError(
                f"{row.where} is not laid out like the others: check its separators and quotation marks."
            )


def _is_placed(row: _Row, heading: _Row, axes: list[int]) -> bool:
    for column, name in enumerate(heading.cells):
        if (meanings := _IS_PLACED.get(name.lower())) and (flag := row.at(column).lower()):
            if flag not in meanings:
                raise InputError(f"{row.where} must have one of {', '.join(meanings)} under {name}.")
            if not meanings[flag]:
                return False
    return not all(row.at(column).lower() in _UNSET for column in axes)


def _decimal_mark(cells: list[str]) -> str:
    """Returns the file's decimal mark, judged from the numbers where it cannot separate thousands."""
    sure = [re.search(r"([.,])(\d{1,2}|\d{4,})([mc]m)?$", _compact(cell)) for cell in cells]
    marks = {match[1] for match in sure if match}
    return marks.pop() if len(marks) == 1 else ""


def _number(row: _Row, column: int, decimal: str, coordinates: Coordinates) -> float:
    cell = row.at(column)
    match = _NUMBER.fullmatch(_compact(cell))
    text = match[1] if match and not re.search(r"\d\s+(?!\d{3}\b)\d", cell) else ""
    if match and match[2]:
        coordinates.state(match[2], row.where)
    if re.fullmatch(r"[+-]?\d{1,3}(,\d{3}\.|\.\d{3},)\d+", text):
        text = re.sub("[.,]", "", text, count=1)
    elif decimal and decimal not in text and re.fullmatch(r"[+-]?[1-9][.,]\d{3}", text):
        raise InputError(
            f"{row.where} has {cell!r}, which may be thousands or decimals. Use one decimal mark."
        )
    try:
        return float(text.replace(",", "."))
    except ValueError:
        problem = f"has no number in column {column + 1}" if cell else "lacks one of its three coordinates"
        raise InputError(f"{row.where} {problem}.") from None
