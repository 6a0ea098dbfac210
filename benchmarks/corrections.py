"""Do a landmark put right, and a library of one case, leave a good result on the real scans good?"""

from dataclasses import replace
from functools import partial

import numpy as np

from CBCTJawSegLib import Library, Result, Workbench, segment
from CBCTJawSegLib.core.landmark_types import DEFINITIONS
from CBCTJawSegLib.core.numerics.warp import Warp
from CBCTJawSegLib.evaluation.metrics import dice
from CBCTJawSegLib.model.head_model import head_model
from CBCTJawSegLib.registration.matching import Anchors
from CBCTJawSegLib.registration.pinning import SLACK_MM, pin
from tools.generator.source import load_source
from tools.generator.truth import UNKNOWN

from .bench import Bench, Figures
from .real_cbct import CBCT, CT, clean_result, read

OFF_MM = 20.0
HEAD = "visible-male"


def _misdetected(result: Result, label: str) -> Result:
    """The result as if its registration had put one landmark OFF_MM away, in a direction of its own."""
    name = f"automatic_{DEFINITIONS[label].jaw}"
    home = head_model().landmarks_mm[label][None].astype(np.float32)
    warp = Warp.from_arrays(result.state, name)
    direction = np.random.default_rng(list(label.encode())).normal(size=3)
    wrong = warp.to_scan(home) + (OFF_MM + SLACK_MM) * direction / np.linalg.norm(direction)
    state = result.state | pin(warp, Anchors(home, wrong)).to_arrays(name)
    return replace(result, state={key: array for key, array in state.items() if key != "labelling_key"})


def landmarks(bench: Bench) -> Figures:
    def measure(name: str, label: str, workbench: Workbench) -> Figures:
        clean = clean_result(bench, name)
        right = {label: clean.landmarks[label].position_mm}
        found = segment(
            read(bench, name), landmarks=right, previous=_misdetected(clean, label), workbench=workbench
        )
        return {**dice(found.labels, clean.labels), "concerns": found.quality.concerns}

    table = {}
    for name in (CBCT, CT):
        workbench = Workbench()
        rows = {
            label: bench.kept(
                f"landmark-{name.split('/')[1]}-{label}", partial(measure, name, label, workbench)
            )
            for label in DEFINITIONS
            if clean_result(bench, name).landmarks[label].position_mm
        }
        table[name] = {
            "landmarks": len(rows),
            **{
                f"least {jaw}": min((row[jaw], n) for n, row in rows.items())
                for jaw in ("mandible", "maxilla")
            },
            "doubtful": [label for label, row in rows.items() if row["concerns"]],
        }
    return table


def one_atlas(bench: Bench) -> Figures:
    """The atlas is a head CT with the generator's labels, which are not this method's."""
    library = Library(bench.of_this_code("one-atlas"))
    if not library.path.exists():
        labels = load_source(bench.sources / f"head-{HEAD}.npz").maps["labels"].to_image()
        library.add(read(bench, f"heads/{HEAD}"), labels, label_map=f"1=maxilla 2=mandible {UNKNOWN}=ignore")

    def measure(name: str) -> Figures:
        clean = clean_result(bench, name)
        found = segment(read(bench, name), atlases=library, previous=clean)
        return {
            **dice(found.labels, clean.labels),
            "atlases": found.atlases,
            "verdict": found.quality.verdict,
        }

    return {
        name: bench.kept(f"one-atlas-{name.split('/')[1]}", partial(measure, name)) for name in (CBCT, CT)
    }
