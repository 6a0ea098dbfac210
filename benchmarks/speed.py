"""Whole runs of the command line, start-up and files included, against a neural peer. It needs no data."""

import compileall
import json
import os
import shutil
import subprocess
import sys
import time
from contextlib import suppress
from functools import partial
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
import psutil
import SimpleITK as sitk

import CBCTJawSegLib
from CBCTJawSegLib import Workbench, load_result, read_scan, segment
from CBCTJawSegLib.core.sampling import Resampler
from CBCTJawSegLib.geometry import Grid, Volume
from CBCTJawSegLib.model.demo import demo_scan
from CBCTJawSegLib.writing.volumes import write_image

from .bench import Bench, Figures
from .openkbp import first_atlases
from .real_cbct import CT

VOXEL_MM = 0.4
SCANS = {
    "400": ((400, 400, 400), (0.4, 0.4, 0.4)),
    "600": ((600, 600, 600), (0.2, 0.2, 0.2)),
    "1000": ((800, 1000, 1000), (0.2, 0.16, 0.16)),
}
"""The shape of each scan, and the size of its voxels in millimetres, along z, y and x."""
TURNS = 3


def _timed(output: Path | None, *arguments: str | Path, variables: dict[str, str] | None = None) -> Figures:
    """Runs the command, with ``output`` as its new output folder."""
    if output is not None:
        shutil.rmtree(output, ignore_errors=True)
        arguments = (*arguments, "-o", output)
    # Installing the package compiles its bytecode, but a checkout may lack that.
    compileall.compile_dir(Path(CBCTJawSegLib.__file__).parent, quiet=1)
    start = time.perf_counter()
    peak = 0
    busy = 0.0
    command = [sys.executable, "-m", "CBCTJawSegLib", *map(str, arguments)]
    process = psutil.Popen(command, stdout=subprocess.DEVNULL, env=os.environ | (variables or {}))
    while process.poll() is None:
        with suppress(psutil.NoSuchProcess):
            peak = max(peak, process.memory_info().rss)
            busy = sum(process.cpu_times()[:2])
        time.sleep(0.02)
    seconds = time.perf_counter() - start
    if process.returncode:
        raise RuntimeError(f"The run failed with exit code {process.returncode}.")
    figures: Figures = {
        "seconds": round(seconds, 1),
        "peak_gb": round(peak / 1e9, 2),
        "cores": round(busy / seconds, 2),
    }
    if output is not None and (output / "state.npz").exists():
        report = json.loads((output / "report.json").read_text("utf-8"))
        figures["stages"] = {**report["seconds"], "Writing": round(report["seconds_writing"], 2)}
    return figures


