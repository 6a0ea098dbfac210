"""A folder of the user's own atlases; see docs/atlases.md."""

import json
import logging
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from os import PathLike
from pathlib import Path
from typing import Any

import SimpleITK as sitk

from ..core.errors import DoubtfulAtlas, InputError
from ..core.formats.versions import check_format_version
from ..core.landmark_types import LandmarksLike
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.system.atomic import (
    PARTIAL,
    atomic_file,
    atomic_folder,
    check_writable,
    explain_write_errors,
    rename,
)
from ..core.system.digests import voxel_digest
from ..core.system.locks import locked
from ..reading.landmark_checks import as_landmarks, check_landmarks
from ..reading.landmarks import read_landmarks
from ..reading.scan import check_scan, read_scan
from .entry import Entry, Preparation, given_landmarks, read_entry, sweep
from .label_map import LabelMapLike
from .labels import mapped_labels, on_scan

FORMAT = "CBCTJawSeg atlas library"
FORMAT_VERSION = 1
MARKER = "library.json"
LEARNED_FOLDER = "lessons"
"""The folder of learned corrections. Existing libraries have it under this name."""
WAIT_SECONDS = 60.0
"""How long one writer waits for another. The lock is held only while files are being written."""

_NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{0,39}")
_SYSTEM_FILES = ("desktop.ini", "thumbs.db")


class AlreadyAdded(InputError):
    """The library has this scan, with the same labels and landmarks, as the atlas ``name``."""

    def __init__(self, name: str) -> None:
        super().__init__(f"This scan is already in the library as {name}, with the same labels.")
        self.name = name


