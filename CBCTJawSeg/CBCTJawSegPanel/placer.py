"""Follows the user's clicks while points are being placed with the mouse."""

from collections.abc import Callable

import qt

from CBCTJawSegLib.scene.placing import MousePlacement

_POLL_MS = 100


class Placer:
    """Polls one ``placement`` at a time until it is done. ``onStep`` is called as each point's turn comes."""

    def __init__(self, act: Callable[..., None]) -> None:
        self.placement: MousePlacement | None = None
        self.onStep: Callable[[MousePlacement], None] = lambda _placement: None
        self._announcedStep = -1
        self._timer = qt.QTimer()
        self._timer.setInterval(_POLL_MS)
        self._timer.connect("timeout()", lambda: act(self._poll))

    def start(self, placement: MousePlacement) -> None:
        self.placement = placement
        self._announcedStep = -1
        self._timer.start()
        self._poll()

    def keep(self) -> None:
        self._do(MousePlacement.keep)

    def skip(self) -> None:
        self._do(MousePlacement.skip)

    def stop(self) -> None:
        self._do(MousePlacement.stop)

    def _do(self, step: Callable[[MousePlacement], None]) -> None:
        if self.placement is not None:
            step(self.placement)
            self._poll()

    def _poll(self) -> None:
        if (placement := self.placement) is None:
            return
        placement.update()
        if placement.label is None:
            self.placement = None
            self._timer.stop()
        elif placement.step != self._announcedStep:
            self._announcedStep = placement.step
            self.onStep(placement)
