"""The coordinate system and unit of a landmark file, gathered from wherever it states them."""

import re
from dataclasses import dataclass, field

import numpy as np

from ..core.errors import InputError
from .units import unit_mm

_TO_LPS = {"LPS": (1.0, 1.0, 1.0), "RAS": (-1.0, -1.0, 1.0)}
_SYSTEM = re.compile(r"[lr][pa][si]|ijk")
_SPELLED_OUT = re.compile(
    r"\b(?:([lr])(?:eft|ight))\W*([ap])(?:nterior|osterior)\W*([si])(?:uperior|nferior)", re.I
)
_OTHER_UNITS = re.compile(r"inch(es)?|voxels?|pixels?|px")
_FILLERS = re.compile(
    r"(coord(inate)?|position|point|landmark|value|unit|label)s?|pos|axis|system|space|frame|world|"
    r"all|the|are|is|in|as|and|given|exported|from|slicer|[dxyz]"
)
_KEY = re.compile(r"(coord(inate)?s?)?(system|space|units?)|coordinateframe|(length|position)units?")
_MEASURE = re.compile(r"\d\s*[^\W\d]+|(voxel|pixel)\s*(size|spacing)", re.IGNORECASE)
_DIGIT = re.compile(r"\d(?![Dd]\b)")  # Not that of "3D".
_KEYED = re.compile(r"(?i)\bunits?\s*[=:]|\bcoordinate[ _]?system|\bcoordinates (are )?in (?!mm|milli)")
_NUMBERED_SYSTEM = re.compile(r"(?i)(coordinate ?system[\s=:]+)([012])\b")  # As in an old .fcsv.


def words_in(text: str) -> list[str]:
    """Its runs of letters, with camelCase taken apart."""
    text = _SPELLED_OUT.sub(lambda match: "".join(match.groups()).upper(), text)
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])|(?<=\b[xyz])(?=[A-Z])", " ", text))


def is_convention(word: str) -> bool:
    """Whether a lower-case word is a system, a unit, or one of the words that go with them."""
    return bool(unit_mm(word) or any(kind.fullmatch(word) for kind in (_SYSTEM, _OTHER_UNITS, _FILLERS)))


def is_convention_key(key: str) -> bool:
    """Whether a heading or a JSON key is one like "units" or "coordinateSystem"."""
    return bool(_KEY.fullmatch("".join(words_in(key)).lower()))


@dataclass
class Coordinates:
    """Collects what a file says about its coordinate system and unit, all of which must agree.

    No error message quotes the file, because its text may name the patient.
    """

    systems: set[str] = field(default_factory=set)
    units_mm: set[float] = field(default_factory=set)

    def state(self, text: str, where: str) -> None:
        """Records a text that must give a coordinate system or a unit, and nothing else."""
        words = [word.lower() for word in words_in(text)]
        meant = [word for word in words if not _FILLERS.fullmatch(word)]
        if not meant or not all(map(is_convention, meant)) or _DIGIT.search(text):
            raise _not_understood(where)
        for word in meant:
            if scale := unit_mm(word):
                self.units_mm.add(scale)
            else:
                self.systems.add(word.upper())

    def remark(self, text: str, where: str) -> None:
        """Records a title, footer or note if it seems to give a system or unit, and ignores it otherwise."""
        text = _NUMBERED_SYSTEM.sub(lambda match: match[1] + ("RAS", "LPS", "IJK")[int(match[2])], text)
        words = words_in(_MEASURE.sub(" ", text))
        meant = [word for word in words if not _FILLERS.fullmatch(word.lower())]
        is_plain = all(is_convention(word.lower()) for word in meant) and not _DIGIT.search(text)
        is_announced = re.search("(?i)coord|system", text)
        systems = [word for word in meant if _SYSTEM.fullmatch(word.lower())]
        if is_plain and not is_announced and any(map(str.istitle, systems)):
            raise _not_understood(where)
        if is_plain and not meant and not re.search(r"(?i)(unit|system)s?\s*[=:]\s*\w", text):
            return
        if (
            is_plain
            or _KEYED.search(text)
            or (is_announced and systems)
            or any(map(_clearly_names_convention, words))
        ):
            self.state(text, where)

    def keyed(self, key: str, text: str, where: str) -> None:
        """Records a value under a heading or JSON key.

        Under a key like "units", it must give a system or unit.
        """
        if text and is_convention_key(key):
            self.state(text, where)
        elif text:
            # The extra word keeps a bare value under another heading, such as "M" under "sex", from counting.
            self.remark(f"under {text}" if key else text, where)

    def to_lps_mm(self, default_system: str = "LPS") -> np.ndarray:
        """Returns the factors that convert the file's x, y and z to LPS millimetres."""
        systems = self.systems or {default_system}
        if len(systems) > 1 or systems - _TO_LPS.keys():
            raise InputError(
                f"The landmark file gives its coordinates as {' and as '.join(sorted(systems))}; "
                "they must be either LPS or RAS, in mm, cm, m or um."
            )
        if len(self.units_mm) > 1:
            raise InputError("The landmark file gives more than one unit. Use the same for all coordinates.")
        return np.array(_TO_LPS[min(systems)]) * min(self.units_mm, default=1.0)


def _clearly_names_convention(word: str) -> bool:
    """Tells whether a word in free text surely names a coordinate system, or a unit other than mm.

    "Ras" may be a surname, "las" is Spanish, and "M" may be the patient's sex.
    """
    lower = word.lower()
    if _SYSTEM.fullmatch(lower):
        return word.isupper() or word in ("ras", "lps")
    return bool(_OTHER_UNITS.fullmatch(lower)) or (
        lower not in ("m", "ms") and unit_mm(word) not in (None, 1)
    )


def _not_understood(where: str) -> InputError:
    return InputError(
        f"{where} seems to give a coordinate system or unit, but is not understood. Remove it, or write only "
        'LPS or RAS and mm, cm, m or um, as in "Coordinates are RAS, in mm".'
    )
