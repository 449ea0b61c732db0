"""Repeats each vector's events, for a layer that has fewer accumulators than neurons."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from rtl.cost import MemoryShape
from rtl.lib.fifo import connect_read_stream
from rtl.lib.ram import Ram
from rtl.lib.stream import add_counter, make_event_layout


def get_replay_memory(input_count: int) -> MemoryShape:
    """Return the memory of an `EventReplayBuffer`: two pages, each for one vector's events."""
    return MemoryShape.from_word_shape(2 << ceil_log2(input_count), make_event_layout(input_count))


class EventReplayBuffer(wiring.Component):
    """A double buffer that outputs each vector of events `repeat_count` times.

    Parameters:
        input_count: Inputs per vector, which is also the maximum number of events.
        repeat_count: How often each vector is output.

    Ports:
        i: In, stream of `event_layout(input_count)`.
        o: Out, stream of `event_layout(input_count)`.

    Rate: One event per cycle, and one idle output cycle between different vectors. The next
        vector is written to the other page meanwhile.
    Latency: `latency` cycles from a vector's last input event to its first output event.
    Stalls: A stall on `o` holds the output, and stops `i` once both pages are full.
    """

    latency = 2 + Ram.latency

    def __init__(self, input_count: int, repeat_count: int) -> None:
        self.input_count = input_count
        self.repeat_count = repeat_count
        events = stream.Signature(make_event_layout(input_count))
        super().__init__({"i": In(events), "o": Out(events)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        write_index = Signal(range(self.input_count))
        read_index = Signal(range(self.input_count))
        last_index = Signal(range(self.input_count))  # of the vector in the read page
        next_last_index = Signal(range(self.input_count))  # of the vector in the write page
        depth = get_replay_memory(self.input_count).depth
        m.submodules.ram = ram = Ram(make_event_layout(self.input_count), depth)
        write_page = Signal()
        read_page = Signal(init=1)
        write_complete = Signal()
        replaying = Signal()

        m.d.comb += [
            self.i.ready.eq(~write_complete),
            ram.write.eq(self.i.valid & self.i.ready),
            ram.write_address.eq(Cat(write_index, write_page)),
            ram.write_data.eq(self.i.payload),
        ]
        with m.If(ram.write):
            m.d.sync += write_index.eq(write_index + 1)
            with m.If(self.i.payload.last):
                m.d.sync += [
                    write_complete.eq(1),
                    next_last_index.eq(write_index),
                    write_index.eq(0),
                ]

        connect_read_stream(m, ram, self.o, Cat(read_index, read_page), replaying)
        last_event = read_index == last_index
        _, last_repeat = add_counter(
            m, replaying & ram.enable & last_event, self.repeat_count, "repetition"
        )
        with m.If(replaying & ram.enable):
            m.d.sync += read_index.eq(Mux(last_event, 0, read_index + 1))
            m.d.sync += replaying.eq(~(last_event & last_repeat))
        with m.If(write_complete & ~replaying):
            m.d.sync += [replaying.eq(1), last_index.eq(next_last_index), write_complete.eq(0)]
            m.d.sync += [read_page.eq(write_page), write_page.eq(~write_page)]
        return m
