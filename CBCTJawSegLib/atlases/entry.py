"""One atlas of a library, which is a folder; docs/atlases.md describes its files.

Each data file has its checksum in its name, and never changes. ``atlas.json`` says which of them belong to
the atlas. A change takes effect when that one file is replaced, so a process that is killed at any moment
leaves either the old atlas or the new one.
"""

import json
import re
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any
from zipfile import BadZipFile

import numpy as np
import SimpleITK as sitk

from ..core.errors import InputError, JawSegError
from ..core.formats.archives import write_arrays
from ..core.landmark_types import BY_HAND, Landmark, Landmarks
from ..core.numerics.labels import structure_boxes
from ..core.progress import SILENT, Progress
from ..core.structures import STRUCTURES
from ..core.system.atomic import PARTIAL, atomic_file, explain_write_errors, rename
from ..core.system.digests import digest, file_digest, voxel_digest
from ..core.system.locks import locked
from ..reading.labels import read_labels
from ..reading.scan import read_scan
from ..writing.volumes import write_image

RECORD = "atlas.json"
_SUFFIXES = {"scan": ".nrrd", "labels": ".nrrd", "prepared": ".npz"}
_FILE = re.compile(r"(scan|labels|prepared)-([0-9a-f]{16})\.(nrrd|npz)")


@dataclass(frozen=True)
class Preparation:
    """What registering an atlas gives; see :func:`CBCTJawSegLib.atlases.preparing.prepare_atlas`."""

    identity: str
    arrays: Mapping[str, np.ndarray]
    landmarks: Landmarks
    doubts: tuple[str, ...]

    @classmethod
    def of(
        cls,
        scan: sitk.Image,
        labels: sitk.Image,
        landmarks: Landmarks | None,
        threads: int | None,
        progress: Progress,
    ) -> "Preparation":
        from .preparing import preparation_id, prepare_atlas  # These load numba.

        arrays, found, doubts = prepare_atlas(
            scan,
            labels,
            structures=structures_in(labels),
            landmarks=landmarks,
            threads=threads,
            progress=lambda stage, done: progress.part(0, 1, progress.stage or stage)(done),
            cancel=progress.cancel,
        )
        return cls(preparation_id(), arrays, found, doubts)


@dataclass(eq=False)
class Entry:
    """A labelled scan in a library.

    Attributes:
        structures: The label values that it has. Its unlabelled voxels may still be other structures.
        landmarks: All 15, in the scan's LPS millimetres.
        scan_digest: Equal for two atlases of the same scan.
        labels_digest: Equal for two atlases with the same labels.
    """

    folder: Path
    structures: frozenset[int]
    landmarks: Landmarks = field(repr=False)
    scan_digest: str = field(repr=False)
    labels_digest: str = field(repr=False)
    size: tuple[int, ...]
    spacing_mm: tuple[float, ...]
    preparation: str = field(repr=False)
    files: dict[str, str] = field(repr=False)
    _unstored: Mapping[str, np.ndarray] | None = field(default=None, repr=False)

    @property
    def name(self) -> str:
        return self.folder.name

    @property
    def identity(self) -> str:
        """A digest of what the user gave: the scan, its voxel size, the labels and the landmarks."""
        return digest(self.scan_digest, self.labels_digest, self.spacing_mm, given_landmarks(self.landmarks))

    def scan(self) -> sitk.Image:
        return read_scan(self.file("scan"))

    def labels(self) -> sitk.Image:
        """Reads the labels, which are in our values and on the scan's grid."""
        return read_labels(self.file("labels"))

    def is_current(self) -> bool:
        """Whether it was prepared by the code and the weights that are installed."""
        from .preparing import preparation_id

        return self.preparation == preparation_id()

    def arrays(self) -> Mapping[str, np.ndarray]:
        """Returns the prepared arrays, which are read on demand.

        An outdated atlas is prepared again first.
        """
        if not self.is_current():
            self.prepare_again()
        return self._unstored or _StoredArrays(self.folder / self.files["prepared"], self.name)

    def prepare_again(self, *, threads: int | None = None, progress: Progress = SILENT) -> None:
        """Registers the stored scan again. If the library is read-only, the result stays in memory."""
        made = Preparation.of(self.scan(), self.labels(), self.landmarks, threads, progress)
        self.preparation = made.identity
        self.landmarks = made.landmarks
        self._unstored = made.arrays
        with suppress(JawSegError), locked(self.folder.parents[1], "The library", wait_seconds=10):
            # Otherwise another process has replaced the atlas.
            if read_entry(self.folder).identity == self.identity:
                files = self.files | {"prepared": _store_arrays(self.folder, made.arrays)}
                _commit(replace(self, files=files))
                self.files = files
                self._unstored = None

    def file(self, role: str) -> Path:
        """Returns the path of the "scan", "labels" or "prepared" file, after verifying its checksum."""
        path = self.folder / self.files[role]
        with _reporting_damage(self.name, f"its {role} file"):
            if file_digest(path)[:16] not in path.name:
                raise ValueError("wrong checksum")
        return path

    @classmethod
    def write(cls, folder: Path, scan: sitk.Image, labels: sitk.Image, made: Preparation) -> None:
        """Stores an atlas in ``folder``, in place of any that is there. The caller holds the lock."""
        scan_digest = voxel_digest(scan)
        labels_digest = voxel_digest(labels)
        try:
            files = {
                "scan": _store(folder, "scan", lambda path: write_image(scan, path)),
                "labels": _store(folder, "labels", lambda path: write_image(labels, path)),
                "prepared": _store_arrays(folder, made.arrays),
            }
            facts = scan_digest, labels_digest, scan.GetSize(), scan.GetSpacing(), made.identity
            _commit(cls(folder, structures_in(labels), made.landmarks, *facts, files))
        finally:
            sweep(folder)


