"""Where the benchmarks find their data and keep their figures."""

import json
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from CBCTJawSegLib.core.system.code import code_digest
from CBCTJawSegLib.core.system.digests import digest, file_digest

from .simulator import simulate

Figures = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    """``data`` is the folder of public scans. Some benchmarks do without it."""

    given_data: Path | None
    work: Path

    @property
    def data(self) -> Path:
        if self.given_data is None:
            sys.exit("This benchmark needs --data: see docs/benchmarks.md.")
        return self.given_data

    def file(self, folder: str, name: str) -> Path:
        (self.work / folder).mkdir(parents=True, exist_ok=True)
        return self.work / folder / name

    def of_this_code(self, name: str) -> Path:
        """Where to keep what the library and the benchmarks, as they are now, have made."""
        return self.file(f"figures/{_code_digest()}", name)

    def simulated(self, seed: int, variant: str = "") -> Path:
        """The folder of a simulated scan, which is made if need be."""
        folder = self.file("sim", f"{seed}-{variant}".rstrip("-"))
        if not (folder / "landmarks.json").exists():
            simulate(self.data / "test-only", seed, folder, variant or "normal")
        return folder

    @property
    def sources(self) -> Path:
        """Of the generator, made if need be."""
        from tools.generator.sources import prepare_sources

        return prepare_sources(self.data, self.work)

    def kept(self, name: str, measure: Callable[[], Figures]) -> Figures:
        """Figures are measured once for the same code, so that a long benchmark can be interrupted."""
        path = self.of_this_code(f"{name}.json")
        if not path.exists():
            path.write_text(json.dumps(measure()))
            print(name, path.read_text(), file=sys.stderr, flush=True)
        return dict(json.loads(path.read_text()))


@cache
def _code_digest() -> str:
    ours = sorted(Path(__file__).parent.rglob("*.py"))
    return digest(code_digest(), [file_digest(path) for path in ours])[:12]


def means(rows: Sequence[Figures]) -> Figures:
    return {
        name: round(float(np.mean([row[name] for row in rows])), 4)
        for name, v in rows[0].items()
        if isinstance(v, float)
    }
