"""The tasks that the worker can be given, besides the analyses of :mod:`..analysis.catalogue`."""

from typing import NamedTuple


class Task(NamedTuple):
    """A function for the worker to call.

    Attributes:
        function: "module:name" within CBCTJawSegLib, which only the worker imports. It is given the job's
            keyword arguments and ``progress``, which raises once the job is cancelled.
        anonymous: It sees no patient's path or header unless it is given an atlas library, so what it prints
            may be shown in public.
        writes_files: It writes outside the worker's own folder, so it needs time to tidy up when cancelled.
    """

    function: str
    anonymous: bool = False
    writes_files: bool = False


INSTALL = Task("worker.installer:install", anonymous=True)
SEGMENT = Task("worker.segmenting:segment_held_scan", anonymous=True)
FIND_LANDMARKS = Task("worker.segmenting:find_landmarks_in_held_scan", anonymous=True)
DEMO = Task("worker.library_calls:simulate_scan", anonymous=True)
OPEN_SCAN = Task("worker.library_calls:open_scan")
EXPORT = Task("analysis.export_files:make_files")
ADD_ATLAS = Task("worker.library_calls:add_atlas", writes_files=True)
BATCH = Task("worker.library_calls:run_batch", writes_files=True)
