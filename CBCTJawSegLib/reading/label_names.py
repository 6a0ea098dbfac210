"""Tells the user how the names in a label file were understood."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable

from ..core.structures import NO_DATA, STRUCTURES, value_named, words

_ANATOMY = set(
    """airway alveolar and background base bone bridge bridges canal canine cervical condyle cord cranial
    crown crowns cyst disc filling foramen fossa frontal gland graft guide head hyoid ignore implant implants
    incisive incisor inferior jaw jawbone joint left lesion lingual lower mandible mandibular maxilla
    maxillary metal molar muscle nasal nerve not orbit pharynx plate premolar pulp ramus right root screw
    segment sinus skin skull soft spine splint submandibular teeth tissue tongue tooth tumor tumour upper
    vertebra vertebrae zygoma""".split()  # noqa: SIM905
)
"""A label's name may hold the patient's. So when it is not understood, only these words of it are shown."""


def report_names(labels: Iterable[tuple[int, str, int | None]]) -> None:
    """Logs warnings of what was mapped and what was left out. Each label is (number, name, our value)."""
    groups = defaultdict(list)
    for number, name, value in labels:
        if value not in STRUCTURES or name not in (STRUCTURES[value].name, STRUCTURES[value].key):
            groups[value].append(f'{number} "{_shown(name)}"')
    for value, names in groups.items():
        if value is None:
            fate = "left out"
        else:
            fate = "ignored, as of no stated jaw" if value == NO_DATA else f"read as {STRUCTURES[value].key}"
        logging.getLogger(__name__).warning("Labels %s: %s.", fate, ", ".join(names))


def _shown(name: str) -> str:
    known = [
        word if word in _ANATOMY or (word.isdecimal() and len(word) < 3) else "..." for word in words(name)
    ]
    understood = value_named(name) and not re.search(r"\d{4}", name)  # Such a number may be a patient's.
    return " ".join(name.split() if understood or "..." not in known else known)
