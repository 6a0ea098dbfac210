"""Rebuilds the appearance network. Each step can be interrupted, and goes on where it was."""

import argparse
from pathlib import Path

from CBCTJawSegLib.core.errors import AnatomyError
from CBCTJawSegLib.core.system.threads import using_threads
from CBCTJawSegLib.networks.tissue_network import WEIGHTS_FILE

from .anatomy import prepare_sources
from .generate import store_example


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.appearance", description=__doc__)
    parser.add_argument("work", type=Path, help="the folder for sources, scans and the checkpoint")
    steps = parser.add_subparsers(dest="step", required=True)
    steps.add_parser("sources").add_argument("data", type=Path, help="the folder with heads/ and anatomy/")
    steps.add_parser("scans").add_argument("seeds", type=int, nargs=2, help="the first and the last")
    training = steps.add_parser("train")
    training.add_argument("steps", type=int)
    training.add_argument("--start", type=Path, help="an exported network to go on from")
    steps.add_parser("export").add_argument("-o", "--output", type=Path, default=WEIGHTS_FILE)
    args = parser.parse_args()
    sources, scans, checkpoint = (args.work / name for name in ("sources", "scans", "checkpoint.pt"))
    if args.step == "sources":
        with using_threads(None):
            prepare_sources(args.data, sources)
    elif args.step == "scans":
        for seed in range(args.seeds[0], args.seeds[1] + 1):
            try:
                if not (scans / f"{seed}-centres.npy").exists():
                    with using_threads(1):
                        store_example(sources, seed, scans)
            except AnatomyError as refusal:
                print(f"Seed {seed} is left out. {refusal}", flush=True)
    elif args.step == "train":
        from .train import train  # PyTorch is needed from here on only.

        train(scans, checkpoint, args.steps, args.start)
    else:
        from .export import export
        from .network import Network

        export(Network(), checkpoint, args.output)


if __name__ == "__main__":
    main()
