"""What the work-up finds. These are plain values, which Slicer's own process can read."""

from dataclasses import dataclass
from typing import Literal, get_args

import numpy as np

from ..cephalometry.measurements import Measurements
from ..reliability import Caveats

Status = Literal["present", "missing", "unerupted", "implant", "outside the scan"]
WIDTH_DEPTHS_MM = (1, 3, 5)


@dataclass(frozen=True)
class Place:
    """One of the 32 places of the chart.

    Attributes:
        number: The FDI number.
        crown_mm: Where the crown is, or would be.
        axes: Rows: along the arch toward the patient's left, outward, and from the bite into the jaw.
        doubt: Why the status must be checked, if it must.
        is_guess: Whether its number, or those of the teeth beside it, are guesses.
        gap_mm: For a missing tooth, the length of its whole gap. It is None if no tooth bounds one end.
        room_mm: For a missing tooth, its own share of the gap.
    """

    number: int
    status: Status
    crown_mm: np.ndarray
    axes: np.ndarray
    doubt: str = ""
    is_guess: bool = False
    gap_mm: float | None = None
    room_mm: float = 0.0

    @property
    def remark(self) -> str:
        """All the reasons to check this place."""
        return "; ".join(filter(None, [self.doubt, "its number is a guess" * self.is_guess]))

    @property
    def label(self) -> str:
        return str(self.number) + "?" * bool(self.remark)

    @property
    def jaw(self) -> str:
        return "upper" if self.number < 30 else "lower"

    @property
    def side(self) -> str:
        return "Right" if self.number // 10 in (1, 4) else "Left"

    @property
    def kind(self) -> int:
        """From 1 for a central incisor to 8 for a wisdom tooth."""
        return self.number % 10


Chart = dict[int, Place]


def chart_lines(chart: Chart) -> list[str]:
    """Return a sentence for each status but "present". A question mark follows a doubtful place."""
    lines = []
    for status in get_args(Status)[1:]:
        if labels := [place.label for place in chart.values() if place.status == status]:
            lines.append(f"{status.capitalize()}: {', '.join(labels)}.")
    return lines or ["All 32 teeth are present."]


@dataclass(frozen=True)
class RidgeSection:
    """One cross-section of a toothless ridge.

    Attributes:
        offset_mm: How far along the arch it lies from the middle of its site, toward the patient's left.
        crest_mm: The point on the ridge's axis that is level with the crest.
        axis: The unit direction of the ridge, from the crest into the jaw.
        limit: What the height is measured to: "canal", "sinus", "nose" or "lower border".
        figures: The height, the widths and the undercut, by their columns in ``sites.csv``.
        lines_mm: The two ends (2, 3) of each line that was measured, by the same keys.
        has_ridge: If no ridge was found, ``crest_mm`` is only where the crown would be.
    """

    offset_mm: float
    crest_mm: np.ndarray
    axis: np.ndarray
    limit: str
    figures: Measurements
    lines_mm: dict[str, np.ndarray]
    has_ridge: bool = True


@dataclass(frozen=True)
class Site:
    """The place of a missing tooth.

    Attributes:
        figures: Those of its ``middle`` section, and the gap's length.
        caveats: Why every figure there is marked or withheld, including those of a cylinder.
    """

    place: Place
    middle: RidgeSection
    sections: tuple[RidgeSection, ...]
    figures: Measurements
    caveats: Caveats


@dataclass(frozen=True)
class BuriedTooth:
    """An unerupted tooth or a wisdom tooth, with its angle to its neighbour and its distances."""

    place: Place
    centre_mm: np.ndarray
    figures: Measurements


@dataclass(frozen=True)
class Workup:
    """The chart, the sites and the unerupted and wisdom teeth, each by FDI number."""

    chart: Chart
    sites: dict[int, Site]
    buried: dict[int, BuriedTooth]
