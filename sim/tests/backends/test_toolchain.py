"""The simulator's installation, with a mock of the package manager, and its cancellation."""

import asyncio
import os
import sys
import time
from concurrent.futures import CancelledError

import pytest
import rattler

from sim.verilator import toolchain
from sim.verilator.jobs import JobPool, run_process
from spikegate.support.errors import UserError


@pytest.fixture
def installed_packages(tmp_path, monkeypatch):
    """The packages of each installation, on a machine that has no Verilator."""
    installations = []

    async def solve(_channels, packages, **_):
        return packages

    async def install(packages, prefix, **_):
        installations.append(packages)
        (prefix / "bin").mkdir(parents=True, exist_ok=True)
        (prefix / "bin/verilator").write_text("#!/bin/sh\necho Verilator 5.052\n")
        (prefix / "bin/verilator").chmod(0o755)

    monkeypatch.setattr(rattler, "solve", solve)
    monkeypatch.setattr(rattler, "install", install)
    monkeypatch.setattr(toolchain, "PREFIX", tmp_path / "prefix")
    monkeypatch.setattr(toolchain, "_MARKER_PATH", tmp_path / "prefix/complete")
    monkeypatch.setenv("PATH", str(tmp_path))
    toolchain.find_verilator.cache_clear()
    yield installations
    toolchain.find_verilator.cache_clear()


def test_missing_simulator_is_installed_once_inside_an_event_loop(installed_packages):
    async def require_in_loop():
        return toolchain.require_verilator()

    assert (
        asyncio.run(require_in_loop()).version == toolchain.require_verilator().version == "5.052"
    )
    assert len(installed_packages) == 1


def test_aarch64_compiler_is_added_to_an_existing_prefix(installed_packages, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Linux")
    for machine in ("x86_64", "aarch64"):
        monkeypatch.setattr("platform.machine", lambda machine=machine: machine)
        toolchain.find_verilator.cache_clear()
        toolchain.require_verilator()
    assert ["gxx_impl_linux-aarch64" in names for names in installed_packages] == [False, True]


def test_installation_error_is_one_line(installed_packages, monkeypatch):
    async def fail(*_, **__):
        raise RuntimeError("request failed\n  caused by: no route")

    monkeypatch.setattr(rattler, "solve", fail)
    with pytest.raises(UserError, match=r"^Verilator could not .* caused by: no route\. .* PATH\Z"):
        toolchain.require_verilator()


def test_interrupt_kills_a_blocked_job(tmp_path):
    pid_path = tmp_path / "pid"
    script = "import os, signal; print(os.getpid(), flush=True); signal.pause()"
    with pid_path.open("w") as output, pytest.raises(KeyboardInterrupt), JobPool(1) as pool:
        job = pool.submit(run_process, [sys.executable, "-c", script], stdout=output)
        while not pid_path.read_text():
            time.sleep(0.01)
        raise KeyboardInterrupt
    assert isinstance(job.exception(), CancelledError)
    with pytest.raises(ProcessLookupError):
        os.kill(int(pid_path.read_text()), 0)
