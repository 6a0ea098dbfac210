"""Opens the result and the scan that an analysis is given."""

import argparse
import sys
from concurrent.futures import ThreadPoolExecutor

import SimpleITK as sitk

from ..case.case import Case
from ..case.folder import open_case
from ..reading.quiet import collected_warnings
from ..reading.scan import read_scan
from .scan_options import scan_options


def open_result_and_scan(args: argparse.Namespace) -> tuple[Case, sitk.Image | None]:
    """Open both in parallel. Reading a scan silences the error stream, so warnings are printed afterward."""
    with collected_warnings() as warnings, ThreadPoolExecutor(1) as pool:
        opening = pool.submit(open_case, args.result)
        scan = read_scan(args.scan, **scan_options(args)) if args.scan else None
    for warning in warnings:
        print(warning, file=sys.stderr)
    return opening.result(), scan
