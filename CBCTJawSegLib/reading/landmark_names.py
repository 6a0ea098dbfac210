"""What people and other tools call the landmarks."""

import re
from collections.abc import Iterable
from difflib import get_close_matches
from itertools import permutations, product

from ..core.landmark_types import DEFINITIONS

_SKIN = re.compile(r"soft\W?(tissue)?|skin|cutaneous", re.IGNORECASE)
_SIDE_WORDS = {"R": ("right", "rt", "r"), "L": ("left", "lt", "l")}
_PRIMES = "'`\"\u2019\u2032\u02bc\u00b4\u0301"
_TYPO_SIMILARITY = 0.8  # One wrong letter in five.
# A label on this list is known not to be a patient's name, so it can be shown in a message.
_OTHER_POINTS = re.compile(
    r"[ul][rl][1-8](o|r|rc|[md][blpr]|[or]ip)|(right|left|[rl])?(or|go|co|por?|gn|mf|zy|ar|ba|s|a|b|ans|pog|"
    r"orbitale|gonion|porion|condylion|zygion|articulare|basion|sella|pogonion|gnathion|glabella|opisthion|"
    r"rhinion|prosthion|mentalforamen|anteriornasalspine)(right|left|[rl])?"
)


def _plain(text: str) -> str:
    """Strips spaces, punctuation and case. A prime stays, because N' is a different point from N."""
    return re.sub(r"[\s_.,:()\[\]-]", "", text).casefold()


def _spellings(label: str) -> list[str]:
    name = DEFINITIONS[label].name
    spellings = [label, name, label + name, name + label]
    if label[1:] in ("Or", "Go"):
        for parts in product(_SIDE_WORDS[label[0]], (name.split()[1], label[1:])):
            spellings += map("".join, permutations(parts))
    return spellings


_LABELS = {_plain(spelling): label for label in DEFINITIONS for spelling in _spellings(label)} | {"na": "N"}


def known_label(text: str) -> str | None:
    """Our spelling of a label in any case, such as "ROr" for "OrR" or "right orbitale"; None if not ours."""
    return _LABELS.get(_plain(text))


def with_tissue(label: str, notes: Iterable[str]) -> str:
    """Prefixes the label with any note that says "skin" or "soft tissue", so that it matches none of ours."""
    return " ".join([*filter(_SKIN.fullmatch, notes), label])


def other_point(text: str) -> str | None:
    """Returns a name that is safe to show for a cephalometric point that is not ours, or None if unknown."""
    plain = _plain(text)
    if _OTHER_POINTS.fullmatch(plain):
        return text.strip()
    bone = known_label(re.sub(f"^st?|st?$|[{_PRIMES}]", "", plain, count=1))
    if bone or _SKIN.search(plain):
        return f"{bone} on the skin" if bone else "a point on the skin"
    return None


def mistyped_label(text: str) -> str | None:
    """Returns the label that ``text`` is a misspelling of, as "UR10" is of "UR1O", or None."""
    if other_point(text):
        return None
    plain = _plain(text).replace("0", "o")
    close = get_close_matches(plain, [s for s in _LABELS if s[:1] == plain[:1]], 1, _TYPO_SIMILARITY)
    close += [spelling for spelling in _LABELS if len(plain) > 2 and sorted(spelling) == sorted(plain)]
    return _LABELS[close[0]] if close else None
