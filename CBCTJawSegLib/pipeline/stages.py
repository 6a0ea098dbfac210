"""The stages that a run reports, each with its part of the progress bar and the time that it took."""

from time import perf_counter

from ..core.progress import CancelCheck, Progress, ProgressCallback

_REGISTERING = "Finding landmarks and registering"
_REFINING = "Refining the surfaces"
STAGES = {
    "start": ("Reading", 0.0, 0.0),
    "update_library": ("Updating the atlas library", 0.0, 0.04),
    "read": ("Reading", 0.04, 0.04),
    "normalise_scan": ("Normalising grey values", 0.04, 0.1),
    "locate_head": (_REGISTERING, 0.1, 0.13),
    "classify_near_pose": ("Telling bone from other tissue", 0.13, 0.42),
    "register_jaws": (_REGISTERING, 0.42, 0.53),
    "follow_landmarks": (_REGISTERING, 0.53, 0.57),
    "fuse_atlases": ("Fusing the atlases", 0.57, 0.67),
    "classify_near_atlas": (_REFINING, 0.67, 0.7),
    "draw_labels": (_REFINING, 0.7, 0.79),
    "outline_teeth": ("Outlining the teeth", 0.79, 0.88),
    "apply_library": ("Applying the library", 0.88, 0.9),
    "apply_corrections": ("Applying corrections", 0.9, 0.92),
    "find_anatomy": ("Finding teeth and other structures", 0.92, 0.96),
    "judge_result": ("Checking the result", 0.96, 1.0),
}
"""For each step: the name that the user sees, and where on the progress bar the step starts and ends."""


class Stages:
    """Passes progress on to the caller, and adds up the time that is spent under each stage's name."""

    def __init__(self, callback: ProgressCallback | None, cancel: CancelCheck | None) -> None:
        self._callback = callback
        self._whole = Progress(self._report, cancel)
        self._seconds: dict[str, float] = {}
        self._name = STAGES["start"][0]
        self._since = perf_counter()
        self._done = 0.0
        self.begin("start")

    def of(self, step: str) -> Progress:
        """Return a step's part of the progress bar. The step is not shown until it reports."""
        name, start, end = STAGES[step]
        return self._whole.part(start, end, name)

    def begin(self, step: str) -> Progress:
        """Report that a step starts, and return its part of the progress bar."""
        progress = self.of(step)
        progress(0)
        return progress

    def finish(self) -> dict[str, float]:
        """Report the end of the run, and return the seconds of each stage."""
        self.of("judge_result")(1)
        return {name: round(seconds, 2) for name, seconds in self._seconds.items()}

    def _report(self, name: str, done: float) -> None:
        now = perf_counter()
        self._seconds[self._name] = self._seconds.get(self._name, 0.0) + now - self._since
        self._name = name
        self._since = now
        self._done = max(done, self._done)
        if self._callback is not None:
            self._callback(name, self._done)
