import socket

import psutil
import pytest
from stand_in_core.core import CRASHES, WAITS
from stand_in_core.fixtures import command, head, table, until, write

from CBCTJawSegLib.atlases.library import Library
from CBCTJawSegLib.cohort.batch import run_batch
from CBCTJawSegLib.core.errors import Cancelled, JawSegError
from CBCTJawSegLib.core.system import jobs

distributed = pytest.importorskip("distributed", reason="Dask is an optional extra")


def test_a_local_cluster_runs_batches_and_validation(tmp_path, stand_in):
    for n, order in enumerate((0, CRASHES, 0, 0)):
        write(head(n, order)[0], tmp_path / f"scans/{n}.nii.gz")
        Library(tmp_path / "library").add(*head(n))
    write(head(0, WAITS)[0], tmp_path / "slow/0.nii.gz")
    with distributed.LocalCluster(
        n_workers=2,
        threads_per_worker=1,
        host="127.0.0.1",
        dashboard_address=None,
        scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        local_directory=tmp_path / "dask",
    ) as cluster:
        address = cluster.scheduler_address
        workers = {nanny.pid for nanny in cluster.workers.values()}
        with pytest.raises(Cancelled):
            run_batch(
                tmp_path / "slow",
                tmp_path / "x",
                scheduler=address,
                cancel=lambda: bool(stand_in.calls("segment")),
            )
        pid = stand_in.calls("segment")[0]["pid"]
        until(lambda: not psutil.pid_exists(pid))

        assert command("batch", tmp_path / "scans", "-o", tmp_path / "there", "--scheduler", address) == 1
        assert command("validate", tmp_path / "library", "-o", tmp_path / "v1", "--scheduler", address) == 0
        last = stand_in.calls("segment")[-4:]
        assert {psutil.Process(call["pid"]).ppid() for call in last} <= workers

    assert [row["status"] for row in table(tmp_path / "there/summary.csv")] == [
        "done",
        "failed",
        "done",
        "done",
    ]
    command("batch", tmp_path / "scans", "-o", tmp_path / "here")
    command("validate", tmp_path / "library", "-o", tmp_path / "v2")
    for first, second in (("there", "here"), ("v1", "v2")):
        assert table(tmp_path / first / "summary.csv") == table(tmp_path / second / "summary.csv")


def test_a_scheduler_that_does_not_answer_is_named(tmp_path, monkeypatch):
    monkeypatch.setattr(jobs, "CONNECT_SECONDS", 0.2)
    write(head()[0], tmp_path / "scans/0.nii.gz")
    with socket.socket() as deaf, pytest.raises(JawSegError, match="No Dask scheduler answers"):
        deaf.bind(("127.0.0.1", 0))
        run_batch(tmp_path / "scans", tmp_path / "out", scheduler=f"tcp://127.0.0.1:{deaf.getsockname()[1]}")
