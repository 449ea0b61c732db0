"""Starts and stops the simulator process of a virtual board."""

import os
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from boards import catalog
from quant.ir.network import Network
from rtl.core import CoreVerilog
from rtl.interfaces.link.endpoint import LinkEndpoint
from rtl.lib.verilog import Verilog
from rtl.plan import get_link_capacity
from sim.verilator.jobs import JobPool
from sim.verilator.simulator import Simulator, compile_verilog
from sim.virtual_board import bench
from spikegate.support.errors import UserError
from spikegate.support.templates import render_template

# A signal that another thread receives does not interrupt a wait, so every wait is this short.
_POLL_INTERVAL_SECONDS = 0.05
_STOP_TIMEOUT_SECONDS = 10


@dataclass(frozen=True)
class VirtualBoard:
    port: str
    wait: Callable[[], None]  # blocks until the simulator exits, and raises the reason


def compile_link(network: Network, core: CoreVerilog, capacity: int) -> Simulator:
    """Compile the board's gateware without its UART, which would be 100 times slower to run."""
    link = Verilog.from_component(LinkEndpoint(network, core, capacity), "link")
    harness = render_template(
        Path(__file__).with_name("link_harness.v.j2"),
        batch_bytes=bench.BATCH_BYTES,
        cycles_per_byte=bench.CYCLES_PER_BYTE,
        pins=link.pins,
    )
    with JobPool(1) as pool:  # which kills the compilers after an interrupt
        return pool.submit(compile_verilog, harness + link.text + core.text, "harness").result()


@contextmanager
def serve_board(network: Network, core: CoreVerilog) -> Iterator[VirtualBoard]:
    """Run a simulated board for the duration of the `with` block."""
    simulator = compile_link(
        network, core, get_link_capacity(core.plan, catalog.get_board("ulx3s"))
    )
    with tempfile.TemporaryDirectory(prefix="spikegate-") as name:
        port_file = Path(name, bench.PORT_FILE)
        thread = _SimulatorThread(simulator, Path(name))
        try:
            thread.start()
            thread.wait_until(port_file.exists)
            yield VirtualBoard(port_file.read_text(), lambda: thread.wait_until(lambda: False))
        finally:
            thread.kill_simulator()


class _SimulatorThread(threading.Thread):
    """Runs the simulator process in `directory`, and keeps the error with which it ends.

    Unlike a job of a `JobPool`, the process stays in this process group, so Ctrl-Z pauses it too.
    """

    def __init__(self, simulator: Simulator, directory: Path) -> None:
        super().__init__(daemon=True)
        self._simulator = simulator
        self._directory = directory
        self._error: Exception | None = None

    def run(self) -> None:
        environment = {bench.PARENT_PID_VARIABLE: str(os.getpid())}
        try:
            self._simulator.run(bench.__name__, self._directory, environment)
        except Exception as error:
            self._error = error

    def wait_until(self, condition: Callable[[], bool]) -> None:
        """Return once `condition` holds. Raise if the simulator exits first."""
        while not condition():
            if not self.is_alive():
                if (self._directory / bench.PORT_FILE).exists() or not self._error:
                    raise UserError("the virtual board's simulator has exited") from self._error
                raise self._error
            time.sleep(_POLL_INTERVAL_SECONDS)

    def kill_simulator(self) -> None:
        """Send SIGKILL, which also ends a paused or busy simulator, and wait for its exit.

        A simulator that is still starting has not written its process ID yet.
        """
        deadline = time.monotonic() + _STOP_TIMEOUT_SECONDS
        killed = False
        while self.is_alive() and time.monotonic() < deadline:
            if not killed:
                with suppress(FileNotFoundError, ProcessLookupError):
                    pid = int((self._directory / bench.PID_FILE).read_text())
                    os.kill(pid, signal.SIGKILL)
                    killed = True
            self.join(_POLL_INTERVAL_SECONDS)
