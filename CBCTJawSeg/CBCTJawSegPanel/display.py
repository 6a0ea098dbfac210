"""How statuses, doubts and volumes are shown, wherever in the panel they appear."""

from typing import Any

import qt
from slicer.i18n import tr as _


def statusText(status: str) -> str:
    """Return the translated word for a landmark's status."""
    return {
        "automatic": _("automatic"),
        "doubtful": _("doubtful"),
        "edited": _("edited"),
        "skipped": _("skipped"),
        "absent": _("not found"),
    }[status]


def volumeText(name: str, volume_mm3: float) -> str:
    return _("{name}: {volume} cm³").format(name=_(name), volume=f"{volume_mm3 / 1000:.1f}")


def markDoubtful(item: Any, doubtful: bool) -> None:
    """Colour a table's cell orange if it is doubtful, and clear it otherwise."""
    item.setBackground(qt.QBrush(qt.QColor(255, 170, 0, 110)) if doubtful else qt.QBrush())
