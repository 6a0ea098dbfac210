"""Every setting of the method, in one typed object."""

import json
import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from difflib import get_close_matches
from os import PathLike
from pathlib import Path
from typing import Any

from .errors import InputError
from .structures import ALL_EXTRAS, EXTRAS

METHODS = ("vote", "patch", "sparse", "full")
APPEARANCES = ("auto", "network", "gaussian")
REGISTRATIONS = ("model", "paper")


def _number(default: float, low: float, high: float) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True, kw_only=True)
class Parameters:
    """Settings for :func:`CBCTJawSegLib.segment`; docs/parameters.md explains each.

    Sizes are in millimetres. Patches and windows never fall under 3 voxels on any axis.
    """

    method: str = field(default="full", metadata={"choices": METHODS})
    appearance: str = field(default="auto", metadata={"choices": APPEARANCES})
    registration: str = field(default="model", metadata={"choices": REGISTRATIONS})
    teeth: bool = False
    structures: tuple[str, ...] | None = None
    lambda1: float = _number(0.1, 0, 0.99)
    lambda2: float = _number(0.05, 0, 10)
    patch_mm: float = _number(3.6, 0.1, 24)
    search_mm: float = _number(2.0, 0.1, 16)
    rho_mm: float = _number(4.0, 0.1, 50)
    beta: float = _number(1.0, 0, 100)
    generated_atlases: int = _number(5, 1, 100)
    max_atlases: int = _number(45, 1, 200)
    local_atlases: int = _number(16, 1, 200)
    voxel_mm: float = _number(0.4, 0.1, 5)
    fusion_voxel_mm: float = _number(0.8, 0.1, 5)
    use_landmarks: bool = True
    teeth_alignment: bool = True
    population_atlas: bool = False

    def __post_init__(self) -> None:
        if self.structures is not None:
            object.__setattr__(self, "structures", parse_extras(self.structures))
        for spec in fields(self):
            value = getattr(self, spec.name)
            if spec.type is str and isinstance(value, str):
                value = value.strip().lower()
            elif spec.type is int and isinstance(value, float) and value.is_integer():
                value = int(value)
            object.__setattr__(self, spec.name, value)
            if "choices" in spec.metadata and value not in spec.metadata["choices"]:
                choices = ", ".join(spec.metadata["choices"])
                raise InputError(f"Parameter {spec.name} is {value!r}; it must be one of {choices}.")
            if spec.type is bool and not isinstance(value, bool):
                raise InputError(f"Parameter {spec.name} is {value!r}; it must be true or false.")
            if "range" in spec.metadata:
                low, high = spec.metadata["range"]
                whole = spec.type is int
                is_number = isinstance(value, int if whole else int | float) and not isinstance(value, bool)
                if not (is_number and low <= value <= high):
                    kind = "a whole number" if whole else "a number"
                    raise InputError(
                        f"Parameter {spec.name} is {value!r}; it must be {kind} from {low} to {high}."
                    )

    @property
    def further_maps(self) -> tuple[str, ...]:
        """The label maps to make besides the jaws. By default they are the teeth, the canals and the air."""
        return ALL_EXTRAS if self.structures is None else self.structures

    @property
    def meshed_maps(self) -> tuple[str, ...]:
        """The further maps that get meshes. The teeth give some 30 files, so they must be named."""
        return ("canals", "air") if self.structures is None else self.structures

    def to_dict(self) -> dict[str, Any]:
        return asdict(self)

    @classmethod
    def from_dict(cls, values: Mapping[str, Any]) -> "Parameters":
        """Settings from any subset of the names; the rest keep their defaults."""
        known = [spec.name for spec in fields(cls)]
        for name in values:
            if name not in known:
                close = get_close_matches(str(name).lower(), known, 1)
                hint = f"Did you mean {close[0]}?" if close else f"Known: {', '.join(known)}."
                raise InputError(f"Unknown parameter {name!r}. {hint}")
        return cls(**values)

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Parameters":
        """The settings that any release has stored with a result. Release 0.1.0 had no further maps."""
        known = {spec.name for spec in fields(cls)}
        return cls.from_dict({"structures": ()} | {name: stored[name] for name in known & stored.keys()})

    @classmethod
    def load(cls, path: str | PathLike[str]) -> "Parameters":
        """Settings from a JSON object in a file."""
        try:
            values = json.loads(Path(path).read_bytes())
        except OSError as error:
            raise InputError(f"The parameter file cannot be read: {error.strerror}.") from error
        except ValueError as error:
            raise InputError(f"The parameter file is not valid JSON: {error}.") from error
        if not isinstance(values, dict):
            raise InputError('The parameter file must hold one JSON object, such as {"lambda1": 0.2}.')
        return cls.from_dict(values)


def parse_extras(asked: Any) -> tuple[str, ...]:
    """Returns the names of the further label maps, from a list or from a text such as "Teeth, canals"."""
    text = " ".join(map(str, asked)) if isinstance(asked, list | tuple | set) else str(asked)
    names = set(re.findall(r"[^\s,;]+", text.lower()))
    if unknown := names - {*EXTRAS, "all", "none"}:
        raise InputError(f"Unknown structure {min(unknown)!r}. Known: all, none, {', '.join(EXTRAS)}.")
    return tuple(name for name in EXTRAS if name in names or ("all" in names and name in ALL_EXTRAS))


def radius_voxels(size_mm: float, spacing_mm: float) -> int:
    """Returns the radius, at least 1, of the odd-sized window that is nearest to ``size_mm`` in width."""
    return max(1, math.floor(size_mm / spacing_mm / 2 + 1e-6))
