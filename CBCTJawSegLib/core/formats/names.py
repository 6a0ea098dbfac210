"""The names of the files in a result folder."""

from collections.abc import Collection, Iterable

from ..errors import InputError
from ..structures import EXTRAS, STRUCTURES, Structures

LABELS = "labels.nii.gz"
SEGMENTATION = "segmentation.seg.nrrd"
LANDMARKS = "landmarks.mrk.json"
PREVIEW = "preview.png"
REPORT = "report.json"
HTML_REPORT = "report.html"
STATE = "state.npz"
DICOM_SEG = "segmentation.dcm"
MESH_SUFFIXES = {"stl": ".stl", "obj": ".obj", "gltf": ".glb"}


def mesh_name(value: int, mesh_format: str, structures: Structures = STRUCTURES) -> str:
    """Returns the file name of a structure's mesh, such as "mandible.stl"."""
    if mesh_format.lower() not in MESH_SUFFIXES:
        raise InputError(f"Unknown mesh format {mesh_format!r}. Known: {', '.join(MESH_SUFFIXES)}.")
    return structures[value].key + MESH_SUFFIXES[mesh_format.lower()]


def extra_name(extra: str, suffix: str = ".nii.gz") -> str:
    """Returns the file name of a further label map, such as "teeth.nii.gz"."""
    return extra + suffix


def result_names(mesh_formats: Iterable[str], dicom_seg: bool, extras: Collection[str] = ()) -> list[str]:
    """Returns the name of every file that a result with these options may write."""
    maps = [STRUCTURES, *(EXTRAS[name] for name in extras)]
    meshes = [mesh_name(value, form, own) for form in mesh_formats for own in maps for value in own]
    more = [file for name in extras for file in [extra_name(name), *[extra_name(name, ".dcm")] * dicom_seg]]
    fixed = [REPORT, LABELS, SEGMENTATION, LANDMARKS, PREVIEW, HTML_REPORT, STATE]
    return fixed + meshes + [DICOM_SEG] * dicom_seg + more
