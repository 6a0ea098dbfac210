"""Where the benchmarks find their data and keep their figures."""

import json
import subprocess
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

Figures = dict[str, Any]


@dataclass(frozen=True)
class Bench:
    shared: Path
    work: Path

    @property
    def data(self) -> Path:
        return self.shared / "data"

    def file(self, folder: str, name: str) -> Path:
        (self.work / folder).mkdir(parents=True, exist_ok=True)
        return self.work / folder / name

    def simulated(self, seed: int, variant: str = "") -> Path:
        """The folder of a simulated scan, which is made if need be."""
        folder = self.file("sim", f"{seed}-{variant}".rstrip("-"))
        if not (folder / "landmarks.json").exists():
            simulator = self.shared / "tools" / "simulate_cbct.py"
            subprocess.run(
                [sys.executable, str(simulator), str(seed), str(folder), variant or "normal"], check=True
            )
        return folder

    def kept(self, name: str, measure: Callable[[], Figures]) -> Figures:
        """Figures are measured once, so that a long benchmark can be interrupted."""
        path = self.file("figures", f"{name}.json")
        if not path.exists():
            path.write_text(json.dumps(measure()))
            print(name, path.read_text(), file=sys.stderr, flush=True)
        return dict(json.loads(path.read_text()))


def means(rows: Sequence[Figures]) -> Figures:
    return {
        name: round(float(np.mean([row[name] for row in rows])), 4)
        for name, v in rows[0].items()
        if isinstance(v, float)
    }
