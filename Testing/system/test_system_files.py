"""Scratch folders, renames, the cache and the digests of the code."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from CBCTJawSegLib.core.system import atomic, code
from CBCTJawSegLib.core.system.scratch import scratch_folder, sweep_scratch
from CBCTJawSegLib.model.cache import cached


def test_a_killed_runs_scratch_folder_is_swept_and_a_living_ones_is_not(tmp_path):
    script = (
        "import os, pathlib, sys; from CBCTJawSegLib.core.system.scratch import scratch_folder\n"
        "with scratch_folder(pathlib.Path(sys.argv[1])) as folder:\n"
        "    (folder / 'left').touch(); os._exit(9)"
    )
    (tmp_path / "cbctjawseg-results").mkdir()
    with scratch_folder(tmp_path) as living:
        (living / "used").touch()
        subprocess.run([sys.executable, "-c", script, tmp_path], cwd=code.PACKAGE.parent)
        assert len(list(tmp_path.rglob("left"))) == 1
        sweep_scratch(tmp_path)
        assert not list(tmp_path.rglob("left")) and (living / "used").exists()
        assert os.name == "nt" or living.parent.stat().st_mode & 0o077 == 0
    assert os.listdir(tmp_path) == ["cbctjawseg-results"]


def test_a_rename_outlasts_a_virus_scanner(tmp_path, monkeypatch):
    replace = Path.replace
    refusals = [PermissionError(13, "Access is denied")] * 2

    def held_for_a_while(source, target):
        if refusals:
            raise refusals.pop()
        return replace(source, target)

    monkeypatch.setattr(Path, "replace", held_for_a_while)
    with atomic.atomic_folder(tmp_path / "out") as partial:
        (partial / "a").touch()
    assert (tmp_path / "out/a").exists() and not refusals


@pytest.fixture
def counting(tmp_path, monkeypatch):
    """Asks the cache for an array, and tells how often that had to be made."""
    monkeypatch.setenv("CBCTJAWSEG_CACHE", str(tmp_path / "cache"))
    made = []

    def ask():
        arrays = cached("a", lambda: made.append(1) or {"a": np.arange(9999)}, ("core/errors.py",))
        assert np.array_equal(arrays["a"], np.arange(9999))
        return len(made)

    return ask


@pytest.mark.parametrize("start", [0, 60, 2000, -30])
def test_a_damaged_cache_file_is_replaced(tmp_path, counting, start):
    assert counting() == counting() == 1
    (file,) = tmp_path.rglob("*.gz")
    data = bytearray(file.read_bytes())
    data[start : start + 20] = b"\xff" * 20
    file.write_bytes(data)
    assert counting() == counting() == 2


def test_a_cache_that_cannot_be_made_only_costs_time(tmp_path, counting):
    (tmp_path / "cache").touch()
    assert (counting(), counting()) == (1, 2)


def test_a_full_cache_is_left_empty(tmp_path, counting, monkeypatch):
    def full(stream, *_, **__):
        stream.write(b"start")
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(np.lib.format, "write_array", full)
    assert counting() == 1 and not [path for path in tmp_path.rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("changed", "generated_atlases_too"),
    [
        ("cli/main.py", False),
        ("core/filters.py", True),
        ("model/head_model.npz", True),
        ("writing/a.onnx", False),
    ],
)
def test_the_digests_cover_code_and_weights(tmp_path, changed, generated_atlases_too):
    before = code.code_digest(), code.imported_code_digest("model/generate.py")
    copy = shutil.copytree(
        code.PACKAGE, tmp_path / "CBCTJawSegLib", ignore=shutil.ignore_patterns("__pycache__")
    )
    with (copy / changed).open("ab") as file:
        file.write(b"\n")
    script = (
        "from CBCTJawSegLib.core.system import code\n"
        "print(code.code_digest(), code.imported_code_digest('model/generate.py'))"
    )
    after = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert [a != b for a, b in zip(before, after, strict=True)] == [True, generated_atlases_too]
