"""Segments by a threshold, notes each call, and misbehaves when a scan's first voxel tells it to."""

import json
import os
import time
from pathlib import Path

import numpy as np
import SimpleITK as sitk

from CBCTJawSegLib.core.errors import AnatomyError
from CBCTJawSegLib.core.landmark_types import DEFINITIONS, Landmark
from CBCTJawSegLib.core.parameters import Parameters
from CBCTJawSegLib.core.result import Quality, Result

CRASHES, HAS_NO_JAWS, WAITS, HITS_A_BUG = range(-1004, -1000)


def preparation_id():
    return os.environ.get("STAND_IN_MODEL", "first")


def prepare_atlas(scan, labels, *, structures, landmarks=None, threads=None, progress=None, cancel=None):
    _begin("prepare", scan, progress, structures=sorted(structures))
    return (
        {"labels": sitk.GetArrayFromImage(labels), "model": np.array(preparation_id())},
        _all(landmarks),
        (),
    )


def segment(
    scan, *, landmarks=None, strokes=None, edits=None, nudge_deg=None, atlases=None, with_builtin=True,
    parameters=None, previous=None, clear=(), workbench=None, threads=None, progress=None, cancel=None,
    preview=None, **overrides,
):  # fmt: skip
    parameters = Parameters.from_dict((parameters or Parameters()).to_dict() | overrides)
    _begin(
        "segment",
        scan,
        progress,
        atlases=[entry.name for entry in atlases or () if entry.arrays()["model"] == preparation_id()],
        edited=[label for label, mark in (landmarks or {}).items() if mark.status == "edited"],
        strokes=strokes is not None,
        previous=previous is not None,
    )
    voxels = sitk.GetArrayFromImage(scan)
    labels = np.select([voxels > 1500, voxels > 500], [1, 2], 0).astype(np.uint8)
    # Every method but "full", and every lambda1 but 0.2, loses some of the mandible.
    lost = ("full", "sparse", "patch", "vote").index(parameters.method) + (parameters.lambda1 != 0.2)
    labels[2, 3 : 3 + lost] = 0
    image = sitk.GetImageFromArray(labels)
    image.CopyInformation(scan)
    return Result(
        labels=image,
        landmarks=_all(landmarks),
        probabilities={},
        transforms={},
        quality=Quality("good"),
        parameters=parameters,
        atlases="stand-in",
        seconds={},
    )


def _all(given):
    found = {label: Landmark((float(n), 2.0, 3.0), "automatic", 0.9) for n, label in enumerate(DEFINITIONS)}
    return found | {label: mark for label, mark in (given or {}).items() if mark.status == "edited"}


def _begin(call, scan, progress, **facts):
    notes = Path(os.environ["STAND_IN_NOTES"])
    order = scan[0, 0, 0]
    with (notes / "calls").open("a") as file:
        print(json.dumps({"call": call, "pid": os.getpid(), "order": order, **facts}), file=file)
    print("Libraries write to standard output.")
    if progress is not None:
        progress("Working", 0.5)
    if order == CRASHES:
        os._exit(139)
    if order == HAS_NO_JAWS:
        raise AnatomyError("No jaws were found.")
    if order == HITS_A_BUG:
        raise RuntimeError("while reading Jane Doe")
    while order == WAITS and not (notes / "go").exists():
        time.sleep(0.02)
