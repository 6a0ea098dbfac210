"""Gives a real worker process a quick pipeline, which thresholds the phantom and notes what it was given.

A scan of fine voxels is taken for the made-up mouth.

A word in the file "behaviour" makes it hang, die, crash or fail instead. Its two functions have the
signatures of the real ones, which test_extension_structure.py checks.
"""

import faulthandler
import inspect
import json
import os
import subprocess
import sys
import tempfile
import time
import types
from pathlib import Path

_scans = []
"""Every scan object that this process has segmented."""


def _behave(progress, **given):
    from CBCTJawSegLib.core.errors import AnatomyError

    notes = Path(os.environ["STAND_IN_NOTES"])
    given |= {"autoload": os.environ.get("ITK_AUTOLOAD_PATH"), "path": sys.path}
    (notes / "given.json").write_text(json.dumps(given, default=str))
    if progress is not None:
        progress("Registering", 0.25)
    behaviour = (notes / "behaviour").read_text()
    if behaviour in ("hang", "die"):
        child = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(600)"])
        os.close(tempfile.mkstemp()[0])
        (notes / "pids.draft").write_text(json.dumps([os.getpid(), child.pid]))
        (notes / "pids.draft").rename(notes / "pids.json")
        if behaviour == "die":
            os.kill(os.getpid(), 9)
        while (notes / "behaviour").read_text() != "go on":
            time.sleep(0.05)
    if behaviour == "crash":
        faulthandler._sigsegv()
    if behaviour == "no jaws":
        raise AnatomyError("No jaws were found in this scan.")
    if behaviour == "fault":
        print("reading", given["atlases"])
        raise KeyError(f"no such thing in {given['atlases']}")


def find_landmarks(scan, *, landmarks=None, **options):
    import jaw_phantom

    given = inspect.signature(segment).bind(scan, **options).arguments
    _settings(given.get("parameters"), given.get("overrides", {}))
    _behave(given.get("progress"), landmarks=_by_hand(landmarks))
    return jaw_phantom.landmarks_in(scan) | _by_hand(landmarks, whole=True)


def segment(
    scan,
    *,
    landmarks=None,
    strokes=None,
    edits=None,
    nudge_deg=None,
    atlases=None,
    with_builtin=True,
    parameters=None,
    previous=None,
    clear=(),
    workbench=None,
    threads=None,
    progress=None,
    cancel=None,
    preview=None,
    **overrides,
):
    import jaw_phantom
    import numpy as np
    import SimpleITK as sitk

    from CBCTJawSegLib.core.result import Doubt, Quality, Result

    parameters = _settings(parameters, overrides)
    scan_was_held = any(scan is earlier for earlier in _scans)
    _scans.append(scan)
    painted = {}
    for value in np.unique(sitk.GetArrayViewFromImage(strokes))[1:] if strokes else ():
        painted[int(value)] = jaw_phantom.centre_mm(strokes == int(value))
    if preview is not None and max(scan.GetSpacing()) >= 1:
        preview(jaw_phantom.labels_in(scan, parameters.teeth)[::2, ::2, ::2])
    _behave(
        progress,
        landmarks=_by_hand(landmarks),
        strokes=painted,
        atlases=atlases,
        with_builtin=with_builtin,
        parameters=parameters.to_dict(),
        pid=os.getpid(),
        scan_was_held=scan_was_held,
        earlier_runs=int(previous.state["runs"]) if previous else 0,
    )
    if max(scan.GetSpacing()) < 1:
        import made_up_mouth

        return made_up_mouth.mouth(None, round(scan.GetSpacing()[0], 3)).result
    labels = jaw_phantom.labels_in(scan, parameters.teeth)
    found = jaw_phantom.landmarks_in(scan)
    if edits is not None:
        labels = labels * (edits == 0) + edits * (edits < 5)
    coarse = {
        key: sitk.Cast(labels[::2, ::2, ::2] == value, sitk.sitkFloat32)
        for key, value in [("maxilla", 1), ("mandible", 2)]
    }
    doubt = Doubt(found["RGo"].position_mm, "The atlases disagree here.")
    return Result(
        labels=labels,
        **jaw_phantom.anatomy_in(scan, parameters.further_maps),
        landmarks=found | _by_hand(landmarks, whole=True),
        probabilities=coarse,
        transforms={},
        quality=Quality("doubtful", {"fit": 0.4}, ('The fit is poor: <40% & "odd"; see: here.',), (doubt,)),
        parameters=parameters,
        atlases="none",
        seconds={"all": 0.1},
        state={
            "runs": np.array(previous.state["runs"] + 1 if previous else 1),
            **({"strokes": np.array([*painted.values()])} if painted else {}),
        },
    )


def _settings(parameters, overrides):
    """As in the real pipeline, a keyword that is not a parameter is refused."""
    from CBCTJawSegLib.core.parameters import Parameters

    return Parameters.from_dict((parameters or Parameters()).to_dict() | overrides)


def _by_hand(landmarks, whole=False):
    given = {label: mark for label, mark in (landmarks or {}).items() if mark.status in ("edited", "skipped")}
    return given if whole else {label: mark.position_mm for label, mark in given.items()}


if "STAND_IN_NOTES" in os.environ:
    sys.executable = os.environ.get("LAUNCHER", sys.executable)  # It is the launcher in Slicer too.
    sys.modules["CBCTJawSegLib.pipeline.segment"] = types.SimpleNamespace(
        segment=segment, find_landmarks=find_landmarks
    )
