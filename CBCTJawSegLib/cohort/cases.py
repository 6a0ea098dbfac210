"""Finds the scans in a folder, and the landmarks and strokes that belong to each; see docs/cohorts.md."""

import re
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from fnmatch import fnmatchcase
from pathlib import Path

from ..atlases.library import MARKER as LIBRARY_MARKER
from ..core.errors import InputError
from ..core.formats import names as result_names
from ..core.structures import EXTRAS
from ..reading.files import is_volume_file
from ..reading.folders import MARKUPS_SUFFIXES, stem_of, visible
from ..reading.quiet import quiet

BATCH_MARKER = ".batch.json"
SUMMARY = "summary.csv"
MEASUREMENTS = "measurements.csv"
_ROLE_ENDING = re.compile(r"(^|[ ._-])(landmarks?|strokes)$")


@dataclass(frozen=True)
class CaseFiles:
    """One scan, and the ``name`` of its result folder.

    It fails if it has several landmark or strokes files.
    """

    name: str
    scan: Path
    landmarks: tuple[Path, ...] = ()
    strokes: tuple[Path, ...] = ()


def find_cases(
    folder: Path, *, pattern: str | None = None, landmarks_folder: Path | None = None
) -> tuple[list[CaseFiles], list[Path]]:
    """Returns the cases in a fixed order, and the landmark and strokes files that belong to no scan."""
    for path, what in ((folder, "scans"), (landmarks_folder, "landmarks")):
        if path is not None and not path.is_dir():
            raise InputError(f"The folder of {what} was not found, or is not a folder.")

    def wanted(scan: Path) -> bool:
        spellings = scan.name, scan.relative_to(folder).as_posix()
        return any(fnmatchcase(text.casefold(), (pattern or "*").casefold()) for text in spellings)

    scans = list(_scans(folder))
    cases = _named([scan for scan in scans if wanted(scan)], folder)
    if not cases:
        raise InputError("No scan matches the pattern." if scans else "The folder holds no scans.")

    places = {folder, *(scan.parent for scan in scans if scan != folder), *filter(Path.is_dir, scans)}
    side_files = sorted(
        {p for place in {*places, landmarks_folder or folder} for p in visible(place) if _role(p)}
    )
    stems = {path: _ROLE_ENDING.sub("", stem_of(path).casefold()) for path in side_files}
    scans_in = Counter(scan.parent for scan in scans)

    def belongs(path: Path, scan: Path, name: str) -> bool:
        stem = (scan.name if scan.is_dir() else stem_of(scan)).casefold()
        if path.parent == landmarks_folder and stems[path] == name.casefold():
            return True
        if path.parent == scan.parent and stems[path] == stem:
            return True
        alone_there = path.parent == scan.parent != folder and scans_in[scan.parent] == 1
        is_unambiguous = not stems[path] or path.name.lower().endswith(MARKUPS_SUFFIXES)
        return is_unambiguous and (path.parent == scan or alone_there)

    # This includes the scans that the pattern leaves out.
    scan_stems = {(scan.parent, stem_of(scan).casefold()) for scan in scans}
    used: set[Path] = set()
    for index, case in enumerate(cases):
        own = [path for path in side_files if belongs(path, case.scan, case.name)]
        landmarks = tuple(path for path in own if _role(path) == "landmarks")
        cases[index] = replace(case, landmarks=landmarks, strokes=tuple(p for p in own if p not in landmarks))
        used.update(own)
    unused = [
        path for path in side_files if path not in used and (path.parent, stems[path]) not in scan_stems
    ]
    # A CSV file is reported only if it is named as landmarks. Others, such as a list of patients, are
    # ignored.
    return cases, [p for p in unused if p.suffix.lower() != ".csv" or stems[p] != stem_of(p).casefold()]


def _role(path: Path) -> str | None:
    if path.name.lower().endswith((*MARKUPS_SUFFIXES, ".csv")):
        return "landmarks"
    is_strokes = is_volume_file(path) and re.search(r"(^|[ ._-])strokes$", stem_of(path).casefold())
    return "strokes" if is_strokes else None


