"""Exports a segmentation node, as it has been edited, into files or into an atlas library."""

import uuid
from collections.abc import Iterable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..analysis import exporting
from ..case.case import Case
from ..core.errors import InputError
from ..core.structures import JAWS_MAP, STRUCTURES
from ..reading.label_names import report_names
from ..worker import tasks
from ..worker.job import Job
from . import analyses, cases, cephalometry, extras, markups, references, results, segments
from .run import Run
from .volumes import RAS_TO_LPS, Node, image_from_volume, image_on_grid, is_warped, node_to_lps

_SOURCE = "CBCTJawSeg.Source"
_sources: dict[str, tuple[Path, Mapping[str, Any]]] = {}
"""The path and the reading options of each DICOM scan that was opened, by a random key.

A path may name the patient, so a saved scene holds only the key.
"""


def remember_dicom_source(volume: Node, path: Path, options: Mapping[str, Any]) -> None:
    key = uuid.uuid4().hex
    volume.SetAttribute(_SOURCE, key)
    _sources[key] = path, options


def dicom_source_of(volume: Node) -> tuple[Path, Mapping[str, Any]] | None:
    source = _sources.get(volume.GetAttribute(_SOURCE))
    return source if source and source[0].exists() else None


def file_names(node: Node, order: exporting.Order) -> list[str]:
    """Return the names of the files that exporting this segmentation may write."""
    values = {JAWS_MAP: set(results.structure_values(node).values())}
    for name, other in cases.structures_of(results.scan_of(node)).items():
        values[name] = set(extras.values_of(other, name).values())
    return order.file_names(values)


def order_for(
    node: Node, formats: str | Iterable[str], structures: str | Iterable[str] | None = None, **more: Any
) -> exporting.Order:
    """The arguments are those of :func:`..analysis.exporting.export_result`."""
    results.scan_of(node)
    return exporting.Order.of(formats, structures, results.parameters_of(node), **more)


def start_export(
    node: Node,
    folder: str | PathLike[str],
    order: exporting.Order,
    *,
    dicom_source: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Run:
    volume = results.scan_of(node)
    arrays = {JAWS_MAP: _jaw_labels(node)}
    target = Path(folder).expanduser().absolute()
    exporting.check_names_free(target, file_names(node, order), overwrite)
    if is_warped(volume) and order.formats != ("dicom",):
        raise InputError(
            "The scan is under a transform that bends or shears it. To export what you see, harden the "
            "transform on the scan and on the segmentation; to export what was scanned, remove it."
        )
    case = cases.case_of(node) if results.quality_of(node) else None
    for name, other in extras.current(volume).items():
        if order.formats_of(name) and (array := extras.labels_of(other, name)).any():
            arrays[name] = array
    result = None
    if order.needs_result:
        result = analyses.edited_result(node)
    elif case and "html" in order.formats:
        result = cases.without_stored_case(cephalometry.measured_result(node))
    content = exporting.Content(
        maps=_as_images(arrays, volume, node_to_lps(volume)),
        result=result,
        scan=image_from_volume(volume, node_to_lps(volume)) if order.needs_scan else None,
        edited=cases.has_edited_maps(node),
        dicom=_dicom_content(node, case, arrays, dicom_source) if "dicom" in order.formats else None,
    )
    job = Job(tasks.EXPORT, order=order, content=content)
    return Run(job, lambda files: exporting.put_files(files, target, overwrite))


def start_add_to_library(
    node: Node,
    library: str | PathLike[str],
    *,
    name: str | None = None,
    replace: bool = False,
    accept_doubts: bool = True,
) -> Run:
    volume = results.scan_of(node)
    labels = _jaw_labels(node)
    to_lps = node_to_lps(volume)
    points = references.current(volume, markups.ROLE)
    job = Job(
        tasks.ADD_ATLAS,
        library=Path(library),
        scan=image_from_volume(volume, to_lps),
        labels=image_on_grid(labels, volume, to_lps),
        label_map={value: value for value in STRUCTURES if (labels == value).any()},
        landmarks=markups.landmarks_for(volume) if markups.edited_labels(points) else None,
        name=name,
        replace=replace,
        accept_doubts=accept_doubts,
    )
    return Run(job)


def _jaw_labels(node: Node) -> np.ndarray:
    """Return the labels of the jaws, and log which segments with other names were counted or left out."""
    labels = results.labels_of(node)
    if not labels.any():
        known = ", ".join(f'"{structure.name}"' for structure in STRUCTURES.values())
        raise InputError(f"The segmentation has nothing in a segment named {known}.")
    values = results.structure_values(node)
    report_names((n, name, values.get(key)) for n, (key, name) in enumerate(segments.names(node).items(), 1))
    return labels


def _as_images(arrays: Mapping[str, np.ndarray], volume: Node, to_lps: np.ndarray) -> exporting.LabelMaps:
    return {name: image_on_grid(array, volume, to_lps) for name, array in arrays.items()}


def _dicom_content(
    node: Node, case: Case | None, arrays: Mapping[str, np.ndarray], given_source: str | PathLike[str] | None
) -> exporting.DicomContent:
    """A DICOM SEG lies on its source series, so no transform of the scene is applied to it."""
    volume = results.scan_of(node)
    remembered = None if given_source else dicom_source_of(volume)
    source, read_options = remembered or (exporting.checked_dicom_source(given_source), {})
    return exporting.DicomContent(
        scan=image_from_volume(volume, RAS_TO_LPS),
        maps=_as_images(arrays, volume, RAS_TO_LPS),
        source=source,
        read_options=read_options,
        edited=results.is_edited(node) or results.is_guided(node) or bool(case and case.corrections),
        guesses=case.result.anatomy.guesses if case else frozenset(),
    )
