"""Fixtures that put the stand-in in place, and small scans for it."""

import csv
import json
import os
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import psutil
import pytest
import SimpleITK as sitk

from CBCTJawSegLib.cli.main import main
from CBCTJawSegLib.core.system.process import JobProcess, failure_from

from . import core

HERE = Path(__file__).parent


class Core:
    """What the stand-in was asked to do, in any process."""

    def __init__(self, notes):
        self.notes = notes

    def calls(self, call):
        lines = (self.notes / "calls").read_text().split("\n")[:-1]
        return [facts for facts in map(json.loads, lines) if facts["call"] == call]

    def waiting(self, call):
        """The process that has reached a scan marked WAITS, once there is one."""
        until(lambda: any(facts["order"] == core.WAITS for facts in self.calls(call)))
        return psutil.Process(next(f["pid"] for f in self.calls(call) if f["order"] == core.WAITS))

    def release(self):
        (self.notes / "go").touch()


@pytest.fixture
def stand_in(tmp_path_factory, monkeypatch):
    """The stand-in, in this process and in all that it starts."""
    notes = tmp_path_factory.mktemp("notes")
    (notes / "calls").touch()
    monkeypatch.setenv("STAND_IN_NOTES", str(notes))
    monkeypatch.setenv("PYTHONPATH", os.pathsep.join(map(str, (HERE, HERE.parent, HERE.parents[1]))))
    for name in ("CBCTJawSegLib.pipeline.segment", "CBCTJawSegLib.atlases.preparing"):
        monkeypatch.setitem(sys.modules, name, core)
    yield Core(notes)
    Core(notes).release()


@pytest.fixture
def inline(stand_in, monkeypatch):
    """The same, with jobs run in this process, which is quicker."""

    def run(_self, work, job, progress):
        progress(0)
        try:
            return work(job, lambda *_: None)
        except Exception as error:
            return failure_from(error)

    monkeypatch.setattr(JobProcess, "run", run)
    return stand_in


def head(seed=0, order=0):
    """A scan and its labels: a block for each jaw, off centre."""
    labels = np.zeros((14, 15, 16), np.uint8)
    labels[2:6, 3:12, 2 : 9 + seed % 5] = 2
    labels[8:12, 3:12, 2:10] = 1
    voxels = np.array([0, 2000, 1000], np.int16)[labels] + np.random.default_rng(seed).integers(
        99, size=labels.shape
    )
    voxels[0, 0, 0] = order
    images = sitk.GetImageFromArray(voxels.astype(np.int16)), sitk.GetImageFromArray(labels)
    for image in images:
        image.SetSpacing((1.5, 2.0, 2.5))
        image.SetOrigin((-10.0, 20.0, 30.0))
    return images


def write(image, path):
    path.parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(image, path)
    return path


def table(path):
    with path.open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def command(*words):
    return main([str(word) for word in words])


def start(*words):
    """The command, in a process of its own."""
    return subprocess.Popen(
        [sys.executable, "-m", "CBCTJawSegLib", *map(str, words)], stdout=subprocess.DEVNULL
    )


def until(condition):
    """Waits for another process. The limit only keeps a broken test from hanging."""
    limit = time.monotonic() + 300
    while not condition():
        assert time.monotonic() < limit
        time.sleep(0.02)


def has_ended(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True
