"""``cbctjawseg batch``: a folder of scans in, a result folder for each and one table out."""

import argparse
from pathlib import Path
from typing import Any

from ..core.errors import JawSegError
from .interrupts import interrupted
from .options import (
    add_clear_option,
    add_cohort_options,
    add_folder_options,
    chosen_parameters,
    mesh_formats,
)
from .progress_bar import progress_bar
from .scan_options import add_scan_options, scan_options


def add_parser(subparsers: Any) -> None:
    parser = subparsers.add_parser(
        "batch",
        help="segment every scan in a folder",
        description="Segment every scan in a folder. Run the same command again to resume.",
    )
    parser.add_argument("folder", type=Path, metavar="FOLDER", help="scan files, zips and DICOM subfolders")
    add_folder_options(parser)
    parser.add_argument("--pattern", metavar="GLOB", help='take only the scans that match, as "*_ct.nii.gz"')
    parser.add_argument("--landmarks", type=Path, metavar="DIR", help="landmark files named after the cases")
    parser.add_argument("--dicom-seg", action="store_true", help="write a DICOM SEG for each DICOM scan")
    parser.add_argument("--atlases", type=Path, metavar="LIBRARY", help="use your own atlas library")
    add_clear_option(parser)
    add_cohort_options(parser)
    add_scan_options(parser)
    parser.set_defaults(run=run)


def run(args: argparse.Namespace) -> int:
    from ..cohort.batch import run_batch

    with progress_bar(quiet=args.quiet, log=True) as progress:
        batch = run_batch(
            args.folder,
            args.output,
            parameters=chosen_parameters(args),
            atlases=args.atlases,
            with_builtin=args.with_builtin,
            pattern=args.pattern,
            landmarks_folder=args.landmarks,
            mesh_formats=mesh_formats(args),
            dicom_seg=args.dicom_seg,
            overwrite=args.overwrite,
            clear=args.clear,
            scan_options=scan_options(args),
            scheduler=args.scheduler,
            threads=args.threads,
            progress=progress,
            cancel=interrupted.is_set,
        )
    # Cases are numbered here, because their names may be those of patients and the output may be logged.
    for number, outcome in enumerate(batch.outcomes, 1):
        for note in outcome.notes:
            print(f"Case {number}: {note}")
        if outcome.status == "failed":
            print(f"Case {number} failed: {outcome.error}")
    reused = sum(outcome.reused for outcome in batch.outcomes)
    print(
        f"Done: {batch.done} of {len(batch.outcomes)} ({reused} kept from before, {batch.doubtful} doubtful)."
    )
    if batch.unused:
        print(f"Landmark or strokes files that match no scan, and were not used: {len(batch.unused)}.")
    if batch.failed:
        raise JawSegError(f"{batch.failed} of {len(batch.outcomes)} cases failed; see {batch.summary.name}.")
    return 0
