"""Parses the command line, runs one subcommand and turns its failure into one line."""

import argparse
import atexit
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from .. import __version__
from ..core.errors import Cancelled, JawSegError
from ..core.system.environment import ONE_BLAS_THREAD
from ..core.system.memory import tune_allocator
from ..core.system.scratch import sweep_scratch
from .interrupts import clean_interrupts

SUBCOMMANDS = (
    *(
        "segment",
        "landmarks",
        "demo",
        "inspect",
        "measure",
        "sites",
        "intraoral",
        "export",
        "compare",
        "print",
    ),
    *("batch", "atlas", "evaluate", "validate"),
)
FAILED = 1
INTERRUPTED = 130


def build_parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="cbctjawseg",
        description="Finds the mandible and the maxilla in a dental cone-beam CT.",
        epilog="Research software, not a medical device.",
    )
    parser.add_argument("--version", action="version", version=f"%(prog)s {__version__}")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name in SUBCOMMANDS:
        import_module(f"{__package__}.{name}").add_parser(subparsers)
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command and return its exit status."""
    # Garbage collection would scan the libraries as they load, and again at exit, which takes over a second.
    gc.set_threshold(100_000)
    atexit.register(gc.freeze)
    tune_allocator()
    # A thread that returns from compiled code would wait up to 5 ms for its turn, and it does so very often.
    sys.setswitchinterval(0.0005)
    os.environ.update(ONE_BLAS_THREAD)
    try:
        with clean_interrupts():
            args = build_parser().parse_args(argv)
            sweep_scratch()
            return int(args.run(args))
    except (KeyboardInterrupt, Cancelled):
        return _fail("Cancelled.", INTERRUPTED)
    except JawSegError as error:
        return _fail(str(error))
    except OSError as error:
        # The error's own text is not shown, because it holds the path and so perhaps the patient's name.
        return _fail(f"A file cannot be read or written: {error.strerror or type(error).__name__}.")
    except MemoryError:
        return _fail("There is not enough memory for this scan. Close other programs, or crop the scan.")


def _fail(message: str, status: int = FAILED) -> int:
    print("cbctjawseg:", *message.split(), file=sys.stderr)
    return status
