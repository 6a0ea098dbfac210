"""Reads a user's label file into our values, and puts it on the grid of its scan."""

from os import PathLike
from typing import Any

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError
from ..core.numerics.labels import on_grid
from ..core.structures import NO_DATA, STRUCTURES
from ..geometry import Grid, apply
from ..reading.labels import has_named_segments, read_labels
from .label_map import LabelMapLike, apply_label_map, parse_label_map

MOST_OUTSIDE = 0.02
"""The share of the labelled voxels that may lie outside the scan's field."""

_GEOMETRY = ("spacing_mm", "slice_spacing_mm", "orientation")


def mapped_labels(
    labels: sitk.Image | str | PathLike[str],
    label_map: LabelMapLike | None,
    *,
    may_be_empty: bool = False,
    for_atlas: bool = False,
    **scan_options: Any,
) -> sitk.Image:
    """Returns the labels in our values. Geometry that the user states for the scan applies to them too."""
    values = None if label_map is None else parse_label_map(label_map)
    if not isinstance(labels, sitk.Image):
        by_name = values is None and has_named_segments(labels)
        if by_name:
            values = {value: value for value in (*STRUCTURES, NO_DATA)}
        stated = {name: value for name, value in scan_options.items() if name in _GEOMETRY}
        labels = read_labels(labels, by_name=by_name, for_atlas=for_atlas, **stated)
    return apply_label_map(labels, values, may_be_empty=may_be_empty)


def on_scan(labels: sitk.Image, scan: sitk.Image) -> sitk.Image:
    """Resamples the labels to the scan's grid. Their own grid may differ, but they must lie in its field."""
    if not labels.IsSameImageGeometryAs(scan):
        array = sitk.GetArrayViewFromImage(labels)
        labelled = np.flatnonzero(array)
        sample = np.unravel_index(labelled[:: 1 + len(labelled) // 100_000], array.shape)
        index = apply(Grid.of(scan).mm_to_index @ Grid.of(labels).index_to_mm, np.column_stack(sample))
        outside = ((index < -1) | (index > scan.GetSize()[::-1])).any(axis=1).mean()
        if outside > MOST_OUTSIDE:
            raise InputError(
                f"The labels do not lie on the scan: {outside:.0%} of them are outside its field. "
                "Are they of another scan, or saved without its origin and orientation?"
            )
    placed = sitk.Image(on_grid(labels, scan))
    placed.CopyInformation(scan)
    return placed
