"""Progress reports and cancelling."""

from collections.abc import Callable
from dataclasses import dataclass, replace

from .errors import Cancelled

ProgressCallback = Callable[[str, float], None]
"""Called with the stage's name and the share of the whole run that is done, from 0 to 1."""

CancelCheck = Callable[[], bool]
"""Returns true to stop the run; ``threading.Event().is_set`` is one."""


@dataclass(frozen=True)
class Progress:
    """One stage's part of the progress bar. Call it with the share of that stage that is done."""

    callback: ProgressCallback | None = None
    cancel: CancelCheck | None = None
    stage: str = ""
    start: float = 0.0
    end: float = 1.0

    def __call__(self, done: float) -> None:
        if self.cancel is not None and self.cancel():
            raise Cancelled("Cancelled.")
        if self.callback is not None:
            self.callback(self.stage, self._overall(done))

    def part(self, start: float, end: float, stage: str | None = None) -> "Progress":
        """Returns the part of this stage from ``start`` to ``end``, which are shares from 0 to 1."""
        return replace(self, stage=stage or self.stage, start=self._overall(start), end=self._overall(end))

    def _overall(self, done: float) -> float:
        return self.start + (self.end - self.start) * done


SILENT = Progress()
