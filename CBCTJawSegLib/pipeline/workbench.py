"""Holds the outcome of each step in memory between runs on one scan."""

from collections.abc import Callable
from typing import Any, TypeVar

Value = TypeVar("Value")


class Workbench:
    """Give the same one to each run. It takes about 0.6 GB for a scan of 400³ voxels.

    It holds one value for each step, with a key that identifies everything that the value was made from.
    """

    def __init__(self) -> None:
        self._kept: dict[str, tuple[str, Any]] = {}

    def get(self, step: str, key: str) -> Any:
        """Return the step's value, or None. A value with another key is dropped, to free its memory."""
        if step in self._kept and self._kept[step][0] != key:
            del self._kept[step]
        return self._kept[step][1] if step in self._kept else None

    def put(self, step: str, key: str, value: object) -> None:
        self._kept[step] = key, value

    def kept(self, step: str, key: str, make: Callable[[], Value]) -> Value:
        """Return the step's value, which is made first if it is not there."""
        if self.get(step, key) is None:
            self.put(step, key, make())
        return self.get(step, key)
