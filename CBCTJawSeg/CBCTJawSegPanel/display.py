"""How texts, tables and doubts are shown, wherever in the panel they appear."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import qt
from slicer.i18n import tr as _

from CBCTJawSegLib.scene import results

ALARM = "#d9382b"


class Row(NamedTuple):
    cells: Sequence[str]
    doubtful: bool = False


def setText(box: Any, text: str) -> None:
    """Fill a text box. If it holds that text already, it stays where the user has scrolled it to."""
    if box.plainText != text:
        box.plainText = text


def prepareTable(table: Any) -> None:
    table.verticalHeader().hide()
    table.verticalHeader().defaultSectionSize = table.verticalHeader().minimumSectionSize
    table.horizontalHeader().stretchLastSection = True
    table.horizontalHeader().defaultAlignment = qt.Qt.AlignLeft
    table.horizontalScrollBarPolicy = qt.Qt.ScrollBarAlwaysOff


def fillTable(table: Any, rows: Sequence[Row]) -> None:
    """Doubtful rows are orange. The last column may be cut short, so a tooltip repeats it."""
    table.rowCount = len(rows)
    for number, row in enumerate(rows):
        for column, text in enumerate(row.cells):
            if not table.item(number, column):
                table.setItem(number, column, qt.QTableWidgetItem())
            item = table.item(number, column)
            item.setText(text)
            item.setToolTip(": ".join(filter(None, (row.cells[0], row.cells[-1]))))
            item.setBackground(qt.QBrush(qt.QColor(255, 170, 0, 110)) if row.doubtful else qt.QBrush())
    for column in range(table.columnCount - 1):
        table.resizeColumnToContents(column)


def setItems(box: Any, texts: Sequence[str]) -> None:
    """Fill a combo box, unless it holds these texts already."""
    if list(texts) != [box.itemText(index) for index in range(box.count)]:
        box.clear()
        box.addItems(list(texts))


def foreignNames(node: Any) -> str:
    """Return a line for each segment whose name is not ours, saying what became of it."""
    counted = _('"{name}" counts as {structure}.')
    leftOut = _('"{name}" is no known structure, and is left out.')
    return "".join(
        "\n" + (counted if structure else leftOut).format(name=name, structure=_(structure or ""))
        for name, structure in results.foreign_names(node).items()
    )