class Library:
    """The library at ``path``. Nothing is read or made until a method is called."""

    def __init__(self, path: str | PathLike[str]) -> None:
        self.path = Path(path).expanduser().absolute()
        self._atlases = self.path / "atlases"

    def __repr__(self) -> str:
        return f"Library({str(self.path)!r})"

    def __fspath__(self) -> str:
        return str(self.path)

    def entries(self) -> list[Entry]:
        """Returns the atlases, sorted by name.

        A damaged one raises InputError, as skipping it changes results.
        """
        return [read_entry(folder) for folder in self._folders()]

    def add(
        self,
        scan: sitk.Image | str | PathLike[str],
        labels: sitk.Image | str | PathLike[str],
        *,
        label_map: LabelMapLike | None = None,
        landmarks: LandmarksLike | str | PathLike[str] | None = None,
        name: str | None = None,
        replace: bool = False,
        accept_doubts: bool = True,
        threads: int | None = None,
        progress: ProgressCallback | None = None,
        cancel: CancelCheck | None = None,
        **scan_options: Any,
    ) -> Entry:
        """Adds a labelled scan, and makes the library if there is none. It takes one registration.

        Args:
            label_map: What the values mean, such as ``{1: "mandible"}``. Not needed for our own values.
            landmarks: Any landmarks that should override the detected ones.
            name: By default it comes from the voxels' checksum, so that it cannot name the patient.
            replace: If the library has this scan with other labels or landmarks, take the new ones.
            accept_doubts: What is doubtful about the labels is logged as warnings before they are stored.
                If this is false, they are refused instead.
            scan_options: Those of :func:`CBCTJawSegLib.reading.scan.open_scan`, when ``scan`` is a path.

        Raises:
            AlreadyAdded: Nothing would change.
            DoubtfulAtlas: See ``accept_doubts``.
        """
        if name is not None and not _NAME.fullmatch(name):
            raise InputError("An atlas name is up to 40 letters, digits, - and _. Do not use a patient's.")
        self.check_can_add()
        marks = read_landmarks(landmarks) if isinstance(landmarks, str | PathLike) else landmarks
        given = as_landmarks(marks or {})
        check_landmarks(given)
        mapped = mapped_labels(labels, label_map, for_atlas=True, **scan_options)
        image = read_scan(scan, **scan_options) if isinstance(scan, str | PathLike) else scan
        check_scan(image)
        placed = on_scan(mapped, image)
        content = voxel_digest(image), voxel_digest(placed), given_landmarks(given)
        self._folder_for(name, replace, *content)  # Refuse a duplicate now, before the slow registration.

        made = Preparation.of(image, placed, given, threads, Progress(progress, cancel).part(0, 0.95))
        if made.doubts and not accept_doubts:
            raise DoubtfulAtlas(" ".join(made.doubts))
        for doubt in made.doubts:
            logging.getLogger(__name__).warning(doubt)
        storing = Progress(progress, cancel, "Storing the atlas", 0.95)
        storing(0)
        with self._writing():
            folder = self._folder_for(name, replace, *content)
            if folder.exists():
                Entry.write(folder, image, placed, made)
            else:
                with atomic_folder(folder) as partial:
                    Entry.write(partial, image, placed, made)
        if progress is not None:
            progress(storing.stage, 1.0)
        return read_entry(folder)

    def remove(self, name: str) -> None:
        """Deletes an atlas and its copy of the scan, even if it is damaged."""
        folder = self._named(name)
        with self._writing():
            shutil.rmtree(rename(folder, folder.with_name(f"{PARTIAL}{folder.name}")))

    def names(self) -> list[str]:
        """Returns the names of all the atlases, including damaged ones."""
        return [folder.name for folder in self._folders()]

    def check(self) -> list[str]:
        """Reads every file, and returns one line for each fault. A sound library gives none."""
        faults = []
        scans = dict[str, str]()
        for folder in self._folders():
            try:
                entry = read_entry(folder)
                for role in entry.files:
                    entry.file(role)
            except InputError as error:
                faults.append(str(error))
                continue
            if (first := scans.setdefault(entry.scan_digest, entry.name)) != entry.name:
                faults.append(f"Atlases {first} and {entry.name} are the same scan.")
        return faults

    def refresh(
        self,
        *,
        threads: int | None = None,
        progress: ProgressCallback | None = None,
        cancel: CancelCheck | None = None,
    ) -> list[Entry]:
        """Returns the atlases, after preparing again any whose prepared file is outdated or damaged."""
        entries = self.entries()
        due = [entry for entry in entries if not _is_ready(entry)]
        for n, entry in enumerate(due):
            stage = f"Preparing atlas {n + 1} of {len(due)}"
            share = Progress(progress, cancel, stage, n / len(due), (n + 1) / len(due))
            try:
                entry.prepare_again(threads=threads, progress=share)
            except InputError as error:
                raise InputError(f"Atlas {entry.name} cannot be prepared again. {error}") from error
        return entries

    def check_can_add(self) -> None:
        """Raises InputError unless the path is a library, an empty folder or new, and can be written."""
        with explain_write_errors("The library"):
            if (self.path / MARKER).exists():
                self._check_format()
            elif self.path.is_file() or any(map(_is_users_file, self.path.glob("*"))):
                raise InputError("That is not an atlas library, and not empty. Choose a new or empty folder.")
            check_writable(self.path)

    def _check_format(self) -> None:
        try:
            marker = json.loads((self.path / MARKER).read_bytes())
        except (FileNotFoundError, NotADirectoryError):
            cause = f"it has no {MARKER}" if self.path.exists() else "there is no such folder"
            raise InputError(f"That is not an atlas library: {cause}. `atlas add` makes one.") from None
        except (OSError, ValueError) as error:
            raise InputError(f"The library's {MARKER} is damaged or cannot be read.") from error
        if not isinstance(marker, dict) or marker.get("format") != FORMAT:
            raise InputError(f"That is not an atlas library: its {MARKER} is not ours.")
        check_format_version(marker.get("format_version"), FORMAT_VERSION, "The library")

    def _folders(self) -> list[Path]:
        self._check_format()
        return sorted(path for path in self._atlases.glob("[!.]*") if path.is_dir())

    def _named(self, name: str) -> Path:
        for folder in self._folders():
            if folder.name.casefold() == name.casefold():
                return folder
        raise InputError(f"The library has no atlas named {name!r}. `atlas list` shows the names.")

    def _folder_for(
        self, name: str | None, replace: bool, scan_digest: str, labels_digest: str, given: dict[str, Any]
    ) -> Path:
        """Returns the folder for a new atlas. Raises InputError if its scan or its name is already there."""
        folders = self._folders() if (self.path / MARKER).exists() else []
        for folder in folders:
            entry = None
            with suppress(InputError):
                entry = read_entry(folder)
            if entry is None or entry.scan_digest != scan_digest:
                continue
            if replace:
                return folder
            if (entry.labels_digest, given_landmarks(entry.landmarks)) == (labels_digest, given):
                raise AlreadyAdded(entry.name)
            raise InputError(
                f"This scan is already in the library as {entry.name}, with other labels or landmarks. "
                "Remove that atlas first, or pass --replace."
            )
        name = name or f"atlas-{scan_digest[:8]}"
        if any(folder.name.casefold() == name.casefold() for folder in folders):
            raise InputError(f"The library has another atlas named {name}. Remove it, or choose a new name.")
        return self._atlases / name

    @contextmanager
    def _writing(self) -> Iterator[None]:
        """Holds the library's lock. First it makes the library, and removes what a killed writer left."""
        with locked(self.path, "The library", wait_seconds=WAIT_SECONDS), explain_write_errors("The library"):
            if not (self.path / MARKER).exists():
                with atomic_file(self.path / MARKER) as partial:
                    partial.write_text(
                        json.dumps({"format": FORMAT, "format_version": FORMAT_VERSION}), "utf-8"
                    )
            for stale in list(self._atlases.glob(f"{PARTIAL}*")):
                shutil.rmtree(stale, ignore_errors=True)
            for folder in self._folders():
                sweep(folder)
            # The learned corrections hold averages of the scans, which must not outlive a removed atlas.
            shutil.rmtree(self.path / LEARNED_FOLDER, ignore_errors=True)
            yield


def _is_users_file(path: Path) -> bool:
    return not path.name.startswith(".") and path.name.lower() not in _SYSTEM_FILES


def _is_ready(entry: Entry) -> bool:
    try:
        entry.file("prepared")
    except InputError:
        return False
    return entry.is_current()
