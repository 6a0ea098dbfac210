"""Parses the numbers in a header's text.

A number that cannot be parsed is an error, and not a missing one.
"""

import math
import re

import numpy as np

from ..core.errors import InputError

EXPORT_AGAIN = "Correct it, or export the scan again."

_NUMBER = re.compile(r"[+-]?(\d+[.,]?\d*|[.,]\d+)([eE][+-]?\d+)?")


def words_of(text: str) -> list[str]:
    """The values in a field, which spaces or DICOM's backslashes separate. An empty field has none."""
    return re.findall(r"[^\\\s\0]+", text)


def numbers_in(text: str, count: int, field: str, advice: str = EXPORT_AGAIN) -> np.ndarray:
    """Parses exactly ``count`` finite numbers.

    A comma counts as a decimal point, as some locales write it.
    """
    words = words_of(text)
    numbers = [float(word.replace(",", ".")) if _NUMBER.fullmatch(word) else np.nan for word in words]
    if len(numbers) != count or not all(map(math.isfinite, numbers)):
        raise not_understood(field, advice)
    return np.array(numbers)


def not_understood(field: str, advice: str = EXPORT_AGAIN) -> InputError:
    """Returns the error for a bad field. It omits the value, as a damaged one may hold the patient's name."""
    return InputError(f'The header\'s "{field}" cannot be understood. {advice}')
