"""Runs a core that is faster than its link at full rate, and measures its latency."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from boards.protocol import CYCLE_COUNT_BYTES
from rtl.lib.fifo import Fifo
from rtl.lib.ram import Ram
from rtl.lib.stream import add_counter, add_delay, duplicate_register
from spikegate.support.bits import BYTE_BITS

# The RAMs are spread across the chip, so there are two registers in each direction.
_READ_LATENCY = Ram.latency + 4


class SampleBuffer(wiring.Component):
    """Stores a whole sample in RAM, then outputs it without idle cycles.

    Parameters:
        beat_bits: The width of a beat.
        beat_count: Beats per sample.

    Ports:
        i (in, stream of `beat_bits`), o (out, stream of `beat_bits`): The beats.
        result_valid (in, 1): The core has a result.
        cycle_count (out, 32): Cycles from the first transfer on `o` to `result_valid`. It is
            constant from then until the next sample starts.

    Rate: One beat per cycle, alternately writing and reading a sample.
    Latency: 10 cycles from the last input beat to the first output beat.
    Stalls: `i` stalls while the RAM is read. Backpressure on `o` pauses the reads.
    """

    def __init__(self, beat_bits: int, beat_count: int) -> None:
        self.beat_bits = beat_bits
        self.beat_count = beat_count
        super().__init__(
            {
                "i": In(stream.Signature(beat_bits)),
                "o": Out(stream.Signature(beat_bits)),
                "result_valid": In(1),
                "cycle_count": Out(BYTE_BITS * CYCLE_COUNT_BYTES),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.queue = queue = Fifo(
            self.beat_bits, 2 * _READ_LATENCY + 8, almost_full_margin=_READ_LATENCY
        )
        read_phase = Signal()
        write = self.i.valid & ~read_phase
        read = read_phase & queue.has_space
        address, last_beat = add_counter(m, write | read, self.beat_count, "beat")
        with m.If((write | read) & last_beat):
            m.d.sync += read_phase.eq(~read_phase)
        m.d.comb += self.i.ready.eq(~read_phase)
        m.d.comb += queue.i.valid.eq(add_delay(m, read, _READ_LATENCY))
        wiring.connect(m, queue.o, wiring.flipped(self.o))

        command = duplicate_register(m, Cat(write, address))
        write_data = duplicate_register(m, self.i.payload)
        for start in range(0, self.beat_bits, BYTE_BITS):
            lane = slice(start, start + BYTE_BITS)
            m.submodules[f"from_bit{start}"] = ram = Ram(len(write_data[lane]), self.beat_count)
            m.d.comb += [
                Cat(ram.write, ram.address).eq(duplicate_register(m, command)),
                ram.write_address.eq(ram.address),
                ram.write_data.eq(duplicate_register(m, write_data[lane])),
                queue.i.payload[lane].eq(duplicate_register(m, duplicate_register(m, ram.data))),
            ]

        counting = Signal()
        start_count = add_delay(m, self.o.valid & self.o.ready, 1)
        stop_count = add_delay(m, self.result_valid, 1)
        with m.If(counting):
            m.d.sync += [
                self.cycle_count.eq(self.cycle_count + ~stop_count),
                counting.eq(~stop_count),
            ]
        with m.Elif(start_count):
            m.d.sync += [self.cycle_count.eq(1), counting.eq(1)]
        return m