def read_entry(folder: Path) -> Entry:
    with _reporting_damage(folder.name, f"its {RECORD}"):
        record = json.loads((folder / RECORD).read_bytes())
        values = {structure.key: value for value, structure in STRUCTURES.items()}
        if not all(_FILE.fullmatch(record["files"][role]) for role in _SUFFIXES):
            raise ValueError("not one of our file names")
        return Entry(
            folder,
            frozenset(values[key] for key in record["structures"]),
            {label: _landmark(*mark) for label, mark in record["landmarks"].items()},
            record["scan_digest"],
            record["labels_digest"],
            tuple(record["size"]),
            tuple(record["spacing_mm"]),
            record["preparation"],
            record["files"],
        )


def structures_in(labels: sitk.Image) -> frozenset[int]:
    return frozenset(structure_boxes(sitk.GetArrayViewFromImage(labels)))


def given_landmarks(landmarks: Landmarks | None) -> dict[str, list[float] | None]:
    """Returns the landmarks that the user placed or skipped, rounded so that they can be compared."""
    return {
        label: None if mark.position_mm is None else [round(float(v), 2) for v in mark.position_mm]
        for label, mark in (landmarks or {}).items()
        if mark.status in BY_HAND
    }


def sweep(folder: Path) -> None:
    """Deletes the data files that ``atlas.json`` does not name. The caller holds the lock."""
    with suppress(InputError, OSError):
        wanted = read_entry(folder).files.values()
        for path in list(folder.iterdir()):
            if path.name.startswith(PARTIAL) or (_FILE.fullmatch(path.name) and path.name not in wanted):
                path.unlink()


def _landmark(position_mm: Any, status: Any, confidence: float) -> Landmark:
    return Landmark(position_mm and tuple(position_mm), status, confidence)


def _commit(entry: Entry) -> None:
    record = {
        "structures": [STRUCTURES[value].key for value in sorted(entry.structures)],
        # The notes are left out, because free text may name the patient.
        "landmarks": {label: [m.position_mm, m.status, m.confidence] for label, m in entry.landmarks.items()},
    }
    plain = ("scan_digest", "labels_digest", "size", "spacing_mm", "preparation", "files")
    with atomic_file(entry.folder / RECORD) as partial:
        text = json.dumps(record | {name: getattr(entry, name) for name in plain}, indent=1, default=float)
        partial.write_text(text + "\n", "utf-8")
    sweep(entry.folder)


def _store_arrays(folder: Path, arrays: Mapping[str, Any]) -> str:
    def write(path: Path) -> None:
        with atomic_file(path) as partial:
            write_arrays(arrays, partial)

    return _store(folder, "prepared", write)


def _store(folder: Path, role: str, write: Callable[[Path], None]) -> str:
    unnamed = folder / f"{PARTIAL}{role}{_SUFFIXES[role]}"
    with explain_write_errors("The library"):
        write(unnamed)
        return rename(unnamed, folder / f"{role}-{file_digest(unnamed)[:16]}{_SUFFIXES[role]}").name


class _StoredArrays(Mapping[str, np.ndarray]):
    """An .npz file that is open only while an array is read, as Windows cannot remove an open file."""

    def __init__(self, path: Path, name: str) -> None:
        self._path = path
        self._name = name
        with self._opened() as file:
            self._keys = tuple(file)

    def __getitem__(self, key: str) -> np.ndarray:
        if key not in self._keys:
            raise KeyError(key)
        with self._opened() as file:
            return file[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._keys)

    def __len__(self) -> int:
        return len(self._keys)

    @contextmanager
    def _opened(self) -> Iterator[Any]:
        with _reporting_damage(self._name, "its prepared file"), self._path.open("rb") as stream:
            yield np.load(stream, allow_pickle=False)


@contextmanager
def _reporting_damage(name: str, part: str) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"Atlas {name} is damaged: {part} cannot be read ({error.strerror}).") from error
    except (ValueError, KeyError, TypeError, AttributeError, EOFError, BadZipFile, zlib.error) as error:
        raise InputError(f"Atlas {name} is damaged: {part} is not as it was written.") from error
