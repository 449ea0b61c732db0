"""An insertion sorter."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.stream import make_always_ready_stream


class InsertionSorter(wiring.Component):
    """Keeps the `value_count` smallest unsigned values since `clear`, in ascending order.

    Parameters:
        width: Bits per value.
        value_count: Number of values stored.

    Ports:
        i: In, always-ready stream of `width` bits. The payload must be stable for 2 cycles.
        clear: In, 1 bit. Sets every entry to the maximum value.
        values: Out, `value_count` fields of `width` bits.

    Rate: One value per 2 cycles.
    Latency: `latency` cycles.
    Stalls: None.
    """

    latency = 2

    def __init__(self, width: int, value_count: int) -> None:
        super().__init__(
            {
                "i": In(make_always_ready_stream(width)),
                "clear": In(1),
                "values": Out(data.ArrayLayout(width, value_count)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        previous_entry = self.i.payload
        previous_displaced = Signal()  # constant 0: the first entry has no predecessor
        for output in self.values:
            entry = Signal.like(previous_entry, reset_less=True)
            displaced = Signal(reset_less=True)
            m.d.sync += displaced.eq(self.i.valid & (self.i.payload < entry))
            with m.If(self.clear):
                m.d.sync += entry.eq(-1)
            with m.Elif(displaced):
                m.d.sync += entry.eq(Mux(previous_displaced, previous_entry, self.i.payload))
            m.d.comb += output.eq(entry)
            previous_entry = entry
            previous_displaced = displaced
        return m
