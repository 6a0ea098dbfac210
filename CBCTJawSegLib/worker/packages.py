"""Which packages the worker needs, and where they are."""

import hashlib
import os
import re
import sysconfig
from importlib import metadata
from pathlib import Path

from .failures import PackagesMissing

REQUIREMENTS = (
    "numpy>=2.0",
    "scipy>=1.13",
    "SimpleITK>=2.6",
    "threadpoolctl>=3.5",
    "numba>=0.62",
    "onnxruntime>=1.20",
    "scikit-learn>=1.5",
    "nibabel>=5.2",
    "pydicom>=3.0",
    "imagecodecs>=2024.9.22",
    "highdicom>=0.26",
    "pillow>=10.1",
    "matplotlib>=3.9",
    "isal>=1.7",
    "tqdm>=4.66",
    "psutil>=6",
    "filelock>=3.15",
    "platformdirs>=4",
)
"""The project's dependencies without vtk: a second vtk would clash with the libraries of Slicer's own."""

DOWNLOAD_MB = 260
INSTALLED_MB = 960


def home() -> Path:
    """The folder that holds the private packages, and nothing else. Deleting it removes them."""
    default = Path(os.environ.get("LOCALAPPDATA") or Path.home(), ".cbctjawseg-worker")
    return Path(os.environ.get("CBCTJAWSEG_WORKER_HOME") or default).absolute()


def make_home() -> Path:
    try:
        home().mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PackagesMissing(
            f"The folder {home()} cannot be made ({error.strerror}). "
            "Set the environment variable CBCTJAWSEG_WORKER_HOME to a folder that you can write to."
        ) from error
    return home()


def private_folder() -> Path:
    """Where this Python's packages go. The folder exists only when it is complete."""
    key = repr((sysconfig.get_python_version(), sysconfig.get_platform(), sorted(REQUIREMENTS)))
    return home() / f"packages-{hashlib.sha256(key.encode()).hexdigest()[:8]}"


def variables_for(folder: Path) -> dict[str, str]:
    """Keep compiled code with the packages, as the extension's own folder may be read-only or signed."""
    return {"NUMBA_CACHE_DIR": str(folder / "numba-cache")}


def available() -> bool:
    """Whether the worker can run: on the private folder, or on this Python's own packages."""
    return private_folder().is_dir() or all(_is_met(requirement) for requirement in REQUIREMENTS)


def worker_folder() -> Path | None:
    """Return the folder to put first on the worker's path, or None if this Python has all the packages."""
    if not available():
        raise PackagesMissing(
            "The packages that CBCTJawSeg calculates with are not installed. "
            "Press Segment in the module, or call CBCTJawSegLib.scene.install_packages()."
        )
    return private_folder() if private_folder().is_dir() else None


def _is_met(requirement: str) -> bool:
    name, minimum = requirement.split(">=")
    try:
        return _version_numbers(metadata.version(name)) >= _version_numbers(minimum)
    except metadata.PackageNotFoundError:
        return False


def _version_numbers(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)]
