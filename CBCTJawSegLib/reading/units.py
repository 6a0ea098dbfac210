"""Units of length as files spell them."""

_MILLIMETRES = {
    **dict.fromkeys(("um", "\N{GREEK SMALL LETTER MU}m", "micron", "micrometer"), 0.001),
    **dict.fromkeys(("", "?", "mm", "millimeter"), 1.0),
    **dict.fromkeys(("cm", "centimeter"), 10.0),
    **dict.fromkeys(("m", "meter"), 1000.0),
}


def unit_mm(name: str) -> float | None:
    """Returns the unit's length in millimetres, or None if it is unknown. An empty name means millimetres."""
    return _MILLIMETRES.get(name.strip().casefold().removesuffix("s").replace("metre", "meter"))
