"""Stops the clock of an idle stage."""

from typing import Any

from amaranth import Elaboratable, Module, ResetSignal, Signal
from amaranth.hdl import ClockDomain


class ClockGateController(Elaboratable):
    """Drives the clock of `domain` through the platform's `add_clock_gate`.

    The clock runs during reset, while `stage.i` or `stage.o` is valid, and until more than
    `stage.idle_timeout_cycles` cycles have passed with neither port valid and `stage.active` low.
    Only cycles without input are skipped, so gating cannot change a result. The timer itself runs
    in the gated domain.

    Parameters:
        stage: A component with the streams `i` and `o`, the attribute `idle_timeout_cycles`, and
            optionally the 1-bit signal `active`.
        domain: The clock domain in which `stage` runs. Its clock and reset are driven here.

    Ports: None.
    Latency: None; the clock is enabled in the cycle in which a port becomes valid.
    Stalls: None.
    """

    def __init__(self, stage: Any, domain: ClockDomain) -> None:
        self.stage = stage
        self.domain = domain

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        stage = self.stage
        gated = m.d[self.domain.name]
        idle_timer = Signal(range(stage.idle_timeout_cycles + 1), init=stage.idle_timeout_cycles)
        running = Signal(init=1)
        port_valid = stage.i.valid | stage.o.valid
        gated += [idle_timer.eq(idle_timer - 1), running.eq(idle_timer != 0)]
        with m.If(port_valid | getattr(stage, "active", 0)):
            gated += [idle_timer.eq(stage.idle_timeout_cycles), running.eq(1)]
        gated_clock = platform.add_clock_gate(m, ResetSignal() | port_valid | running)
        m.d.comb += [self.domain.clk.eq(gated_clock), self.domain.rst.eq(ResetSignal())]
        return m
