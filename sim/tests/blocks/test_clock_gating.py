from types import SimpleNamespace

import numpy as np
import pytest
from amaranth import ClockDomain, ClockSignal, Fragment, Module, Signal
from amaranth.lib import stream

from rtl.lib.clock_gating import ClockGateController
from sim.tests.blocks.bench import run_testbench


class ClockGatePlatform:
    """Models a glitch-free clock gate, which samples its enable while the clock is low."""

    def add_clock_gate(self, m, enable):
        m.domains.falling = falling = ClockDomain(clk_edge="neg", reset_less=True)
        sampled_enable = Signal(init=1)
        m.d.comb += falling.clk.eq(ClockSignal())
        m.d.falling += sampled_enable.eq(enable)
        return ClockSignal() & sampled_enable


@pytest.mark.parametrize("timeout_cycles", [2, 5])
def test_clock_runs_until_the_idle_timeout(timeout_cycles):
    stage = SimpleNamespace(
        i=stream.Signature(1).create(),
        o=stream.Signature(1).create(),
        active=Signal(),
        idle_timeout_cycles=timeout_cycles,
    )
    m = Module()
    m.domains.gated = domain = ClockDomain()
    m.submodules.controller = Fragment.get(ClockGateController(stage, domain), ClockGatePlatform())
    pulse_count = Signal(16)
    m.d.gated += pulse_count.eq(pulse_count + 1)
    activity = np.random.default_rng(0).random((400, 3)) < [0.05, 0.05, 0.1]

    async def check_pulses(context):
        expected_count = 0
        last_active_cycle = -1
        for cycle, (input_valid, output_valid, active) in enumerate(activity.tolist()):
            context.set(stage.i.valid, input_valid)
            context.set(stage.o.valid, output_valid)
            context.set(stage.active, active)
            await context.tick()
            running = cycle - last_active_cycle <= timeout_cycles + 1
            if input_valid or output_valid or (running and active):
                last_active_cycle = cycle
            expected_count += input_valid or output_valid or running
            assert context.get(pulse_count) == expected_count
        assert 0 < expected_count < 0.8 * len(activity)

    run_testbench(m, check_pulses)
