"""In the first run after installing, a second process compiles the later steps while the first ones run.

numba holds the interpreter while it compiles, so a second thread would gain nothing. The process leaves its
work in numba's cache, where the run finds it. It is given no patient's data.
"""

from collections.abc import Iterator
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


@contextmanager
def compiling_ahead(threads: int | None) -> Iterator[None]:
    """Starts the second process once the block has to compile anything, unless it may use only one core.

    The process ends with the block.
    """
    with using_threads(threads):
        starter = _Starter(has_to_start=thread_count() > 1)
    with closing(starter.process), event.install_listener("numba:compile", starter):
        yield


class _Starter(event.Listener):
    """numba tells it of each compilation, but not of code that is loaded from the cache."""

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


def compile_later_steps(_job: None, _progress: ProgressCallback) -> None:
    """Calls the kernels of the registration, the fusion, the convex step and the meshing, on a small ball.

    numba's cache has no lock, and mixes up two versions of a kernel that are stored at the same moment. So a
    kernel that is compiled for several types belongs here only if a run needs those in the same order.
    """
    grid = Grid.spanning((-5, -5, -5), (5, 5, 5), 1.0)
    ball = np.linalg.norm(grid.points_mm(), axis=-1) < 4
    grey = Volume(ball.astype(np.float32), grid)
    labels = ball.view(np.uint8)[None]
    points = grid.points_mm()[ball]
    ones = np.ones(len(points), np.float32)
    band = Band.where(grid, ball)
    with using_threads(1):
        Mismatch(Samples(points, ones, ones, 0.0), Target(grey, grey), Anchors()).gain(points)
        Warp.linear(np.eye(4), grid).to_model(points)
        scatter(points, points, grid)
        fuse(grey, AlignedAtlases(labels, labels, 2), Parameters())
        for classes in (2, 3):
            solve_memberships(np.zeros((len(band), classes)), band, ones)
        band.pieces(band.of(labels))
        decimate(mask_surface(Volume(ball, grid)), 0.1)
