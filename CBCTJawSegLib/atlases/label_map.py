"""Turns the values of someone else's label map into ours."""

import logging
import re
from collections.abc import Iterable, Mapping

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.structures import BACKGROUND, MAXILLA, NO_DATA, STRUCTURES, TEETH_OF, value_named

LabelMapLike = str | Iterable[str] | Mapping[int, int | str]
"""``"1=mandible 11-28=upper_teeth"``, a list of such texts, or ``{1: "mandible"}`` (or ``{1: MANDIBLE}``)."""

LARGEST_VALUE = 65535
_KEYS = {value: s.key for value, s in STRUCTURES.items()} | {NO_DATA: "ignore", BACKGROUND: "background"}
_RULE = re.compile(r"([\d\s,-]+)[=:]\s*([a-z][a-z_ -]*)[\s,;]*")
_EXAMPLE = "--map 1=mandible 2=maxilla 11-28=upper_teeth"


def parse_label_map(label_map: LabelMapLike) -> dict[int, int]:
    """Returns our label value for each value that the map names."""
    if isinstance(label_map, Mapping):
        label_map = [f"{a}={b if isinstance(b, str) else _KEYS.get(b, b)}" for a, b in label_map.items()]
    text = (label_map if isinstance(label_map, str) else " ".join(label_map)).strip().lower()
    if not text or _RULE.sub("", text):
        raise InputError(f"The label map {text!r} cannot be understood. Write it like this: {_EXAMPLE}")
    parsed: dict[int, int] = {}
    for sources, name in _RULE.findall(text):
        value = next((v for v, key in _KEYS.items() if key == name.strip()), value_named(name))
        if value is None:
            known = ", ".join(_KEYS.values())
            raise InputError(f"The label map names {name.strip()!r}; the names are {known}.")
        for source in _values(sources):
            if parsed.setdefault(source, value) != value:
                raise InputError(f"The label map gives the value {source} two meanings.")
    if parsed.get(0, BACKGROUND) != BACKGROUND:
        raise InputError("The label map gives a meaning to 0, which is always the background.")
    return parsed


def describe_label_map(label_map: Mapping[int, int]) -> str:
    """Returns the map as a user would type it after ``--map``."""
    sources = {key: [a for a, b in label_map.items() if b == value] for value, key in _KEYS.items()}
    return " ".join(f"{_ranges(values)}={key}" for key, values in sources.items() if values)


def apply_label_map(
    labels: sitk.Image, label_map: Mapping[int, int] | None, *, may_be_empty: bool = False
) -> sitk.Image:
    """Returns an 8-bit image in our values, without metadata.

    Values that the map omits are logged and cleared.

    Without a map, the values must already be ours. A file that holds only the value 1 is then refused,
    because it is far more often a mandible than a maxilla.
    """
    if labels.GetDimension() != 3 or labels.GetNumberOfComponentsPerPixel() != 1:
        raise InputError("The labels are not a 3D label map.")
    values = sitk.GetArrayViewFromImage(labels)
    present = np.unique(values[values != 0]).tolist()
    if not (present or may_be_empty):
        raise InputError("The labels are empty: every voxel is 0.")
    if not all(0 < value <= LARGEST_VALUE and value == int(value) for value in present):
        raise InputError(f"The labels are not whole numbers from 0 to {LARGEST_VALUE}. Is this a scan?")
    held = _ranges(int(value) for value in present)
    if label_map is None:
        if present == [MAXILLA] or not set(present) <= set(STRUCTURES):
            raise InputError(f"The label values are: {held}. Say what they mean, as in --map 1=mandible.")
        label_map = {value: value for value in STRUCTURES}
    if present and not any(label_map.get(value) in TEETH_OF for value in present):
        raise InputError(f"The label values are: {held}. The label map makes a jaw of none of them.")
    if left_out := [int(value) for value in present if value not in label_map]:
        logging.getLogger(__name__).warning("Label values left out: %s.", _ranges(left_out))
    table = np.zeros(LARGEST_VALUE + 1, np.uint8)
    table[list(label_map)] = list(label_map.values())
    mapped = sitk.GetImageFromArray(table[values.astype(np.uint16, copy=False)])
    mapped.CopyInformation(labels)
    return mapped


def _values(text: str) -> list[int]:
    values: list[int] = []
    for part in re.sub(r"\s*-\s*", "-", text).replace(",", " ").split() or [""]:
        match = re.fullmatch(r"(\d{1,5})(?:-(\d{1,5}))?", part)
        if not match or not int(match[1]) <= int(match[2] or match[1]) <= LARGEST_VALUE:
            raise InputError(f"{part!r} in the label map is not a value or a rising range, such as 11-28.")
        values += range(int(match[1]), int(match[2] or match[1]) + 1)
    return values


def _ranges(values: Iterable[int]) -> str:
    runs: list[list[int]] = []
    for value in sorted(values):
        if runs and value == runs[-1][1] + 1:
            runs[-1][1] = value
        else:
            runs.append([value, value])
    shown = [str(first) if first == last else f"{first}-{last}" for first, last in runs]
    return ",".join(shown if len(shown) <= 20 else [*shown[:20], "..."])