def _is_scan_file(path: Path) -> bool:
    name = path.name.lower()
    is_packed = is_volume_file(path) or (name.endswith(".zip") and not path.is_dir())
    return is_packed and not name.endswith(".seg.nrrd") and not _role(path)


def _users_files(folder: Path) -> list[Path]:
    """Lists a folder without the libraries and results that we wrote. A result may lie beside its scan."""
    paths = visible(folder)
    if (folder / BATCH_MARKER).is_file() or (folder / LIBRARY_MARKER).is_file():
        return []
    if (folder / result_names.STATE).is_file():
        ours = result_names.result_names(result_names.MESH_SUFFIXES, dicom_seg=True, extras=EXTRAS)
        return [path for path in paths if re.sub(r"\.backup-\d+", "", path.name) not in ours]
    return paths


def _scans(folder: Path) -> Iterator[Path]:
    series: set[str] = set()
    for path in _users_files(folder):
        if _is_scan_file(path):
            yield path
        elif path.is_dir():
            yield from _in_subfolder(path)
        elif not _role(path) and (key := _series_of(path)) and key not in series:
            series.add(key)
            yield path  # One slice stands for its series.


def _in_subfolder(folder: Path) -> list[Path]:
    """Returns the scan files at any depth. If there are none, the folder itself counts as one DICOM scan."""
    try:
        files = list(_files(folder))
    except InputError:
        return [folder]  # The folder then fails as one case, which reports the cause.
    has_directory = any(file.parent == folder and file.name.upper() == "DICOMDIR" for file in files)
    if any(map(_is_scan_file, files)) and not has_directory:
        return list(_scans(folder))
    return [folder] if not all(map(_role, files)) else []


def _files(folder: Path) -> Iterator[Path]:
    for path in _users_files(folder):
        yield from _files(path) if path.is_dir() else [path]


def _series_of(path: Path) -> str | None:
    """Returns a key that the slices of one DICOM series share, or None if the file is no DICOM image."""
    from pydicom import dcmread

    tags = ["SeriesInstanceUID", "NumberOfFrames", "Rows", "Modality"]
    with suppress(Exception), quiet():  # pydicom raises many kinds of error.
        header = dcmread(path, stop_before_pixels=True, force=True, specific_tags=tags)
        if header.get("Modality", "").startswith(("SEG", "RT", "SR", "PR", "KO", "DOC")):
            return None
        if "Rows" in header:
            return str(path if int(header.get("NumberOfFrames") or 1) > 1 else header.SeriesInstanceUID)
    # A broken .dcm file becomes a case, so that its failure is reported.
    return str(path) if path.suffix.lower() == ".dcm" else None


def _named(scans: list[Path], folder: Path) -> list[CaseFiles]:
    """Names each case after its path, or after its subfolder if it is the only scan there."""
    parts = [scan.relative_to(folder).parts for scan in scans]
    beneath = Counter(path[:depth] for path in parts for depth in range(1, len(path) + 1))
    preferred_names = []
    for scan, path in zip(scans, parts, strict=True):
        depth = next(depth for depth in range(1, len(path) + 1) if beneath[path[:depth]] == 1)
        last = stem_of(scan) if depth == len(path) and not scan.is_dir() else path[depth - 1]
        preferred_names.append("_".join([*path[: depth - 1], last]).rstrip(". ") or "scan")
    shared = Counter(preferred.casefold() for preferred in preferred_names)
    cases = []
    taken = {SUMMARY, MEASUREMENTS}
    for scan, path, preferred in zip(scans, parts, preferred_names, strict=True):
        name = preferred if shared[preferred.casefold()] == 1 else "_".join(path).replace(".", "_")
        while name.casefold() in taken:  # Windows and macOS ignore letter case.
            name += "_"
        taken.add(name.casefold())
        cases.append(CaseFiles(name, scan))
    return cases
