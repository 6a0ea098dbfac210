"""Learns the teeth from the dentitions that are not held out."""

import argparse
from pathlib import Path

import numpy as np

from CBCTJawSegLib.anatomy.numbering import STATISTICS_FILE
from CBCTJawSegLib.core.structures import JAWS
from CBCTJawSegLib.core.system.threads import using_threads
from CBCTJawSegLib.networks.teeth import WEIGHTS_FILE

from ..appearance.generate import HELD_OUT_DENTITIONS
from .numbers import numbered_teeth
from .rows import dentition


def _sources(work: Path, jaw: str, *, held_out: bool = False) -> list[Path]:
    paths = sorted((work / "sources").glob(f"{jaw}-*.npz"))
    return [path for path in paths if path.stem.endswith(HELD_OUT_DENTITIONS) == held_out]


def _write_statistics(work: Path) -> None:
    arrays = {}
    for jaw in JAWS:
        teeth = [tooth for path in _sources(work, jaw) for tooth in numbered_teeth(path).values()]
        kinds = [[shape for number, shape in teeth if number % 10 == kind] for kind in range(1, 9)]
        arrays[f"{jaw}_along_mm"] = np.array([np.median([abs(s.along_mm) for s in kind]) for kind in kinds])
        arrays[f"{jaw}_features"] = np.array(
            [np.median([s.features for s in kind], axis=0) for kind in kinds]
        )
        print(jaw, "teeth of each kind:", *map(len, kinds))
    np.savez(STATISTICS_FILE, allow_pickle=False, **arrays)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.teeth", description=__doc__)
    parser.add_argument("work", type=Path, help="the folder in which tools.appearance has made its sources")
    steps = parser.add_subparsers(dest="step", required=True)
    steps.add_parser("statistics", help="each kind of tooth's usual place and size")
    steps.add_parser("train").add_argument("steps", type=int)
    steps.add_parser("export")
    args = parser.parse_args()
    if args.step == "statistics":
        return _write_statistics(args.work)
    from ..appearance.export import export  # PyTorch is needed from here on only.
    from .train import new_network, train

    checkpoint = args.work / "teeth.pt"
    if args.step == "export":
        return export(new_network(), checkpoint, WEIGHTS_FILE)
    people, held_out = (
        {jaw: [dentition(path) for path in _sources(args.work, jaw, held_out=out)] for jaw in JAWS}
        for out in (False, True)
    )
    with using_threads(1):
        train(people, held_out, checkpoint, args.steps)


if __name__ == "__main__":
    main()
