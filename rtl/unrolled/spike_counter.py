"""Pools the spikes of each encoder channel into counts."""

from typing import Any

from amaranth import Array, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.stream import add_counter


class SpikeCounter(wiring.Component):
    """Counts each channel's spikes over `pool` positions, then outputs the counts in channel order.

    Parameters:
        channel_count: Spikes per input beat.
        pool: Positions per count.

    Ports:
        i: In, stream of `channel_count` bits: one position per beat, channel 0 lowest.
        o: Out, stream of `pool.bit_length()` bits: one count, 0 to `pool`, per beat.

    Rate: `pool` input cycles alternate with `channel_count` output cycles.
    Latency: `latency` cycles from the last position to the first count.
    Stalls: The counts are not double-buffered, so `i.ready` is low while `o.valid` is high.
    """

    latency = 1
    idle_timeout_cycles = latency

    def __init__(self, channel_count: int, pool: int) -> None:
        self.channel_count = channel_count
        self.pool = pool
        super().__init__(
            {
                "i": In(stream.Signature(channel_count)),
                "o": Out(stream.Signature(pool.bit_length())),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        input_transfer = self.i.valid & self.i.ready
        output_transfer = self.o.valid & self.o.ready
        _, last_position = add_counter(m, input_transfer, self.pool, "position")
        channel, last_channel = add_counter(m, output_transfer, self.channel_count, "channel")
        counts = [Signal.like(self.o.payload, name="count") for _ in range(self.channel_count)]
        m.d.comb += [self.i.ready.eq(~self.o.valid), self.o.payload.eq(Array(counts)[channel])]
        for count, spike in zip(counts, self.i.payload, strict=True):
            with m.If(input_transfer & spike):
                m.d.sync += count.eq(count + 1)
        with m.If(input_transfer & last_position):
            m.d.sync += self.o.valid.eq(1)
        with m.If(output_transfer & last_channel):
            m.d.sync += [self.o.valid.eq(0), *(count.eq(0) for count in counts)]
        return m
