"""The virtual board's process exits on the first signal, in any state of its simulator."""

import os
import signal
import subprocess
import sys
from contextlib import suppress

import pytest

import spikegate
from quant.ir import serialization
from sim.verification import generate_test_samples
from sim.virtual_board import server
from sim.virtual_board.bench import PID_FILE
from spikegate.support.errors import UserError
from tests.networks import make_sensing_network

pytestmark = pytest.mark.slow

NETWORK = make_sensing_network()


def read_simulator_pid(temporary_directory):
    (pid_file,) = temporary_directory.glob(f"spikegate-*/{PID_FILE}")
    return int(pid_file.read_text())


@pytest.mark.parametrize(
    ("signal_number", "paused"), [(signal.SIGTERM, True), (signal.SIGINT, False)]
)
def test_command_exits_on_the_first_signal(signal_number, paused, tmp_path):
    serialization.save_network(NETWORK, tmp_path / "network.npz")
    with subprocess.Popen(
        [sys.executable, "-m", "sim.board", "--network", tmp_path / "network.npz"],
        stdout=subprocess.PIPE,
        text=True,
        env=os.environ | {"TMPDIR": str(tmp_path)},
        start_new_session=True,
        # A shell starts background jobs with SIGINT ignored.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        try:
            with spikegate.open_board(process.stdout.readline().strip(), NETWORK) as board:
                if paused:
                    os.kill(read_simulator_pid(tmp_path), signal.SIGSTOP)
                    with pytest.raises(UserError, match=r"stopped (answering|reading)"):
                        list(board.classify(generate_test_samples(NETWORK)))
                process.send_signal(signal_number)
                process.wait(60)
            with pytest.raises(ProcessLookupError):
                os.killpg(process.pid, 0)
            assert not list(tmp_path.glob("spikegate-*"))
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)


def test_interrupt_during_startup_stops_the_simulator(monkeypatch):
    threads = []

    def raise_interrupt(thread, condition):
        threads.append(thread)
        raise KeyboardInterrupt

    monkeypatch.setattr(server._SimulatorThread, "wait_until", raise_interrupt)
    with pytest.raises(KeyboardInterrupt), spikegate.virtual_board(NETWORK):
        pass
    assert not threads[0].is_alive()


def test_wait_reports_that_the_simulator_exited(monkeypatch, tmp_path):
    monkeypatch.setattr("tempfile.tempdir", str(tmp_path))
    with spikegate.virtual_board(NETWORK) as board:
        os.kill(read_simulator_pid(tmp_path), signal.SIGKILL)
        with pytest.raises(UserError, match="simulator has exited"):
            board.wait()
