"""Seating the condyles.

A model condyle can slide along the neck of the real one at almost no cost, and stop short of its head. The
skull's fit knows where the joint is, so that is tried as well, and the scan around the joint decides.
"""

from collections.abc import Mapping

import numpy as np

from ..geometry import Grid, apply
from ..sampling import sample
from ..threads import thread_map
from .deformable import fit_deformation
from .jaws import Targets, Warps, unexplained
from .template import Template
from .warp import Warp

HEADS_MM = np.array([[-47.0, 55.0, 35.0], [47.0, 55.0, 35.0]], np.float32)
"""The middle of the right and the left condyle in the model."""
SEATS_MM = ((0, 0, 0), (0, -2, -3.5), (0, -10, -6))
"""From its place in closed bite: in the fossa, loose, and on the eminence as when the mouth is open."""
REACH_MM = 22.0


def seat_condyles(templates: Mapping[str, Template], targets: Targets, warps: Warps) -> Warp:
    """The mandible's warp, with each condyle wherever the two jaws together explain the joint best."""
    lower, target = warps["lower"], targets[2.0]
    seats = [warps["upper"].to_scan(HEADS_MM + np.array(seat, np.float32)) for seat in SEATS_MM]
    if not (target.trust_at(seats[0]) > 0.5).any():
        return lower
    points, back = lower.field.grid.points_mm(), np.linalg.inv(lower.matrix)
    # The pull fades down the ramus, and spares the coronoid process.
    shares = np.stack(
        [
            np.exp(
                -np.square(
                    np.linalg.norm((points - head) * np.array([1, 1.4, 0.8], np.float32), axis=-1) / REACH_MM
                )
            )
            for head in HEADS_MM
        ],
        axis=-1,
    )

    def settle(goals_mm: np.ndarray) -> Warp:
        pull = (apply(back, goals_mm) - apply(back, lower.to_scan(HEADS_MM))).astype(np.float32)
        warp = Warp(lower.matrix, lower.field.holding(lower.field.array + shares @ pull))
        samples = unexplained("lower", 2.0, templates, {**warps, "lower": warp})
        rami = samples.weighted((samples.points_mm[:, 1] > 30) & (samples.points_mm[:, 2] > 0))
        return fit_deformation(rami, target, warp, bumps_mm={14.0: 1.5}, iterations=15)

    choices = [lower, *thread_map(settle, seats)]
    field = lower.field.array.copy()
    for side, fossa in enumerate(seats[0]):
        joint = Grid.spanning(fossa - 20, fossa + 20, 1.5).points_mm().reshape(-1, 3)
        seen, trust = sample(target.feature, joint).clip(0), target.trust_at(joint)
        skull = _expected(templates["upper"], warps["upper"], joint)
        drawn = [np.maximum(skull, _expected(templates["lower"], warp, joint)) for warp in choices]
        gain = (trust * seen) @ drawn[0] / ((trust * drawn[0]) @ drawn[0] + 1e-3)
        errors = [trust @ np.square(seen - gain * picture) for picture in drawn]
        best = choices[int(np.argmin(errors))]
        field += np.minimum(20 * shares[..., side, None], 1) * (best.field.array - lower.field.array)
    return Warp(lower.matrix, lower.field.holding(field))


def _expected(template: Template, warp: Warp, scan_mm: np.ndarray) -> np.ndarray:
    image = template.image.holding(np.nan_to_num(template.image.array).clip(0))
    return sample(image, warp.to_model(scan_mm), outside=0)
