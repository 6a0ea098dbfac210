"""Starts the work that needs no scan in the scene: opening one, the demo, a batch and the installation."""

from dataclasses import dataclass, field
from os import PathLike
from pathlib import Path
from typing import Any

from ..worker import packages, tasks
from ..worker.job import Job
from . import exports
from .run import Run
from .volumes import (
    Node,
    add_volume,
)


@dataclass(frozen=True)
class Opened:
    """The outcome of opening a scan.

    Usually it is the new ``volume`` and the reader's ``notes``. If there are several series, there is no
    volume, ``choices`` lists them, and the one note says so.
    """

    volume: Node | None
    notes: tuple[str, ...]
    choices: dict[str, str] = field(default_factory=dict)


def start_demo(scene: Node, **options: Any) -> Run:
    return Run(
        Job(tasks.DEMO, **options), lambda demo: add_volume(scene, demo[0], "Demo (simulated)"), scene=scene
    )


def start_open(scene: Node, path: str | PathLike[str], **options: Any) -> Run:
    file = Path(path).expanduser().absolute()

    def finish(answer: dict[str, Any]) -> Opened:
        if "choices" in answer:
            return Opened(None, (answer["message"],), answer["choices"])
        volume = add_volume(scene, answer["image"], file.name.partition(".")[0] or "Scan")
        if answer["is_dicom"]:
            exports.remember_dicom_source(volume, file, options)
        return Opened(volume, answer["notes"])

    return Run(Job(tasks.OPEN_SCAN, path=file, options=options), finish, scene=scene)


def start_batch(
    folder: str | PathLike[str],
    output: str | PathLike[str],
    *,
    atlases: str | PathLike[str] | None = None,
    **options: Any,
) -> Run:
    library = None if atlases is None else Path(atlases)
    return Run(Job(tasks.BATCH, folder=Path(folder), output=Path(output), atlases=library, **options))


def start_install(wheels: str | PathLike[str] | None = None) -> Run:
    source = None if wheels is None else Path(wheels).expanduser().absolute()
    return Run(
        Job(
            tasks.INSTALL, requirements=packages.REQUIREMENTS, folder=packages.private_folder(), wheels=source
        )
    )
