"""A placed intraoral scan. These are plain values, which Slicer's own process can read."""

from dataclasses import dataclass

import numpy as np

from ...core.meshes.mesh import Mesh

FITTING_MM = 0.2
"""A tooth fits if half of its clean surface is this near to the mesh."""


@dataclass(frozen=True)
class ToothFit:
    """How far a crown's clean surface is from the mesh. Both are None if too little of it is clean."""

    median_mm: float | None = None
    percentile_90_mm: float | None = None

    @property
    def fits(self) -> bool:
        return self.median_mm is not None and self.median_mm < FITTING_MM

    @property
    def text(self) -> str:
        return "not given" if self.median_mm is None else f"{self.median_mm:.2f} mm"

    @property
    def remark(self) -> str:
        if self.median_mm is None:
            return "the CBCT does not show this crown cleanly"
        return "" if self.fits else "this crown differs between the scans"


@dataclass(frozen=True)
class Arch:
    """One jaw's intraoral scan, laid on the CBCT.

    Attributes:
        mesh: The mesh in the CBCT's coordinates.
        to_mesh: The 4 x 4 matrix that takes points of the CBCT to the mesh's own space.
        teeth: The fit of each tooth that the mesh covers, by FDI number.
        doubt: Why the placement must be checked, if it must.
    """

    mesh: Mesh
    to_mesh: np.ndarray
    teeth: dict[int, ToothFit]
    doubt: str = ""

    def summary(self, jaw: str) -> str:
        medians_mm = [tooth.median_mm for tooth in self.teeth.values() if tooth.median_mm is not None]
        text = f"The {jaw} scan is placed"
        if medians_mm:
            fitting = sum(tooth.fits for tooth in self.teeth.values())
            text += f": {fitting} of {len(medians_mm)} clean crowns fit"
            text += f", and their median distance is {np.median(medians_mm):.2f} mm"
        return f"{text}." + f" Check it in the slices, because {self.doubt}." * bool(self.doubt)
