"""Digests of this package's code and weights. They keep a run from reusing what another version made."""

import ast
from collections.abc import Iterable, Iterator
from functools import cache
from pathlib import Path

from .digests import digest, file_digest

PACKAGE = Path(__file__).parents[2]
_WEIGHTS = (".npz", ".onnx")


@cache
def code_digest() -> str:
    """Returns the digest of all the code and weights. It is part of the key of whatever a run reuses."""
    return _digest_of(path for path in PACKAGE.rglob("*") if path.suffix in (".py", ".html", *_WEIGHTS))


@cache
def weights_digest() -> str:
    """Returns a short digest of the weights alone, which identifies the model in a report."""
    return _digest_of(_weights_in(PACKAGE))[:12]


@cache
def imported_code_digest(*sources: str) -> str:
    """Returns the digest of some source files, such as "model/generate.py", and of what they depend on.

    That is every module that they can import, and the weights in the folders of those modules.
    """
    found = set()
    due = {PACKAGE / source for source in sources}
    while due:
        found |= due
        due = {path for source in due for path in _imported_by(source)} - found
    folders = {path.parent for path in found} - {PACKAGE}
    return _digest_of(found.union(*map(_weights_in, folders)))


def _digest_of(paths: Iterable[Path]) -> str:
    return digest({path.relative_to(PACKAGE).as_posix(): _file_digest(path) for path in paths})


_file_digest = cache(file_digest)


def _weights_in(folder: Path) -> Iterator[Path]:
    return (path for path in folder.rglob("*") if path.suffix in _WEIGHTS)


@cache
def _imported_by(source: Path) -> set[Path]:
    """Returns the package's files that a source imports. The package always imports its own relatively."""
    paths = set()
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.ImportFrom) and node.level:
            module = source.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for name in node.names:
                candidates = module / f"{name.name}.py", module / "__init__.py", module.with_suffix(".py")
                paths.add(next(path for path in candidates if path.is_file()))
    return paths
