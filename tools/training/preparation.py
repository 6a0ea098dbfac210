"""Fills a work folder with what training reads. Whatever is there already is kept."""

from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from functools import partial
from multiprocessing import get_context
from pathlib import Path

from CBCTJawSegLib.core.errors import AnatomyError
from CBCTJawSegLib.core.system.threads import using_threads

from ..generator.generate import HELD_OUT_SEEDS
from .coarse_heads import whole_head
from .examples import store_example
from .real_cts import real_ct

HELD_OUT_SCANS = range(HELD_OUT_SEEDS, HELD_OUT_SEEDS + 10)
HELD_OUT_HEADS = range(HELD_OUT_SEEDS + 100, HELD_OUT_SEEDS + 108)
FIRST_HEAD = 10_001
"""Whole heads have seeds of their own, so that they are other people than those of the scans."""


def prepare_scans(work: Path, count: int, workers: int) -> None:
    _for_each(partial(_store_scan, work), [*HELD_OUT_SCANS, *range(1, count + 1)], workers)


def prepare_heads(data: Path, work: Path, count: int, workers: int) -> None:
    """Painted whole heads, and the real CTs that are not kept for testing."""
    _for_each(partial(_store_head, work), [*HELD_OUT_HEADS, *range(FIRST_HEAD, FIRST_HEAD + count)], workers)
    scans = [path for part in ("train", "atlas") for path in (data / "openkbp" / part).glob("pt_*_ct.nii.gz")]
    _for_each(partial(_store_ct, work), scans, workers)


def _for_each(store: Callable[..., None], items: Iterable[object], workers: int) -> None:
    with ProcessPoolExecutor(max(workers, 1), get_context("spawn")) as pool:
        list(pool.map(store, items))


def _store_scan(work: Path, seed: int) -> None:
    # The product refuses a scan in which no bone stands out, so there is nothing to learn from one.
    with using_threads(1), suppress(AnatomyError):
        if not (work / "scans" / str(seed) / "tables.npz").exists():
            store_example(work / "sources", seed, work)


def _store_head(work: Path, seed: int) -> None:
    path = work / "coarse" / f"head-{seed}.npz"
    with using_threads(1):
        if not path.exists():
            whole_head(work / "sources", seed).save(path)


def _store_ct(work: Path, scan: Path) -> None:
    number = scan.name.split("_")[1]
    path = work / "coarse" / f"ct-{number}.npz"
    with using_threads(1):
        if not path.exists() and (head := real_ct(scan, scan.with_name(f"pt_{number}_mandible.nii.gz"))):
            head.save(path)
