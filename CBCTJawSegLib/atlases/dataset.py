"""Pairs the scans of a labelled data set with their label files, by name."""

import json
import re
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

from ..core.errors import InputError
from ..core.structures import BACKGROUND, TEETH_OF, value_named
from ..reading.files import is_volume_file
from ..reading.folders import MARKUPS_SUFFIXES, stem_of, visible_files
from ..reading.label_names import report_names

_LABEL_WORD = re.compile(
    r"(label|labelmap|lbl|seg|segmentation|mask|annotation|gt|truth|groundtruth)s?(t[rs])?"
)
_SCAN_WORD = re.compile(r"(image|img|scan|volume|vol|ct|cbct)s?(t[rs])?")
_BONE_WORD = re.compile(r"(mandible|maxilla|jaw|bone|skull)s?")
_LANDMARK_WORD = re.compile(r"landmarks?")
_ROLE_WORDS = (_LABEL_WORD, _SCAN_WORD, _BONE_WORD, _LANDMARK_WORD)


@dataclass(frozen=True)
class Pair:
    scan: Path
    labels: Path
    landmarks: Path | None


@dataclass(frozen=True)
class Dataset:
    """The pairs in a data set. ``unpaired`` says for each file that is left over why it is."""

    pairs: list[Pair]
    unpaired: dict[Path, str]


def find_pairs(folder: Path) -> Dataset:
    """Pairs files whose paths differ only in words such as "ct", "labelsTr" and "mandible"."""
    if not folder.is_dir():
        raise InputError("The data set was not found: it must be a folder. Unpack a zip first.")
    groups: dict[tuple[str, ...], dict[str, list[Path]]] = defaultdict(lambda: defaultdict(list))
    for path in visible_files(folder):
        folders = [part.casefold() for part in path.relative_to(folder).parent.parts]
        stem = stem_of(path).casefold()
        if folders[-1:] in (["imagestr"], ["imagests"]):
            stem = stem.removesuffix("_0000")  # nnU-Net's channel number
        words = re.findall(r"[^\W\d_]+|\d+", stem)
        if role := _role(path, folders, words):
            key = [part for part in (*folders, *words) if not any(w.fullmatch(part) for w in _ROLE_WORDS)]
            groups[tuple(key)][role].append(path)

    dataset = Dataset([], {})
    for files in groups.values():
        scans = files["scan"]
        labels = files["labels"]
        landmarks = files["landmarks"]
        if len(scans) == len(labels) == 1 and len(landmarks) <= 1:
            dataset.pairs.append(Pair(scans[0], labels[0], landmarks[0] if landmarks else None))
        elif scans and labels:
            cause = "Several scans, label files or landmark files share its name. Keep one of each."
            dataset.unpaired.update(dict.fromkeys(scans, cause))
        else:
            # nnU-Net's test scans have no labels on purpose.
            alone = [path for path in scans if path.parent.name.casefold() != "imagests"]
            dataset.unpaired.update(dict.fromkeys(alone, "No label file matches its name."))
            dataset.unpaired.update(dict.fromkeys(labels + landmarks, "No scan matches its name."))
    if not dataset.pairs:
        raise InputError(
            "The folder holds no pair of a scan and its labels. Use imagesTr and labelsTr as nnU-Net does, "
            "or names such as case1_ct.nii.gz and case1_labels.nii.gz."
        )
    return dataset


def named_label_map(folder: Path) -> dict[int, int] | None:
    """Returns the label map that the names in nnU-Net's ``dataset.json`` give, or None without that file."""
    if not (folder / "dataset.json").is_file():
        return None
    labels = []
    try:
        for name, value in json.loads((folder / "dataset.json").read_bytes())["labels"].items():
            if name.isdecimal():  # Version 1 of nnU-Net maps values to names, and version 2 names to values.
                name, value = value, name
            if int(value) != BACKGROUND:
                labels.append((int(value), name, value_named(name, for_atlas=True)))
    except (OSError, ValueError, KeyError, TypeError, AttributeError) as error:
        raise InputError("The labels in dataset.json cannot be read. Give them with --map.") from error
    report_names(labels)
    label_map = {theirs: ours for theirs, _, ours in labels if ours}
    if not TEETH_OF.keys() & label_map.values():
        raise InputError(
            "No label in dataset.json is named as a whole jaw. Give them as in --map 1=mandible."
        )
    return label_map


def _role(path: Path, folders: list[str], words: list[str]) -> str | None:
    name = path.name.lower()
    if name.endswith(MARKUPS_SUFFIXES) or (name.endswith(".csv") and "landmark" in "/".join(folders + words)):
        return "landmarks"
    if not is_volume_file(path):
        return None
    if name.endswith(".seg.nrrd") or any(map(_LABEL_WORD.fullmatch, words)):
        return "labels"
    for part in reversed(folders):
        if _LABEL_WORD.fullmatch(part):
            return "labels"
        if part in ("imagestr", "imagests"):
            return "scan"
    role_words = [word for word in words if _SCAN_WORD.fullmatch(word) or _BONE_WORD.fullmatch(word)]
    return "labels" if role_words and _BONE_WORD.fullmatch(role_words[-1]) else "scan"
