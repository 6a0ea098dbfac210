"""The analyses that Slicer can run. An entry here is all that connects one to the worker and the scene.

Slicer's own process cannot import the analyses, because they load numba. So an entry gives its function by
name, and states what Slicer must know before the worker starts.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from . import files


@dataclass(frozen=True)
class Analysis:
    """One analysis.

    Attributes:
        function: "module:name" within CBCTJawSegLib. It is called with keyword arguments: those in
            ``takes``, the user's options, ``progress``, and, if there are ``files``, ``folder`` and
            ``overwrite``. It returns :class:`.findings.Findings`.
        takes: What it needs from the scene: the ``result`` as edited, the ``scan`` image, and whether the
            labels were ``edited``.
        files: The names of all the files that it can write.
        finds_points: Whether it finds the cephalometric points.
    """

    function: str
    takes: Sequence[Literal["result", "scan", "edited"]] = ("result", "scan")
    files: Sequence[str] = ()
    finds_points: bool = False


POINTS = Analysis("analysis.measuring:run_points", finds_points=True)
PANORAMA = Analysis("analysis.measuring:run_panorama")
ASYMMETRY = Analysis("analysis.distances:run_asymmetry")
MEASUREMENTS = Analysis(
    "analysis.measuring:run_measurements", takes=("result", "scan", "edited"), files=files.OF_MEASURING
)
WORKUP = Analysis("analysis.sites:run_workup", takes=("result",))
SITES = Analysis("analysis.sites:run_sites", files=files.OF_SITES)
PLACING = Analysis("analysis.intraoral:run_placing")
FIT_MAPS = Analysis("analysis.intraoral:run_fit_maps")
COMPARISON = Analysis("analysis.change_report:run_comparison", takes=(), files=files.OF_COMPARING)
"""It works on two scans, which :func:`CBCTJawSegLib.scene.comparing.start_compare` supplies."""


def printing(frame: str | None) -> Analysis:
    """Return the models for printing. Their files are named after the head frame, if there is one."""
    return Analysis("analysis.printing:run_printing", takes=("result",), files=files.of_printing(frame))


def straightening(frame: str) -> Analysis:
    """Return the export in a head frame. It depends on the frame, because the files are named after that."""
    return Analysis("analysis.straightening:run_straightening", files=files.of_straightening(frame))