def _median(runs: list[Figures]) -> Figures:
    return sorted(runs, key=lambda one: one["seconds"])[len(runs) // 2]


def _corrections(scan: sitk.Image) -> Figures:
    """The library's share of a rerun in Slicer, whose worker keeps a workbench."""
    workbench = Workbench()
    seconds = {}
    result = segment(scan, workbench=workbench)
    place = np.add(result.landmarks["RGo"].position_mm or (0, 0, 0), (0, -3, 4))
    grid = Grid.spanning(place - 2, place + 2, VOXEL_MM)
    edits: dict[str, Any] = {"strokes": Volume(np.full(grid.shape, 5, np.uint8), grid).to_image()}
    for name, edit in (edits | {"landmarks": {"RGo": place}}).items():
        start = time.perf_counter()
        result = segment(scan, previous=result, workbench=workbench, **{name: edit})
        seconds[name] = round(time.perf_counter() - start, 1)
    return seconds


def scan_file(bench: Bench, name: str) -> Path:
    """Return one of SCANS, which is made if need be. They all show one person."""
    path = bench.file("speed", f"{name}.nii.gz")
    if not path.exists():
        shape, voxel_mm = SCANS[name]
        half_mm = (np.multiply(shape, voxel_mm) - VOXEL_MM) / 2
        painted = demo_scan(seed=7, voxel_mm=VOXEL_MM, half_field_mm=half_mm[::-1]).image
        grid = Grid.of(painted).scaled(np.divide(voxel_mm, VOXEL_MM))
        grid = grid.crop(tuple(slice(0, n) for n in shape))
        grey = Resampler(grid).values(Volume.of(painted)).array.astype(np.int16)
        write_image(Volume(grey, grid).to_image(), path)
    return path


def run(bench: Bench) -> Figures:
    """The peer's time varies, so it takes turns with two of our runs, and their medians are compared."""
    scan = scan_file(bench, "400")
    out = scan.parent
    shutil.rmtree(out / "cache", ignore_errors=True)
    timed = partial(
        _timed, variables=dict.fromkeys(("CBCTJAWSEG_CACHE", "NUMBA_CACHE_DIR"), str(out / "cache"))
    )
    figures = {"first": timed(out / "first", "segment", scan)}
    ours = []
    fine = []
    peers = []
    for _ in range(TURNS):
        ours.append(timed(out / "result", "segment", scan))
        fine.append(timed(out / "600", "segment", scan_file(bench, "600")))
        peers.append(float(subprocess.check_output([sys.executable, "-m", "benchmarks.peer_cost", scan])))
    figures["400"] = _median(ours)
    figures["jaws alone"] = timed(out / "jaws", "segment", scan, "--structures", "none")
    figures["one thread"] = timed(out / "one", "segment", scan, "--threads", "1")
    figures["600"] = _median(fine)
    figures["1000"] = timed(out / "1000", "segment", scan_file(bench, "1000"))
    hashes = {sitk.Hash(load_result(out / name).labels) for name in ("result", "one")}
    return figures | {
        "corrections": _corrections(read_scan(scan)),
        "same_labels_on_one_thread": len(hashes) == 1,
        "our_seconds": [one["seconds"] for one in ours],
        "peer_seconds": peers,
        "times_faster": round(median(peers) / figures["400"]["seconds"]),
    }


def commands(bench: Bench) -> Figures:
    """The other commands, on the scan and the result that ``run`` has left."""
    scan = scan_file(bench, "400")
    out = scan.parent
    result = out / "result"
    library = out / "library"
    if not result.exists():
        sys.exit("Run the benchmark speed first.")
    for folder in (library, out / "dicom"):
        shutil.rmtree(folder, ignore_errors=True)
    (out / "dicom").mkdir()
    image = read_scan(scan)
    for plane in range(image.GetDepth()):
        _write_slice(image[:, :, plane : plane + 1], out / "dicom" / f"{plane}.dcm")
    archive = shutil.make_archive(str(out / "dicom"), "zip", out / "dicom")
    again = "--first-result", result, "--second-result", out / "one"
    arguments = {
        **dict.fromkeys(("measure", "export", "sites"), (result, "--scan", scan)),
        "print": (result,),
        "compare": (scan, scan, *again),
        "evaluate": (result, out / "one" / "labels.nii.gz"),
    }
    return {
        "inspect a DICOM zip": _timed(None, "inspect", archive),
        **{
            name: _median([_timed(out / name, name, *given) for _ in range(TURNS)])
            for name, given in arguments.items()
        },
        "atlas add": _timed(None, "atlas", "add", library, scan, result / "labels.nii.gz"),
    }


def _write_slice(image: sitk.Image, path: Path) -> None:
    tags = {"0008|0060": "CT", "0020|000d": "2.25.1", "0020|000e": "2.25.2", "0020|0052": "2.25.3"}
    for tag, value in tags.items():
        image.SetMetaData(tag, value)
    writer = sitk.ImageFileWriter()
    writer.KeepOriginalImageUIDOn()
    writer.SetFileName(str(path))
    writer.Execute(image)


def library(bench: Bench) -> Figures:
    """A real CT, without and with 30 real atlases. The first run with them learns their correction."""
    first_atlases(bench, 30)
    scan = bench.data / f"{CT}.nii.gz"
    out = bench.file("speed", "ct")
    option = "--atlases", bench.file("libraries", "openkbp")
    runs = {"default": (), "first with the library": option, "with the library": option}
    return {name: _timed(out, "segment", scan, *options) for name, options in runs.items()}
