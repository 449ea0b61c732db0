"""Adapts a sensor, which cannot stall, to the front end, which can."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.frontend.packet_buffer import SENSOR_WORD
from rtl.lib.stream import make_always_ready_stream


class OverflowHandler(wiring.Component):
    """Drops the words that arrive during a stall, and later sends as many with `gap` set.

    Packet and sample boundaries are therefore preserved. If the backlog of dropped words ever
    exceeds `2**backlog_bits`, its count is lost, and every word has `gap` set until a reset.

    Parameters:
        backlog_bits: Base-2 logarithm of the maximum backlog.

    Ports:
        i: In, always-ready stream of `SENSOR_WORD`.
        o: Out, stream of `SENSOR_WORD`.
        dropped: Out, 1 bit. High for one cycle per dropped word.

    Rate: One word per cycle.
    Latency: 1 cycle.
    Stalls: `i` never stalls. Words are dropped while `o` is stalled or a backlog remains.
    """

    def __init__(self, backlog_bits: int = 24) -> None:
        self.backlog_bits = backlog_bits
        super().__init__(
            {
                "i": In(make_always_ready_stream(SENSOR_WORD)),
                "o": Out(stream.Signature(SENSOR_WORD)),
                "dropped": Out(1),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        # Negated, so that the sign bit shows a backlog without a comparator.
        negated_backlog = Signal(range(-(2**self.backlog_bits) - 1, 1))
        backlog_overflow = Signal()
        advance = ~self.o.valid | self.o.ready
        has_backlog = negated_backlog[-1]
        m.d.sync += self.dropped.eq(self.i.valid & (has_backlog | ~advance))
        with m.If(advance):
            m.d.sync += [
                self.o.valid.eq(self.i.valid | has_backlog),
                self.o.payload.eq(self.i.payload),
                self.o.payload.gap.eq(self.i.payload.gap | has_backlog | backlog_overflow),
            ]
        with m.If(advance & has_backlog & ~self.i.valid):
            m.d.sync += negated_backlog.eq(negated_backlog + 1)
        with m.Elif(~advance & self.i.valid):
            m.d.sync += negated_backlog.eq(negated_backlog - 1)
        with m.If(negated_backlog[-1] & ~negated_backlog[-2]):
            m.d.sync += backlog_overflow.eq(1)
        return m
