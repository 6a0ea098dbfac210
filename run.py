"""Sets up a private environment in .venv, then runs the demo, the tests or the linters in it.

python run.py demo [-o DIR]      python run.py test [PYTEST OPTIONS]      python run.py lint
"""

import os
import subprocess
import sys
import venv
from hashlib import sha256
from pathlib import Path

ROOT = Path(__file__).resolve().parent
ENVIRONMENT = ROOT / ".venv"
PYTHON = ENVIRONMENT / ("Scripts/python.exe" if os.name == "nt" else "bin/python")
EXTRAS = {"demo": "", "test": "[test]", "lint": "[test,lint,train]"}


def call(program: Path, *arguments: str, folder: Path | None = ROOT) -> None:
    if code := subprocess.call([str(program), *arguments], cwd=folder):
        sys.exit(code)


def module(*arguments: str, folder: Path | None = ROOT) -> None:
    call(PYTHON, "-m", *arguments, folder=folder)


def install(task: str) -> None:
    done = ENVIRONMENT / f"installed-{task}-{sha256((ROOT / 'pyproject.toml').read_bytes()).hexdigest()[:12]}"
    if not done.exists():
        print("Installing packages into .venv. The first time, this takes a few minutes.", flush=True)
        if not any(ENVIRONMENT.glob("installed-*")):
            venv.create(ENVIRONMENT, with_pip=True)
        module("pip", "install", "--quiet", "--prefer-binary", "--editable", f".{EXTRAS[task]}")
        done.touch()


def main(task: str = "", *options: str) -> None:
    if task not in EXTRAS:
        sys.exit(__doc__)
    if not (3, 11) <= sys.version_info < (3, 14):
        sys.exit(
            "CBCTJawSeg needs Python 3.11, 3.12 or 3.13. For later ones, pyjpegls has no ready-made package."
        )
    install(task)
    if task == "demo":
        module("CBCTJawSegLib", "demo", *(options or ("-o", "demo", "--overwrite")), folder=None)
    elif task == "test":
        module("pytest", *(options or ("-n", "2", "--dist", "loadfile")))
    else:
        module("ruff", "check", ".")
        module("ruff", "format", "--check", ".")
        call(PYTHON.with_stem("lint-imports"), "--no-cache")
        module("mypy")


if __name__ == "__main__":
    main(*sys.argv[1:])
