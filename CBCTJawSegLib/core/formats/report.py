"""``report.json``: what was done, what came out, and each file's checksum. It names no patient or path."""

import hashlib
import json
import math
import platform
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import asdict
from importlib import metadata
from pathlib import Path
from typing import Any

from ... import __version__
from ..errors import InputError
from ..result import Result
from ..structures import STRUCTURES
from ..system.code import weights_digest
from ..system.digests import file_digest
from .headers import header_of
from .names import REPORT
from .notices import DISCLAIMER, SIMULATED
from .versions import check_format_version

FORMAT = "CBCTJawSeg result"
FORMAT_VERSION = 3
"""Version 2 added the regions, the further label maps, the anatomy and the stored corrections. Version 3
added corrections of the further label maps, the scan's probes, and the field of view."""
_PACKAGES = ("numpy", "scipy", "SimpleITK", "numba", "vtk")


def describe_result(result: Result, volumes_mm3: dict[str, float], notes: Iterable[str]) -> dict[str, Any]:
    """Returns the content of the report, apart from its list of files."""
    return {
        "format": FORMAT,
        "format_version": FORMAT_VERSION,
        "simulated": result.simulated,
        "notice": f"{SIMULATED} {DISCLAIMER}" if result.simulated else DISCLAIMER,
        "coordinate_system": "LPS",
        "volumes_mm3": volumes_mm3,
        "label_values": {s.key: value for value, s in STRUCTURES.items() if s.key in volumes_mm3},
        "quality": asdict(result.quality),
        "extras": list(result.extras),
        "anatomy": asdict(result.anatomy),
        "landmarks": {label: asdict(landmark) for label, landmark in result.landmarks.items()},
        "grid": header_of(result.labels),
        "reading_notes": list(notes),
        "parameters": result.parameters.to_dict(),
        "atlases": result.atlases,
        "model": result.model or weights_digest(),
        "strokes": result.strokes,
        "seconds": result.seconds,
        "versions": _versions(),
    }


def write_report(report: dict[str, Any], folder: Path, names: Iterable[str]) -> None:
    """Write the report into ``folder``, with the checksums of the files ``names`` that are there."""
    report = _as_strict_json(report) | {"files": {name: file_digest(folder / name) for name in sorted(names)}}
    report["checksum"] = _own_checksum(report)
    (folder / REPORT).write_text(json.dumps(report, indent=2) + "\n", "utf-8")


def read_report(folder: Path) -> dict[str, Any]:
    """Reads the report of a result folder. Raises InputError if it is missing, damaged or too new."""
    try:
        report = json.loads((folder / REPORT).read_bytes())
    except OSError as error:
        raise InputError(
            f"The folder holds no result: {REPORT} cannot be read ({error.strerror})."
        ) from error
    except ValueError as error:
        raise InputError(f"The result's {REPORT} is damaged: {error}.") from error
    if not isinstance(report, dict) or report.get("format") != FORMAT:
        raise InputError(f"The folder holds no result: its {REPORT} was not written by CBCTJawSeg.")
    check_format_version(report.get("format_version"), FORMAT_VERSION, "The result")
    return report


def written_digests(folder: Path) -> dict[str, str]:
    """Returns the digest that each file had when it was written. A folder without a result gives none."""
    try:
        report = read_report(folder)
    except InputError:
        return {}
    if not isinstance(report.get("files"), dict):
        return {}
    untouched = report.get("checksum") == _own_checksum(report)
    return report["files"] | {REPORT: file_digest(folder / REPORT) if untouched else ""}


def files_as_written(folder: Path) -> dict[str, bool]:
    """Tells for each file of the result that still exists whether it is unchanged since it was written."""
    digests = written_digests(folder)
    present = [path for path in folder.glob("*") if path.name in digests and path.is_file()]
    return {path.name: file_digest(path) == digests[path.name] for path in present}


def _own_checksum(report: dict[str, Any]) -> str:
    rest = {key: value for key, value in report.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True).encode()).hexdigest()


def _as_strict_json(value: Any) -> Any:
    """Turns numpy's numbers into Python's, and any number that is not finite into None."""
    if isinstance(value, dict):
        return {key: _as_strict_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_strict_json(item) for item in value]
    if hasattr(value, "tolist"):
        return _as_strict_json(value.tolist())
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _versions() -> dict[str, str]:
    versions = {"cbctjawseg": __version__, "python": platform.python_version()}
    for package in _PACKAGES:
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions
