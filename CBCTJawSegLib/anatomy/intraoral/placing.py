"""Places one arch on its jaw, or says why it does not belong there."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ...core.errors import InputError
from ...core.meshes.mesh import Mesh
from ...core.system.threads import thread_map
from .clouds import Cloud
from .crowns import Crowns
from .fitting import Fit, best_fit
from .pairs import pose_of_pairs
from .voting import PairTable

EXTENT_MM = (15.0, 160.0)
"""The least and the largest size of a mesh: from two teeth to a cast on a large base."""
_UNITS_MM = {
    "metres": 1000.0,
    "centimetres": 10.0,
    "inches": 25.4,
    "tenths of a millimetre": 0.1,
    "micrometres": 0.001,
}
MISFITS_MM = {3: 0.12, 9: 0.24}
"""By the number of clean crowns: the largest accepted mean of their median distances. Two are too few.

Three teeth of another patient can fit to 0.16 mm, but a whole row only to 0.35 mm.
"""
GUIDED_MISFIT_MM = 0.3
"""Up to this, a fit that the user has guided is accepted with a doubt."""
CHANGED_MM = 0.5
"""Each crown's distance is capped at this, so that one restored tooth cannot reject the mesh."""
MIRROR_LEAD = 1.3
"""The mesh must score this many times its mirror image. For another patient's mesh, the two are alike."""


def place(
    mesh: Mesh, jaw: str, crowns_of: Callable[[str], Crowns], pairs: ArrayLike | None = None
) -> tuple[Fit, str]:
    """Return the fit of one jaw's mesh, and why it must be checked, if it must.

    Args:
        crowns_of: Gives the crowns of "upper" or "lower".
        pairs: An array (n, 2, 3) of at least three points on the mesh, each with the same point in the CBCT.
    """
    _check_units(mesh, jaw)
    start = None if pairs is None else pose_of_pairs(np.asarray(pairs, float), jaw)
    crowns = crowns_of(jaw)
    cloud = Cloud.on(mesh)

    def search(on: Crowns) -> Fit:
        return best_fit(
            on, cloud, [start] if start is not None and on is crowns else PairTable(on.cloud).poses(cloud)
        )

    # A row of teeth is nearly symmetric, so a good fit alone does not show that the mesh is not mirrored.
    fit, mirrored = thread_map(search, [crowns, crowns.mirrored()])
    if is_convincing(fit) and fit.score > MIRROR_LEAD * mirrored.score:
        return fit, ""
    if is_convincing(mirrored) and mirrored.score > MIRROR_LEAD * fit.score:
        raise InputError(
            f"The {jaw} mesh is mirrored: it fits only with left and right exchanged. Export it again."
        )
    other = "lower" if jaw == "upper" else "upper"
    if _fits_jaw(other, crowns_of, search):
        raise InputError(f"The {jaw} mesh is of the wrong jaw: it fits the {other} teeth.")
    judged = len(_medians_mm(fit))
    could_fit = judged < min(MISFITS_MM) or np.mean(_medians_mm(fit)) < GUIDED_MISFIT_MM
    if start is not None and could_fit and fit.teeth and MIRROR_LEAD * fit.score > mirrored.score:
        return fit, "too few crowns fit closely to confirm your points"
    advice = "check the pairs of points" if start is not None else "guide it with three pairs of points"
    if could_fit:
        raise InputError(
            f"The {jaw} mesh cannot be placed with certainty: it shares too few clean crowns with the CBCT, "
            f"or it is another patient's. If it is this patient's, {advice}."
        )
    fitting = sum(tooth.fits for tooth in fit.teeth.values())
    raise InputError(
        f"The {jaw} mesh seems to be another patient's: at best {fitting} of {judged} crowns fit it. "
        f"If it is this patient's, and the teeth have not moved between the scans, {advice}."
    )


def _medians_mm(fit: Fit) -> list[float]:
    return [min(one.median_mm, CHANGED_MM) for one in fit.teeth.values() if one.median_mm is not None]


def is_convincing(fit: Fit) -> bool:
    """Whether enough crowns fit closely enough to show that the mesh lies in its right place."""
    medians_mm = _medians_mm(fit)
    limit_mm = np.interp(len(medians_mm), list(MISFITS_MM), list(MISFITS_MM.values()))
    return len(medians_mm) >= min(MISFITS_MM) and bool(np.mean(medians_mm) < limit_mm)


def _fits_jaw(jaw: str, crowns_of: Callable[[str], Crowns], search: Callable[[Crowns], Fit]) -> bool:
    try:
        return is_convincing(search(crowns_of(jaw)))
    except InputError:  # That jaw has no crowns in the CBCT.
        return False


def _check_units(mesh: Mesh, jaw: str) -> None:
    some = mesh.vertices_mm[mesh.triangles[:: 1 + len(mesh.triangles) // 50_000].ravel()].astype(float)
    extent = float(np.ptp(some @ np.linalg.eigh(np.cov(some.T))[1], axis=0).max())
    if not EXTENT_MM[0] <= extent <= EXTENT_MM[1]:
        units = [name for name, mm in _UNITS_MM.items() if 35 < extent * mm < 100]
        guess = f" It may be in {' or '.join(units)}." * bool(units)
        raise InputError(
            f"The {jaw} mesh is {extent:.4g} units across, so its units are not millimetres, or it is not "
            f"a row of teeth.{guess} Export it in millimetres."
        )
