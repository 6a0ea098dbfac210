"""Installs the worker's packages into their private folder, whole or not at all. Runs in the worker."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path

from ..core.progress import Progress, ProgressCallback
from ..core.system.atomic import rename
from ..core.system.process import Failure, JobProcess
from . import packages
from .failures import PackagesMissing

_PIP_SHARE = 0.7
"""The share of the progress bar that pip takes. The rest is for segmenting the demo scan."""
_MEASURING_SECONDS = 0.5
"""How often pip's files are measured for the progress bar. There are thousands, so it takes a while."""
_TRYING = "Trying the packages"
_DEMO_VOXEL_MM = 1.0
"""The coarsest scan on which every step runs."""


def install(
    requirements: Sequence[str], folder: Path, wheels: Path | None, progress: ProgressCallback
) -> None:
    """Install from the package index that pip is set to, or from the folder ``wheels`` alone."""
    if folder.is_dir():
        return
    needed_mb = packages.DOWNLOAD_MB + packages.INSTALLED_MB
    if shutil.disk_usage(packages.home()).free < needed_mb * 1e6:
        raise PackagesMissing(f"Installing needs {needed_mb} MB of free space for {packages.home()}.")
    if wheels is not None and not any(wheels.glob("*.whl")):
        raise PackagesMissing("That folder holds no packages (.whl files).")

    work = Path(tempfile.gettempdir())  # This is the job's own folder, where pip also downloads and unpacks.
    staging = work / "packages"
    log = work / "pip.log"
    command = [sys.executable, "-m", "pip", "install", "--no-user", "--no-compile", "--no-warn-conflicts"]
    with (
        log.open("wb") as output,
        subprocess.Popen(
            [*command, *pip_arguments(requirements, wheels)],
            env=os.environ | {"PIP_TARGET": str(staging)},  # Slicer's launcher garbles a path in an argument.
            stdout=output,
            stderr=output,
        ) as pip,
    ):
        done = 0.0
        while pip.poll() is None:
            done = max(done, min(_size_mb(work) / needed_mb, 1.0))
            unpacking = wheels is not None or b"Installing collected packages" in log.read_bytes()
            progress("Unpacking the packages" if unpacking else "Downloading the packages", _PIP_SHARE * done)
            time.sleep(_MEASURING_SECONDS)
    pip_output = log.read_text("utf-8", "replace")
    print(pip_output)
    if pip.returncode:
        raise PackagesMissing(f"{_cause(pip_output, wheels)} Nothing was changed; you can try again.")

    variables = packages.variables_for(staging)
    with contextlib.closing(JobProcess(first_on_path=[staging, *sys.path], variables=variables)) as process:
        trial = process.run(try_packages, None, Progress(progress, None, _TRYING, _PIP_SHARE, _PIP_SHARE))
        if isinstance(trial, Failure):
            print(trial.where)
            raise PackagesMissing("The packages do not run on this computer, so they were removed again.")
        # If this fails, as it may for lack of memory, the first run merely takes longer.
        process.run(warm_up, None, Progress(progress, None, _TRYING, _PIP_SHARE))
    if not folder.is_dir():  # A second Slicer may have installed them meanwhile.
        rename(staging, folder)


def try_packages(_job: None, _progress: ProgressCallback) -> None:
    """Loads the packages that hold compiled code."""
    for name in ("numba", "psutil", "scipy.ndimage", "SimpleITK", "imagecodecs", "isal.igzip"):
        import_module(name)
    import_module("..core.system.onnx_runtime", __package__)


def warm_up(_job: None, progress: ProgressCallback) -> None:
    """Segments a small demo scan, which compiles the code and generates the atlases for the first run."""
    from ..model.demo import demo_scan
    from ..pipeline.segment import segment

    segment(demo_scan(voxel_mm=_DEMO_VOXEL_MM).image, progress=progress)


def pip_arguments(requirements: Sequence[str], wheels: Path | None = None) -> list[str]:
    source = [] if wheels is None else ["--no-index", "--find-links", wheels.as_uri()]
    unattended = ["--no-input", "--disable-pip-version-check", "--progress-bar", "off"]
    return ["--only-binary", ":all:", *unattended, *source, *requirements]


def _cause(pip_output: str, wheels: Path | None) -> str:
    """Explain in one sentence why pip failed."""
    errors = [line.removeprefix("ERROR: ") for line in pip_output.splitlines() if line.startswith("ERROR: ")]
    last = (errors or pip_output.splitlines() or ["pip stopped"])[-1].rstrip(".")
    if "No space left" in pip_output:
        return "The disk is full."
    if wheels is not None:
        return f"The folder lacks a package for this computer, or one is damaged: {last}."
    if "Retrying" in pip_output or "from versions: none" in pip_output or "timed out" in pip_output:
        return (
            "The packages could not be downloaded. Check the internet connection and any proxy, "
            "or install them from a folder."
        )
    return f"The packages could not be installed: {last}."


def _size_mb(folder: Path) -> float:
    total = 0
    for parent, _, names in os.walk(folder):
        for name in names:
            with contextlib.suppress(OSError):  # pip moves files while they are counted.
                total += os.path.getsize(os.path.join(parent, name))
    return total / 1e6
