"""Writes one label map in any of the file formats. Result folders and every kind of export go this way.

A label map is either that of the jaws, named ``JAWS_MAP``, or one of the further ones in ``EXTRAS``. Slicer's
own process asks for the names of the files, so the writers are imported only when they are needed.
"""

from collections.abc import Callable, Collection, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import SimpleITK as sitk

from ..core.formats import names
from ..core.structures import JAWS_MAP, LABEL_MAPS
from .volumes import UNMOVED, write_labels

if TYPE_CHECKING:
    from pydicom import Dataset

    from ..anatomy.cephalometry.planes import HeadFrame

LABEL_MAP_FORMATS = (*names.MESH_SUFFIXES, "nifti", "dicom")


def label_map_files(map_name: str, values: Collection[int], file_format: str) -> list[str]:
    """Return the names of the files, in one format, of a label map that holds these values."""
    if file_format in names.MESH_SUFFIXES:
        return [names.mesh_name(value, file_format, LABEL_MAPS[map_name]) for value in sorted(values)]
    return [_volume_file(map_name, file_format)] if values or map_name == JAWS_MAP else []


def write_label_map(
    map_name: str,
    labels: sitk.Image,
    formats: Sequence[str],
    path_for: Callable[[str], Path],
    *,
    frame: "HeadFrame | None" = None,
    dicom_sources: "Sequence[Dataset]" = (),
    edited: bool = False,
    guesses: Collection[int] = (),
) -> None:
    """Write a label map in each of ``formats``, which are among ``LABEL_MAP_FORMATS``.

    Args:
        path_for: Takes a file's usual name, and returns the path to write it to.
        frame: The head frame to put the meshes and the NIfTI file in.
        dicom_sources: The headers of the series that a DICOM SEG refers to.
        edited: Whether a person has corrected the labels, which a DICOM SEG states.
        guesses: The teeth's numbers that are guesses, which it states too.
    """
    structures = LABEL_MAPS[map_name]
    if mesh_formats := [name for name in formats if name in names.MESH_SUFFIXES]:
        from ..core.meshes.surfaces import build_surfaces
        from .meshes import write_surfaces

        surfaces = build_surfaces(labels, structures)
        if frame:
            surfaces = {value: surface.moved(frame.scan_to_head) for value, surface in surfaces.items()}
        write_surfaces(surfaces, path_for, mesh_formats, structures, frame.name if frame else None)
    if "nifti" in formats:
        path = path_for(_volume_file(map_name, "nifti"))
        write_labels(labels, path, structures, moved_by=frame.scan_to_head if frame else UNMOVED)
    if "dicom" in formats:
        from .dicom_seg import write_dicom_seg

        path = path_for(_volume_file(map_name, "dicom"))
        own = guesses if map_name == "teeth" else ()
        write_dicom_seg(labels, dicom_sources, path, edited=edited, structures=structures, guesses=own)


def _volume_file(map_name: str, file_format: str) -> str:
    if file_format == "dicom":
        return names.DICOM_SEG if map_name == JAWS_MAP else names.extra_name(map_name, ".dcm")
    return names.LABELS if map_name == JAWS_MAP else names.extra_name(map_name)
