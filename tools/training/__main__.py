"""Rebuilds one set of the shipped weights. If it is interrupted, the same command goes on where it was."""

import argparse
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import torch

from CBCTJawSegLib.anatomy import numbering
from CBCTJawSegLib.core.system.threads import using_threads
from CBCTJawSegLib.networks import canal as shipped_canal
from CBCTJawSegLib.networks import locating as shipped_locating
from CBCTJawSegLib.networks import parting as shipped_parting
from CBCTJawSegLib.networks import single_tooth as shipped_tooth
from CBCTJawSegLib.networks import tissue_network

from ..generator.sources import prepare_sources
from . import canal, locating, parting, single_tooth, tissues
from .export import read_onnx, write_onnx
from .loop import Task, train
from .preparation import prepare_heads, prepare_scans
from .tooth_statistics import write_statistics
from .unet import UNet


@dataclass(frozen=True)
class Recipe:
    """How a network is made."""

    task: Callable[[Path], Task]
    weights: Path
    steps: int
    scans: int = 0
    heads: int = 0


RECIPES = {
    "locating": Recipe(locating.task, shipped_locating.WEIGHTS_FILE, steps=11_000, scans=90, heads=100),
    "tooth": Recipe(single_tooth.task, shipped_tooth.WEIGHTS_FILE, steps=38_000, scans=400),
    "tissues": Recipe(tissues.task, tissue_network.WEIGHTS_FILE, steps=72_000, scans=400),
    "canal": Recipe(canal.task, shipped_canal.WEIGHTS_FILE, steps=28_000, scans=600),
    "parting": Recipe(parting.task, shipped_parting.WEIGHTS_FILE, steps=6000),
}
STATISTICS = "tooth-statistics"


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m tools.training", description=__doc__)
    parser.add_argument("name", choices=[*RECIPES, STATISTICS])
    parser.add_argument("data", type=Path, help="the folder with heads/, anatomy/ and openkbp/")
    parser.add_argument("work", type=Path, help="the folder for generated scans and checkpoints")
    parser.add_argument("--steps", type=int, help="how long to train")
    parser.add_argument("--scans", type=int, help="how many scans to generate")
    parser.add_argument("--start", type=Path, help="exported weights to go on from")
    parser.add_argument("--workers", type=int, default=0, help="processes that generate scans and batches")
    parser.add_argument("--bfloat16", action="store_true", help="quicker, if the processor has this format")
    parser.add_argument("-o", "--output", type=Path, help="by default, the library's own file")
    args = parser.parse_args()
    sources = prepare_sources(args.data, args.work)
    if args.name == STATISTICS:
        return write_statistics(sources, args.output or numbering.STATISTICS_FILE)

    recipe = RECIPES[args.name]
    scans = args.scans or recipe.scans
    if recipe.scans:
        prepare_scans(args.work, scans, args.workers)
    if recipe.heads:
        prepare_heads(args.data, args.work, recipe.heads, args.workers)
    task = recipe.task(args.work)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    network, done = read_onnx(task.design, args.start) if args.start else (UNet(task.design), 0)
    steps = range(done, done + (args.steps or recipe.steps))
    checkpoint = args.work / f"{args.name}-steps-{steps.start}-{steps.stop}-scans-{scans}.pt"
    cores = torch.get_num_threads()
    with using_threads(1):
        # The limit is for the library's work on the batches, and must not hold PyTorch back too.
        torch.set_num_threads(cores)
        trained = train(task, network, checkpoint, steps, workers=args.workers, bfloat16=args.bfloat16)
    write_onnx(trained, steps.stop, args.output or recipe.weights)


if __name__ == "__main__":
    main()
