"""Finds the user's tooth landmarks that lie on a crown which the labels give to the other jaw."""

import numpy as np

from ..core.landmark_types import DEFINITIONS
from ..core.structures import JAW_OF, MANDIBLE, MAXILLA
from ..geometry import Volume, bounding_box
from ..registration.head import AlignedHead

INTO_THE_CROWN_MM = {"upper": (0, 0, 2.0), "lower": (0, 0, -2.0)}
"""A cusp touches the other jaw's teeth, so the labels are read this far from it, in the model's axes."""
RADIUS_MM = 1.5
LEAST_SHARE = 0.8
"""A landmark is disputed if the other jaw has this share of the labelled voxels around that place."""
BONES = {"upper": (MAXILLA, MANDIBLE), "lower": (MANDIBLE, MAXILLA)}
"""By jaw, its own label and the other jaw's."""


def strokes_of_landmarks(head: AlignedHead, labels: Volume) -> Volume | None:
    """Return a small stroke of its own jaw under each disputed landmark, or None if there is none.

    The networks and the fusion follow only the scan, so without a stroke the landmark would change no label.
    """
    strokes = labels.with_array(np.zeros(labels.grid.shape, np.uint8))
    for name, mark in head.placed.items():
        is_followed = name in DEFINITIONS and name not in head.alignment.contradicted
        if not is_followed or not DEFINITIONS[name].on_tooth or mark.position_mm is None:
            continue
        jaw = DEFINITIONS[name].jaw
        own, other = BONES[jaw]
        centre_mm = mark.position_mm + head.alignment.head[jaw].matrix[:3, :3] @ INTO_THE_CROWN_MM[jaw]
        box = labels.grid.box_around([centre_mm], RADIUS_MM)
        in_ball = np.linalg.norm(labels.grid.crop(box).points_mm() - centre_mm, axis=-1) <= RADIUS_MM
        bones = np.array(JAW_OF, np.uint8)[labels.array[box]] * in_ball
        if np.count_nonzero(bones == other) > LEAST_SHARE * np.count_nonzero(bones):
            strokes.array[box][bones == other] = own
    if not head.placed or (painted := bounding_box(strokes.array > 0, 1)) is None:
        return None
    return strokes.crop(painted)
