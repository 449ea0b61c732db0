"""The performance counters that a board with the front end appends to each result."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from boards.protocol import COUNTER_BYTES
from spikegate.support.bits import BYTE_BITS


class PerformanceCounters(wiring.Component):
    """Wrapping 32-bit event counters with a snapshot register.

    Parameters:
        counter_count: The number of counters.

    Ports:
        strobes (in, `counter_count`): Each bit increments its counter on every cycle it is high.
        latch (in, 1): Copies all counters to `totals`.
        totals (out, `counter_count` x 32): Constant until the next `latch`.

    Rate: One increment per counter and cycle.
    Latency: `totals` changes 1 cycle after `latch`, and includes the strobes up to 2 cycles
        before `latch`.
    Stalls: None.
    """

    def __init__(self, counter_count: int) -> None:
        totals = data.ArrayLayout(BYTE_BITS * COUNTER_BYTES, counter_count)
        super().__init__({"strobes": In(counter_count), "latch": In(1), "totals": Out(totals)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        strobes = Signal.like(self.strobes)
        m.d.sync += strobes.eq(self.strobes)
        for strobe, total in zip(strobes, self.totals, strict=True):
            counter = Signal.like(total)
            with m.If(strobe):
                m.d.sync += counter.eq(counter + 1)
            with m.If(self.latch):
                m.d.sync += total.eq(counter)
        return m
