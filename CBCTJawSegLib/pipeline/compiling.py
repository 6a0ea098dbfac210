"""In the first run after installing, a second process compiles the later steps while the first ones run.

numba holds the interpreter while it compiles, so a second thread would gain nothing. The process leaves its
work in numba's cache, where the run finds it. It is given no patient's data.
"""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import numpy as np
from numba.core import event

from ..convex.band import Band
from ..convex.solver import solve_memberships
from ..core.errors import JawSegError
from ..core.meshes.decimation import decimate
from ..core.meshes.surfaces import mask_surface
from ..core.numerics.warp import Warp
from ..core.parameters import Parameters
from ..core.progress import ProgressCallback
from ..core.sampling import scatter
from ..core.system.process import JobProcess
from ..core.system.threads import thread_count, using_threads
from ..fusion.fuse import AlignedAtlases, fuse
from ..geometry import Grid, Volume
from ..registration.matching import Anchors, Mismatch, Samples, Target

_STOPPING_SECONDS = 5.0
"""How long a run that ends early waits for the second process. The slowest kernel takes about three."""


@contextmanager
def compiling_ahead(threads: int | None) -> Iterator[None]:
    """Starts the second process once the block has to compile anything, and ends it with the block.

    None is started if the user has limited the ``threads``, or if there is only one core.
    """
    starter = _Starter(has_to_start=threads is None and thread_count() > 1)
    with closing(starter.process), event.install_listener("numba:compile", starter):
        try:
            yield
        finally:
            # Killing it while it stores a kernel could leave numba's cache pointing at older code.
            starter.process.ask_to_stop(_STOPPING_SECONDS)


class _Starter(event.Listener):
    """Starts its process when numba first compiles something. Loading from the cache does not count."""

    def __init__(self, *, has_to_start: bool) -> None:
        self.process = JobProcess()
        self._has_to_start = has_to_start

    def on_start(self, _event: event.Event) -> None:
        if self._has_to_start:
            self._has_to_start = False
            with suppress(JawSegError, OSError):  # The run then compiles everything itself.
                self.process.submit(compile_later_steps, None)

    def on_end(self, _event: event.Event) -> None:
        pass


def compile_later_steps(_job: None, progress: ProgressCallback) -> None:
    """Calls the kernels of the registration, the fusion, the convex step and the meshing, on a small ball.

    numba's cache has no lock. If two processes store one kernel for different types of arguments at the same
    moment, it mixes them up. So this function and a run must compile a kernel's types in the same order.
    """
    grid = Grid.spanning((-5, -5, -5), (5, 5, 5), 1.0)
    ball = np.linalg.norm(grid.points_mm(), axis=-1) < 4
    grey = Volume(ball.astype(np.float32), grid)
    labels = ball.view(np.uint8)[None]
    points = grid.points_mm()[ball]
    ones = np.ones(len(points), np.float32)
    band = Band.where(grid, ball)
    calls: list[Callable[[], object]] = [
        lambda: Mismatch(Samples(points, ones, ones, 0.0), Target(grey, grey), Anchors()).gain(points),
        lambda: Warp.linear(np.eye(4), grid).to_model(points),
        lambda: scatter(points, points, grid),
        lambda: fuse(grey, AlignedAtlases(labels, labels, 2), Parameters()),
        lambda: solve_memberships(np.zeros((len(band), 2)), band, ones),
        lambda: solve_memberships(np.zeros((len(band), 3)), band, ones),
        lambda: band.pieces(band.of(labels)),
        lambda: decimate(mask_surface(Volume(ball, grid)), 0.1),
    ]
    with using_threads(1):
        for number, call in enumerate(calls):
            progress("Compiling", number / len(calls))
            call()
