"""Segments one atlas of a library with the others, under each set of parameters, and scores it."""

import json
import time
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any

from ..atlases.entry import Entry
from ..core.parameters import Parameters
from ..core.progress import Progress, ProgressCallback
from ..core.structures import TEETH_OF
from ..core.system.atomic import atomic_file
from ..core.system.code import code_digest
from ..core.system.digests import digest
from ..core.system.process import failure_from
from ..pipeline.workbench import Workbench
from .evaluate import score_rows
from .metrics import compare, dice

Run = dict[str, Any]
"""The outcome of one run. A failed one has only the key "error".

Otherwise the keys are "scores" (by structure, then by measure), "verdict", "seconds" and "without". The last
holds each structure's Dice without any library, and is filled only for the first set of parameters.
"""


@dataclass(frozen=True, kw_only=True)
class Fold:
    """One atlas to leave out. The folder ``store`` keeps each finished run's scores, so none is repeated."""

    left_out: Entry
    others: list[Entry]
    compared: list[Parameters]
    with_builtin: bool
    tolerance_mm: float
    threads: int | None
    store: Path

    def files(self) -> list[Path]:
        """Returns a file for each set of parameters, named by a digest of all that its scores depend on."""
        atlases = sorted(entry.identity for entry in self.others)
        common = code_digest(), self.left_out.preparation, self.left_out.identity, atlases, self.with_builtin
        keys = (
            digest(common, self.tolerance_mm, one.to_dict(), n == 0) for n, one in enumerate(self.compared)
        )
        return [self.store / f"{key[:32]}.json" for key in keys]

    def stored(self) -> list[Run | None]:
        return [_read(file) for file in self.files()]


def run_fold(fold: Fold, progress: ProgressCallback) -> list[Run]:
    """Segments the left-out atlas with each set of parameters. Each run reuses the registration."""
    stored = fold.stored()
    runs = [run or {} for run in stored]
    due = [index for index, run in enumerate(stored) if run is None]
    if not due:
        return runs

    from ..pipeline.segment import segment

    workbench = Workbench()
    scan = fold.left_out.scan()
    truth = fold.left_out.labels()
    previous = None
    has_teeth = bool(fold.left_out.structures & set(TEETH_OF.values()))
    files = fold.files()
    for count, index in enumerate(due):
        share = Progress(progress).part(count / len(due), (count + 1) / len(due))
        started = time.perf_counter()
        run = partial(
            segment,
            scan,
            landmarks=fold.left_out.landmarks,
            with_builtin=fold.with_builtin,
            parameters=replace(fold.compared[index], teeth=has_teeth, structures=()),
            workbench=workbench,
            threads=fold.threads,
            progress=partial(_report, share),
        )
        try:
            previous = run(atlases=fold.others, previous=previous)
            seconds = time.perf_counter() - started
            without = dice(run(atlases=None, previous=previous).labels, truth) if index == 0 else {}
            scores = score_rows(
                compare(previous.labels, truth, tolerance_mm=fold.tolerance_mm, threads=fold.threads)
            )
        except Exception as error:
            runs[index] = {"error": failure_from(error).cause}
            continue
        runs[index] = {
            "scores": scores,
            "verdict": previous.quality.verdict,
            "seconds": seconds,
            "without": without,
        }
        with atomic_file(files[index]) as file:
            file.write_text(json.dumps(runs[index]), "utf-8")
    return runs


def _report(share: Progress, _stage: str, done: float) -> None:
    share(done)


def _read(file: Path) -> Run | None:
    try:
        return dict(json.loads(file.read_bytes()))
    except (OSError, ValueError):
        return None
