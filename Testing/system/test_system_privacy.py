"""A run sends nothing anywhere. strace also sees the sockets of compiled libraries, which Python cannot."""

import os
import shutil
import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("strace"), reason="needs strace")


def sockets_opened(folder, *arguments):
    """Runs Python with these arguments and the home folder ``folder / "home"``, and lists its sockets."""
    (folder / "home").mkdir()
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("ORT_", "XDG_"))}
    # onnxruntime sends nothing from a build server, so the run must look like one on a user's computer.
    environment = {name: value for name, value in environment.items() if name not in ("CI", "GITHUB_ACTIONS")}
    environment |= {"HOME": str(folder / "home"), "CBCTJAWSEG_CACHE": str(folder / "cache")}
    trace = ["strace", "--follow-forks", "--seccomp-bpf", "--trace=socket", "--output", folder / "trace"]
    subprocess.run([*trace, sys.executable, *arguments], env=environment, check=True)
    return [line for line in (folder / "trace").read_text().splitlines() if "socket(" in line]


def test_an_opened_socket_is_noticed(tmp_path):
    assert len(sockets_opened(tmp_path, "-c", "import socket; socket.socket().close()")) == 1


def test_a_default_run_opens_no_socket_and_stores_no_device_id(tmp_path):
    demo = ["-m", "CBCTJawSegLib", "demo", "-o", tmp_path / "demo", "--voxel-mm", "1.5"]
    assert sockets_opened(tmp_path, *demo) == []
    assert [path for path in (tmp_path / "home").rglob("*") if path.is_file()] == []


def test_the_installers_trial_of_the_packages_stores_no_device_id(tmp_path):
    trial = "from CBCTJawSegLib.worker.installer import try_packages; try_packages(None, print)"
    assert sockets_opened(tmp_path, "-c", trial) == []
    assert [path for path in (tmp_path / "home").rglob("*") if path.is_file()] == []
