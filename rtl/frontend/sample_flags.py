"""Combines the flags of consecutive windows into those of samples, which may overlap."""

from typing import Any

from amaranth import Module, Mux, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

SAMPLE_FLAGS = data.StructLayout({"idle": 1, "gap": 1})


def add_sliding_or(m: Module, enable: Value, flag: Value, length: int, name: str) -> Value:
    """Return whether `flag` is high now, or was in one of the last `length - 1` `enable` cycles."""
    # It stops at -1, so that the sign bit replaces a comparator.
    timer = Signal(range(-1, length - 1), init=-1, name=f"{name}_timer")
    with m.If(enable & flag):
        m.d.sync += timer.eq(length - 2)
    with m.Elif(enable & ~timer[-1]):
        m.d.sync += timer.eq(timer - 1)
    return flag | ~timer[-1]


class SampleFlagCombiner(wiring.Component):
    """Flags a sample as idle if all of its windows are, and with a gap if any of them has one.

    Parameters:
        window_count: Windows per sample.
        sample_hop: Windows between the starts of consecutive samples.

    Ports:
        i: In, stream of `SAMPLE_FLAGS`, one beat per window.
        o: Out, stream of `SAMPLE_FLAGS`, one beat per sample.
        last_window: Out, 1 bit. The next beat of `i` completes a sample.

    Rate: One window per cycle, and one sample per 2 cycles.
    Latency: 1 cycle from a sample's last window.
    Stalls: Only a sample's last window stalls, until the preceding sample has left `o`.
    """

    def __init__(self, window_count: int, sample_hop: int) -> None:
        self.window_count = window_count
        self.sample_hop = sample_hop
        super().__init__(
            {
                "i": In(stream.Signature(SAMPLE_FLAGS)),
                "o": Out(stream.Signature(SAMPLE_FLAGS)),
                "last_window": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        window = self.i.payload
        transfer = self.i.valid & self.i.ready
        is_active = add_sliding_or(m, transfer, ~window.idle, self.window_count, "active")
        has_gap = add_sliding_or(m, transfer, window.gap, self.window_count, "gap")
        # It is -1 at a sample's last window.
        max_period = max(self.window_count, self.sample_hop)
        countdown = Signal(range(-1, max_period - 1), init=self.window_count - 2)
        m.d.comb += [
            self.last_window.eq(countdown[-1]),
            self.i.ready.eq(~(self.last_window & self.o.valid)),
        ]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(transfer):
            m.d.sync += countdown.eq(Mux(self.last_window, self.sample_hop - 2, countdown - 1))
        with m.If(transfer & self.last_window):
            m.d.sync += [
                self.o.valid.eq(1),
                self.o.payload.idle.eq(~is_active),
                self.o.payload.gap.eq(has_gap),
            ]
        return m
