"""Adds a whole labelled data set to a library."""

from collections.abc import Callable
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal

from ..core.errors import InputError, JawSegError
from ..core.progress import CancelCheck, Progress, ProgressCallback
from ..core.system.jobs import run_jobs
from ..core.system.process import Failure
from .dataset import Pair, find_pairs, named_label_map
from .label_map import LabelMapLike, parse_label_map
from .library import AlreadyAdded, Library


@dataclass(frozen=True)
class Imported:
    """What became of one file. ``detail`` is the atlas's name, or the reason why it has none."""

    file: Path
    status: Literal["added", "present", "failed", "unpaired"]
    detail: str


def import_dataset(
    library: Library | str | PathLike[str],
    folder: str | PathLike[str],
    *,
    label_map: LabelMapLike | None = None,
    limit: int | None = None,
    replace: bool = False,
    threads: int | None = None,
    report: Callable[[Imported], None] | None = None,
    progress: ProgressCallback | None = None,
    cancel: CancelCheck | None = None,
    **scan_options: Any,
) -> list[Imported]:
    """Adds each pair of a scan and its labels. A bad pair does not stop the rest, and a rerun resumes.

    Args:
        folder: In nnU-Net's layout, or with pairs of files; see docs/atlases.md.
        label_map: By default it comes from the names in ``dataset.json``.
        limit: Take only this many pairs, from the start.
        report: Called as each file is dealt with.
    """
    target = Library(library)
    source = Path(folder).expanduser().absolute()
    values = named_label_map(source) if label_map is None else parse_label_map(label_map)
    dataset = find_pairs(source)
    if target.path.resolve().is_relative_to(source.resolve()):
        raise InputError("The library must lie outside the data set's folder.")
    target.check_can_add()
    outcomes: list[Imported] = []

    def record(outcome: Imported) -> None:
        outcomes.append(outcome)
        if report is not None:
            report(outcome)

    def finished(index: int, outcome: Imported | Failure | JawSegError) -> None:
        if isinstance(outcome, JawSegError):
            raise outcome
        record(
            Imported(pairs[index].scan, "failed", outcome.cause) if isinstance(outcome, Failure) else outcome
        )

    for file, cause in dataset.unpaired.items():
        record(Imported(file, "unpaired", cause))
    pairs = dataset.pairs[:limit]
    options = {"label_map": values, "replace": replace, "threads": threads, **scan_options}
    jobs = [(target, pair, options) for pair in pairs]
    run_jobs(_add, jobs, finished, scheduler=None, progress=Progress(progress, cancel))
    return outcomes


def _add(job: tuple[Library, Pair, dict[str, Any]], progress: ProgressCallback) -> Imported | JawSegError:
    library, pair, options = job
    try:
        entry = library.add(pair.scan, pair.labels, landmarks=pair.landmarks, progress=progress, **options)
    except AlreadyAdded as already:
        return Imported(pair.scan, "present", already.name)
    except InputError:
        raise
    except JawSegError as error:  # The library cannot be written, so the other pairs would fail too.
        return error
    return Imported(pair.scan, "added", entry.name)
