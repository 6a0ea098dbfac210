"""Options that several subcommands share."""

import argparse
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..core.formats.names import MESH_SUFFIXES
from ..core.parameters import METHODS, Parameters

if TYPE_CHECKING:
    from ..pipeline.folders import Settings


def positive_int(text: str) -> int:
    """Parse an argument that must be a whole number of 1 or more."""
    if not text.isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number of 1 or more")
    return int(text)


def add_clear_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--clear",
        type=lambda text: text.lower().replace(",", " ").split(),
        action="extend",
        default=[],
        metavar="LIST",
        help="drop earlier corrections: any of landmarks, strokes, edits, numbers, canals and nudge, or all",
    )


def add_run_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--threads`` and ``--quiet``."""
    parser.add_argument("--threads", type=positive_int, metavar="N", help="cores to use (default: all)")
    parser.add_argument("-q", "--quiet", action="store_true", help="show no progress")


def add_method_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that :func:`chosen_parameters` reads."""
    parser.add_argument(
        "--method",
        type=str.lower,
        choices=METHODS,
        help="majority voting, conventional patch fusion, sparse fusion, or that and the convex step "
        "(default: full)",
    )
    parser.add_argument("--teeth", action="store_true", help="label the teeth apart: 3 upper, 4 lower")
    parser.add_argument(
        "--structures",
        metavar="LIST",
        help="the further label maps, each with its meshes: any of teeth, canals, air and skin, all (but the "
        "skin) or none (default: all, without meshes of single teeth)",
    )
    parser.add_argument("--params", type=Path, metavar="FILE", help="parameters, as one JSON object")


def add_builtin_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--with-builtin",
        action=argparse.BooleanOptionalAction,
        default=True,
        help="your atlases correct the built-in result where that helps; without it, they decide alone",
    )


def chosen_parameters(args: argparse.Namespace) -> Parameters:
    """Return the parameters of the file ``--params``, overridden by the other options."""
    values = (Parameters.load(args.params) if args.params else Parameters()).to_dict()
    given = {name: getattr(args, name) for name in ("method", "teeth", "structures") if getattr(args, name)}
    return Parameters.from_dict(values | given)


def add_folder_options(parser: argparse.ArgumentParser) -> None:
    """Add ``--output``, ``--overwrite``, and ``--mesh``, which :func:`mesh_formats` reads."""
    parser.add_argument("-o", "--output", type=Path, required=True, metavar="DIR", help="the result's folder")
    parser.add_argument(
        "--overwrite",
        action="store_true",
        help="replace an earlier result; other files stay, and edited ones are kept as backups",
    )
    parser.add_argument(
        "--mesh",
        type=_mesh_list,
        action="extend",
        default=[],
        metavar="FORMATS",
        help="mesh formats to write besides STL: obj, gltf, or obj,gltf",
    )


def mesh_formats(args: argparse.Namespace) -> list[str]:
    return list(dict.fromkeys(["stl", *args.mesh]))


def _mesh_list(text: str) -> list[str]:
    formats = text.lower().replace("glb", "gltf").replace(",", " ").split()
    for name in formats:
        if name not in MESH_SUFFIXES:
            raise argparse.ArgumentTypeError(f"{name!r} is not one of {', '.join(MESH_SUFFIXES)}")
    return formats


def case_settings(args: argparse.Namespace, **more: Any) -> "Settings":
    """Collect the settings of a run from the options for the method, the folder and the threads."""
    from ..pipeline.folders import Settings

    return Settings(
        parameters=chosen_parameters(args),
        mesh_formats=mesh_formats(args),
        overwrite=args.overwrite,
        threads=args.threads,
        **more,
    )


def add_map_option(parser: argparse.ArgumentParser, flag: str, whose: str) -> None:
    parser.add_argument(
        flag,
        nargs="+",
        action="extend",
        metavar="VALUES=NAME",
        help=f"what the values of {whose} mean, as in 1,3-4=mandible 2=maxilla 11-28=upper_teeth",
    )


def add_cohort_options(parser: argparse.ArgumentParser) -> None:
    """Add the options that ``batch`` and ``validate`` share."""
    add_builtin_options(parser)
    add_method_options(parser)
    parser.add_argument("--scheduler", metavar="ADDRESS", help="run on this Dask cluster")
    add_run_options(parser)


def add_tolerance_option(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "--tolerance", type=float, default=1.0, metavar="MM", help="of surface Dice (default: 1)"
    )
