"""A segmentation, as it has been edited, into files or into an atlas library."""

import dataclasses
import uuid
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import InputError
from ..core.formats import names
from ..core.structures import EXTRAS, STRUCTURES
from ..core.system.backups import keeping_edits
from ..reading.label_names import report_names
from ..worker.job import Job
from . import cephalometry, extras, markups, references, results, segments
from .run import Run
from .volumes import RAS_TO_LPS, Node, image_from_volume, image_on_grid, is_warped, node_to_lps

_SINGLE_FILES = {"nifti": names.LABELS, "dicom": names.DICOM_SEG, "html": names.HTML_REPORT}
_EXTRA_SUFFIXES = {"nifti": ".nii.gz", "dicom": ".dcm"}
FORMATS = (*names.MESH_SUFFIXES, *_SINGLE_FILES)

_SOURCE = "CBCTJawSeg.Source"
_sources: dict[str, tuple[Path, Mapping[str, Any]]] = {}
"""Where opened scans came from. A path may name the patient, so a saved scene holds only the key."""


def remember_dicom_source(volume: Node, path: Path, options: Mapping[str, Any]) -> None:
    volume.SetAttribute(_SOURCE, key := uuid.uuid4().hex)
    _sources[key] = path, options


def dicom_source_of(volume: Node) -> tuple[Path, Mapping[str, Any]] | None:
    source = _sources.get(volume.GetAttribute(_SOURCE))
    return source if source and source[0].exists() else None


def file_names(node: Node, formats: Iterable[str]) -> list[str]:
    values = sorted(set(results.structure_values(node).values()))
    files = []
    for name in formats:
        if name not in FORMATS:
            raise InputError(f"Unknown format {name!r}. Known: {', '.join(FORMATS)}.")
        files += (
            [_SINGLE_FILES[name]] if name in _SINGLE_FILES else [names.mesh_name(v, name) for v in values]
        )
        for extra, other in extras.current(results.scan_of(node)).items():
            own = sorted(set(extras.values_of(other, extra).values()))
            if name in names.MESH_SUFFIXES:
                files += [names.mesh_name(value, name, EXTRAS[extra]) for value in own]
            elif own and name in _EXTRA_SUFFIXES:
                files.append(names.extra_name(extra, _EXTRA_SUFFIXES[name]))
    return files


def start_export(
    node: Node,
    folder: str | PathLike[str],
    formats: str | Iterable[str],
    *,
    dicom_source: str | PathLike[str] | None = None,
    overwrite: bool = False,
) -> Run:
    volume = results.scan_of(node)
    labels = _labels(node)
    formats = [name.lower() for name in ([formats] if isinstance(formats, str) else formats)]
    folder = Path(folder).expanduser().absolute()
    _check_free(folder, file_names(node, formats), overwrite)
    if is_warped(volume) and formats != ["dicom"]:
        raise InputError(
            "The scan is under a transform that bends or shears it. To export what you see, harden the "
            "transform on the scan and on the segmentation; to export what was scanned, remove it."
        )
    to_lps = node_to_lps(volume)
    edited = results.is_edited(node)
    dicom = None
    report = None
    image = image_on_grid(labels, volume, to_lps)
    nodes = extras.current(volume)
    further = {name: array for name, other in nodes.items() if (array := extras.labels_of(other, name)).any()}
    images = {name: image_on_grid(array, volume, to_lps) for name, array in further.items()}
    if "dicom" in formats:
        source = (Path(dicom_source), {}) if dicom_source else dicom_source_of(volume)
        if source is None:
            raise InputError("A DICOM SEG must refer to its series: give the scan's files as dicom_source.")
        # It lies on the series, so no transform of the scene is applied.
        dicom = {
            "scan": image_from_volume(volume, RAS_TO_LPS),
            "labels": image_on_grid(labels, volume, RAS_TO_LPS),
            "extras": {name: image_on_grid(array, volume, RAS_TO_LPS) for name, array in further.items()},
        }
        guided = edited or results.is_guided(node) or extras.are_corrected(volume)
        dicom |= {"source": source[0], "options": source[1], "edited": guided}
    if "html" in formats:
        stored = results.stored_result(node, image)
        if stored is not None and stored.landmarks:
            stored = dataclasses.replace(
                stored, landmarks=stored.landmarks | cephalometry.landmarks_of(volume)
            )
        if stored is not None and nodes:
            stored = dataclasses.replace(stored, extras=images, anatomy=extras.anatomy_of(volume))
        report = image_from_volume(volume, to_lps), stored

    def finish(files: dict[str, bytes]) -> list[Path]:
        _check_free(folder, files, overwrite)
        with ExitStack() as all_or_none:
            for name, content in files.items():
                all_or_none.enter_context(keeping_edits(folder / name)).write_bytes(content)
        return [folder / name for name in files]

    return Run(
        Job(
            "export", formats=formats, labels=image, extras=images, edited=edited, report=report, dicom=dicom
        ),
        finish,
    )


def start_add_to_library(
    node: Node,
    library: str | PathLike[str],
    *,
    name: str | None = None,
    replace: bool = False,
    accept_doubts: bool = True,
) -> Run:
    volume = results.scan_of(node)
    labels = _labels(node)
    to_lps = node_to_lps(volume)
    points = references.current(volume, markups.ROLE)
    job = Job(
        "add_atlas",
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


def _labels(node: Node) -> np.ndarray:
    labels = results.labels_of(node)
    if not labels.any():
        known = ", ".join(f'"{structure.name}"' for structure in STRUCTURES.values())
        raise InputError(f"The segmentation has nothing in a segment named {known}.")
    values = results.structure_values(node)
    report_names((n, name, values.get(key)) for n, (key, name) in enumerate(segments.names(node).items(), 1))
    return labels


def _check_free(folder: Path, files: Iterable[str], overwrite: bool) -> None:
    if not overwrite and (taken := [name for name in files if (folder / name).exists()]):
        raise InputError(f"The folder already holds {', '.join(taken)}. Choose another, or ask to overwrite.")
