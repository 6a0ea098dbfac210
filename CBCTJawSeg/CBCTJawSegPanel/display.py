"""How statuses, doubts and volumes are shown, wherever in the panel they appear."""

from typing import Any

import qt
from slicer.i18n import tr as _

from CBCTJawSegLib.anatomy.cephalometry.measurements import Measurement


def statusText(status: str) -> str:
    """Return the translated word for a landmark's status."""
    return {
        "automatic": _("automatic"),
        "doubtful": _("doubtful"),
        "edited": _("edited"),
        "skipped": _("skipped"),
        "absent": _("not found"),
    }[status]


def volumeText(volume: Measurement) -> str:
    value = _("not given") if volume.value is None else f"{volume.value:.1f} cm³"
    return f"{_(volume.name)}: {value}" + f" ({_(volume.remark)})" * bool(volume.remark)


def markDoubtful(item: Any, doubtful: bool) -> None:
    """Colour a table's cell orange if it is doubtful, and clear it otherwise."""
    item.setBackground(qt.QBrush(qt.QColor(255, 170, 0, 110)) if doubtful else qt.QBrush())
