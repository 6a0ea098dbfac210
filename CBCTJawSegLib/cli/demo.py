"""``cbctjawseg demo``: the real pipeline, on a scan generated from the head model."""

import argparse

from ..core.errors import InputError
from ..core.progress import Progress
from .interrupts import interrupted
from .options import (
    add_folder_options,
    add_method_options,
    add_run_options,
    case_settings,
)
from .progress_bar import progress_bar
from .summary import print_summary

SCAN = "simulated_scan.nrrd"
TRUTH = "simulated_truth.nii.gz"
VOXEL_RANGE_MM = 0.3, 4.0
_SEGMENTING_FROM = 0.08
"""Where on the progress bar the simulation ends and the segmentation begins."""


def add_parser(subparsers: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    parser = subparsers.add_parser(
        "demo",
        help="try it on a simulated scan",
        description="Generate a simulated scan from the head model, and segment it as any other scan. It "
        "shows what you get, not how accurate it is on patients.",
    )
    add_folder_options(parser)
    parser.add_argument("--seed", type=int, default=0, help="which head to generate (default: 0)")
    parser.add_argument("--voxel-mm", type=float, default=0.6, metavar="MM", help="voxel size (default: 0.6)")
    add_method_options(parser)
    add_run_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    settings = case_settings(args)
    if not VOXEL_RANGE_MM[0] <= args.voxel_mm <= VOXEL_RANGE_MM[1]:
        raise InputError("--voxel-mm must be from {} to {}.".format(*VOXEL_RANGE_MM))
    if args.seed < 0:
        raise InputError("--seed must be 0 or more.")
    settings.check(args.output, (SCAN, TRUTH))

    from ..model.demo import demo_scan
    from ..pipeline.folders import Inputs, segment_to_folder
    from ..reading.scan import Scan

    with progress_bar(quiet=args.quiet, log=True) as bar:
        bar("Simulating a scan", 0)
        demo = demo_scan(seed=args.seed, voxel_mm=args.voxel_mm)
        result, backups = segment_to_folder(
            Inputs(Scan(demo.image)),
            args.output,
            settings,
            extra_images={SCAN: demo.image, TRUTH: demo.labels},
            progress=Progress(bar, interrupted.is_set, start=_SEGMENTING_FROM),
        )
    print_summary(result, backups)
    return 0
