"""Clicks through the module inside the Slicer application. docs/slicer.md says how to run it.

It exits with 1 if a step fails, or if anything prints a traceback or a VTK error on the way.
"""

import argparse
import os
import sys
import tempfile
import time
import traceback
from pathlib import Path

import slicer
import vtk

sys.path.insert(0, str(Path(__file__).parent))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scan", type=Path, help="a real CBCT of both jaws, to be the second patient")
    parser.add_argument("--pictures", type=Path, help="a folder to keep a screenshot of each step in")
    parser.add_argument("--steps", nargs="+", metavar="NAME", help="only these steps")
    options = parser.parse_args()
    data = Path(os.environ.get("CBCTJAWSEG_DATA", ""), "test-only", "dental-surgery.nii.gz")
    scan = options.scan or (data if data.exists() else None)
    assert hasattr(slicer.modules, "cbctjawseg"), "Give the module's folder with --additional-module-paths."

    from visit import STEPS, Visit

    faults = []
    sys.excepthook = lambda *error: faults.append("".join(traceback.format_exception(*error)))
    on_error = vtk.calldata_type(vtk.VTK_STRING)(lambda _window, _event, text: faults.append(text))
    vtk.vtkOutputWindow.GetInstance().AddObserver(vtk.vtkCommand.ErrorEvent, on_error)
    failed = []
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
        visit = Visit(Path(folder), scan and scan.resolve(), options.pictures and options.pictures.resolve())
        for step in (one for one in STEPS if not options.steps or one.__name__ in options.steps):
            started = time.monotonic()
            try:
                step(visit)
            except Exception:
                faults.append(traceback.format_exc())
                visit.recover(step.__name__)
            faults += [f"An unexpected dialog: {text}" for text in visit.hands.dialogs.unexpected]
            visit.hands.dialogs.unexpected.clear()
            say(
                f"{'FAILED' if faults else 'ok'}: {step.__name__} ({time.monotonic() - started:.0f} s)",
                *faults,
            )
            failed += [step.__name__] * bool(faults)
            faults.clear()
        visit.leave()
    say(f"Failed: {', '.join(failed)}." if failed else "The click-through has passed.")
    return 1 if failed else 0


def say(*lines):
    print(*lines, sep="\n", flush=True)


status = 1
try:
    status = main()
except BaseException:
    say(traceback.format_exc())
finally:
    slicer.util.exit(status)
