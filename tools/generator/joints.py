"""Labels the jaw joints of a head CT again, because its rough labels may give the condyle to the skull."""

from dataclasses import replace

import numpy as np
import SimpleITK as sitk
from scipy import ndimage

from CBCTJawSegLib.core.filters import distance_mm
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.core.structures import MANDIBLE, MAXILLA
from CBCTJawSegLib.geometry import Volume, apply
from CBCTJawSegLib.model.coordinates import CONDYLES_MM

from ..head_model.subjects import Subject, solid

AROUND_MM = 26.0
DENSE = 0.17
"""A normalised grey value between that of the joint's disc and that of the thinnest cortex."""
CORTEX = 0.4
SURELY_SKULL_MM = 12.0
"""The skull's rough label is believed this far from the mandible's."""
JOINT_SPACE_MM = 6.0


def with_open_joints(head: Subject, to_head: np.ndarray) -> Subject:
    """``to_head`` is the matrix from the model to the head."""
    assert head.grey is not None
    labels = head.labels.with_array(head.labels.array.copy())
    for condyle_mm in apply(to_head, CONDYLES_MM):
        part = labels.crop(labels.grid.box_around([condyle_mm], AROUND_MM))
        _open_joint(part, Resampler(part.grid).values(head.grey).array)
    return replace(head, labels=labels)


def _open_joint(labels: Volume, grey: np.ndarray) -> None:
    """The mandible is followed up its cortex. The soft tissue around it is then the joint space. In place."""
    was_mandible = labels.array == MANDIBLE
    is_far = distance_mm(labels.with_array(was_mandible)) > SURELY_SKULL_MM
    markers = np.where((grey > CORTEX) & (was_mandible | is_far), labels.array, 0)
    relief = sitk.GetImageFromArray(np.round(-50 * grey.clip(0, 1.5)).astype(np.int16))
    basins = sitk.MorphologicalWatershedFromMarkers(
        relief, sitk.GetImageFromArray(markers), markWatershedLine=False
    )
    dense = (grey > DENSE) & (labels.array > 0)
    shell = dense & (sitk.GetArrayFromImage(basins) == MANDIBLE) & ~is_far
    mandible = solid(labels.with_array(shell), reach_mm=14, blocked=dense & ~shell) | was_mandible & ~dense
    steps = round(JOINT_SPACE_MM / labels.grid.spacing_mm.max())
    joint_space = ndimage.binary_dilation(mandible, iterations=steps, mask=~dense)
    labels.array[joint_space & (labels.array == MAXILLA)] = 0
    labels.array[mandible] = MANDIBLE
