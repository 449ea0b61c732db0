"""The cocotb side of `sim.harness.streams`. It runs inside the simulator."""

import json
import os
from typing import Any

import cocotb
from cocotb.clock import Clock
from cocotb.triggers import FallingEdge, First, RisingEdge, Timer

_PERIOD_NS = 10
_DRAIN_CYCLES = 2000  # after the last expected result, so that a spurious one is captured


@cocotb.test()
async def run_streams(harness: Any) -> None:
    settings = json.loads(os.environ["SPIKEGATE_BENCH"])
    for name, value in settings["pins"].items():
        getattr(harness, name).value = value
    harness.flush.value = 0
    Clock(harness.clk, _PERIOD_NS, "ns", impl="gpi").start(start_high=False)

    for run_index, cycle_count in enumerate(settings["abort_cycles"]):
        await _start_run(harness, run_index)
        await Timer(cycle_count * _PERIOD_NS, "ns")
    await _start_run(harness, len(settings["abort_cycles"]))

    timeout_cycles = settings["timeout_cycles"]
    previous_count = -1
    while not harness.done.value:
        output_count = min(int(harness.output_count.value), settings["pins"]["result_count"])
        assert output_count > previous_count, f"no result for {timeout_cycles} cycles"
        previous_count = output_count
        await First(RisingEdge(harness.done), Timer(timeout_cycles * _PERIOD_NS, "ns"))
    await Timer(_DRAIN_CYCLES * _PERIOD_NS, "ns")
    harness.flush.value = 1
    await Timer(2 * _PERIOD_NS, "ns")
    assert not harness.unstable.value, "the output changed while it was stalled"


async def _start_run(harness: Any, run_index: int) -> None:
    """Select the files of `run_index`, and reset for one cycle, which must suffice."""
    harness.run_index.value = run_index
    harness.rst.value = 1
    await RisingEdge(harness.clk)
    await FallingEdge(harness.clk)
    harness.rst.value = 0
