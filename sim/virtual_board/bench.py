"""The cocotb side of `sim.virtual_board.server`. It runs inside the simulator."""

import os
import select
import tty
from contextlib import suppress
from pathlib import Path
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import Timer

BATCH_BYTES = 128
CYCLES_PER_BYTE = 4
PERIOD_NS = 10
PID_FILE = "pid"
PORT_FILE = "port"
PARENT_PID_VARIABLE = "SPIKEGATE_PARENT_PID"
_IDLE_STEP_CYCLES = 2048  # simulated at a time while the host sends nothing
_MAX_IDLE_CYCLES = 2_000_000  # after the last byte in either direction; then simulation pauses
_PAUSED_POLL_SECONDS = 0.2


class ByteChannel:
    """The byte stream behind a board's UART."""

    def __init__(self, harness: Any) -> None:
        self.harness = harness
        self._batch_toggle = 0
        self._read_count = int(harness.tx_count.value)
        harness.batch_toggle.value = 0
        harness.rx_count.value = 0
        harness.read_count.value = self._read_count
        Clock(harness.clk, PERIOD_NS, "ns", impl="gpi").start()

    async def reset(self) -> None:
        for level in (1, 0):
            self.harness.rst.value = level
            await Timer(2 * PERIOD_NS, "ns")

    async def exchange(self, rx_data: bytes, cycle_count: int = 0) -> bytes:
        """Send at most `BATCH_BYTES`, run `cycle_count` more cycles, and return the output."""
        harness = self.harness
        self._batch_toggle ^= 1
        harness.rx_data.value = int.from_bytes(rx_data, "little")
        harness.rx_count.value = len(rx_data)
        harness.batch_toggle.value = self._batch_toggle
        await Timer((len(rx_data) * CYCLES_PER_BYTE + cycle_count + 2) * PERIOD_NS, "ns")
        ring_buffer = int(harness.tx_data.value).to_bytes(BATCH_BYTES, "little")
        start = self._read_count
        harness.read_count.value = self._read_count = int(harness.tx_count.value)
        return (2 * ring_buffer)[start % BATCH_BYTES :][: self._read_count - start]


def _publish_value(file_name: str, value: str) -> None:
    """Write `value` to `file_name` atomically, since the parent process polls for the file."""
    Path("unpublished").write_text(value)
    Path("unpublished").replace(file_name)


@cocotb.test()
async def serve_terminal(harness: Any) -> None:
    """Connect the board to a pseudo-terminal until the parent process kills this one or exits."""
    _publish_value(PID_FILE, str(os.getpid()))
    parent_pid = int(os.environ[PARENT_PID_VARIABLE])
    channel = ByteChannel(harness)
    await channel.reset()
    board_fd, host_fd = os.openpty()
    tty.setraw(host_fd)
    os.set_blocking(board_fd, False)
    _publish_value(PORT_FILE, os.ttyname(host_fd))
    idle_cycle_count = 0
    while os.getppid() == parent_pid:
        paused = idle_cycle_count > _MAX_IDLE_CYCLES
        rx_data = b""
        if select.select([board_fd], [], [], _PAUSED_POLL_SECONDS if paused else 0)[0]:
            with suppress(BlockingIOError):  # the host may have discarded its pending output
                rx_data = os.read(board_fd, BATCH_BYTES)
        if rx_data or not paused:
            tx_data = await channel.exchange(rx_data, 0 if rx_data else _IDLE_STEP_CYCLES)
            idle_cycle_count = 0 if rx_data or tx_data else idle_cycle_count + _IDLE_STEP_CYCLES
            with suppress(BlockingIOError):  # as on a real line, unread bytes are lost
                os.write(board_fd, tx_data)
