"""The step that applies a person's strokes and edits to the labels of the jaws, during a run."""

from dataclasses import replace

import numpy as np

from ..case.corrections import Corrections
from ..case.painted import apply_edits
from ..convex.disputes import strokes_of_landmarks
from ..convex.labelling import Labelled
from ..convex.strokes import PAINTED_CONFIDENCE, obey_strokes, wanted_labels
from ..core.filters import dilate
from ..core.numerics.labels import marks_on, nearest_labels
from ..core.structures import JAWS_MAP, LOWER_TEETH, STROKES, TOOTH_STROKE, UPPER_TEETH
from ..geometry import Volume
from ..registration.head import AlignedHead


def apply_corrections(
    head: AlignedHead, labelled: Labelled, *, strokes: Volume | None = None, edits: Volume | None = None
) -> Labelled:
    """Apply the user's strokes, which spread, and then the edits, which change only their own voxels.

    Before those, a tooth landmark that the user has placed on the other jaw's crown acts as a stroke.
    """
    labels = labelled.labels
    if (disputed := strokes_of_landmarks(head, labels)) is not None:
        labels = obey_strokes(labels, head.scan.grey, disputed)
    if strokes is not None:
        labels = obey_strokes(labels, head.scan.grey, strokes)
    if edits is not None:
        labels = labels.copy()
        apply_edits(edits, labels)
        box = labels.grid.box_around(edits.grid.corners_mm(), 0)
        labels.confidence[box][nearest_labels(edits, labels.grid.crop(box)) > 0] = PAINTED_CONFIDENCE
    return replace(labelled, labels=labels)


def enforce_corrections(corrections: Corrections, labels: Volume) -> None:
    """Make labels on the scan's own upright grid obey every painted or edited voxel, in place."""
    if (strokes := corrections.strokes) is not None:
        part = labels.crop(labels.grid.box_around(strokes.grid.corners_mm(), 2))
        painted = marks_on(strokes, part.grid)
        row = np.where(dilate(part.array == UPPER_TEETH, 2), UPPER_TEETH, LOWER_TEETH)
        for value in STROKES:
            here = painted == value
            part.array[here] = wanted_labels(part.array[here], value, row[here] * (value == TOOTH_STROKE))
    if JAWS_MAP in corrections.edits:
        apply_edits(corrections.edits[JAWS_MAP], labels)
