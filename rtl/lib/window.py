"""The sliding window of a one-dimensional convolution."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.stream import add_counter, add_delay, make_always_ready_stream


class SlidingWindow(wiring.Component):
    """Outputs, for each position of a row, the `kernel_size` positions centered on it.

    Taps outside the row are masked to zero, so rows may follow each other without an idle cycle.
    The last `radius` windows of a row are flushed by the next row, or by idle cycles before it.

    Parameters:
        width: Bits per position.
        kernel_size: Positions per window.
        row_length: Positions per row.
        buffered: Registers the output, which adds one cycle and doubles the area.

    Ports:
        i: In, always-ready stream of `width` bits.
        o: Out, always-ready stream of `kernel_size` fields of `width` bits, oldest first.

    Rate: One position per cycle.
    Latency: `latency` cycles from the center position, if the input has no idle cycles.
    Stalls: None.
    """

    def __init__(
        self, width: int, kernel_size: int, row_length: int, *, buffered: bool = True
    ) -> None:
        self.width = width
        self.kernel_size = kernel_size
        self.row_length = row_length
        self.buffered = buffered
        self.radius = kernel_size // 2
        self.latency = self.radius + (2 if buffered else 1)
        super().__init__(
            {
                "i": In(make_always_ready_stream(width)),
                "o": Out(make_always_ready_stream(data.ArrayLayout(width, kernel_size))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        _, last_position = add_counter(m, self.i.valid, self.row_length, "position")
        between_rows = Signal(init=1)
        with m.If(self.i.valid):
            m.d.sync += between_rows.eq(last_position)

        # Oldest first. `row_start` marks the first position of a row, and padding between rows.
        taps = [Signal(self.width, reset_less=True, name="tap") for _ in range(self.kernel_size)]
        row_start = Signal(self.kernel_size, init=2**self.kernel_size - 1)
        tap_valid = Signal(self.radius + 1)  # of the center tap and the newer ones
        shift_enable = self.i.valid | between_rows
        with m.If(shift_enable):
            next_taps = [*taps[1:], self.i.payload]
            m.d.sync += [tap.eq(value) for tap, value in zip(taps, next_taps, strict=True)]
            m.d.sync += row_start.eq(row_start >> 1 | between_rows << self.kernel_size - 1)
            m.d.sync += tap_valid.eq(tap_valid >> 1 | self.i.valid << self.radius)

        domain = m.d.sync if self.buffered else m.d.comb
        window = Signal(self.o.payload.shape(), reset_less=True)
        for index, tap in enumerate(taps):
            older, newer = sorted((index, self.radius))
            outside_row = row_start[older + 1 : newer + 1].any()
            domain += window[index].eq(Mux(outside_row, 0, tap))
        m.d.comb += self.o.payload.eq(window)
        domain += self.o.valid.eq(add_delay(m, shift_enable, 1) & tap_valid[0])
        return m
