"""Delays a recurrent layer's output spikes by one step."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.cost import MemoryShape
from rtl.lib.fifo import Fifo
from rtl.lib.stream import add_counter, make_always_ready_stream


def get_feedback_memory(width: int, beat_count: int) -> MemoryShape:
    """Return the memory of a `RecurrentBuffer` with these parameters."""
    return MemoryShape(Fifo.compute_depth(_compute_capacity(beat_count)), width)


def _compute_capacity(beat_count: int) -> int:
    """A layer consumes one step's spikes before it finishes the next, so one vector suffices."""
    return beat_count + 2


class RecurrentBuffer(wiring.Component):
    """Feeds each step the spikes of the previous step, and a sample's first step zeros.

    Parameters:
        width: Spikes per beat.
        beat_count: Beats per spike vector.
        step_count: Vectors per sample.

    Ports:
        i: In, always-ready stream of `width` bits. The layer's output spikes.
        o: Out, stream of `width` bits. A zero vector after reset, and then the vectors of `i`,
            with each sample's last vector replaced by zeros.

    Rate: One beat per cycle.
    Latency: `Fifo.latency` cycles.
    Stalls: `o` may stall, but a vector must be consumed before the next one arrives on `i`.
    """

    def __init__(self, width: int, beat_count: int, step_count: int) -> None:
        self.width = width
        self.beat_count = beat_count
        self.step_count = step_count
        super().__init__(
            {"i": In(make_always_ready_stream(width)), "o": Out(stream.Signature(width))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.queue = queue = Fifo(self.width, _compute_capacity(self.beat_count))
        initializing = Signal(init=1)  # after a reset there is no last vector to replace
        enqueue = initializing & queue.i.ready | self.i.valid
        _, last_beat = add_counter(m, enqueue, self.beat_count, "beat")
        _, last_step = add_counter(m, self.i.valid & last_beat, self.step_count, "step")
        with m.If(enqueue & last_beat):
            m.d.sync += initializing.eq(0)
        m.d.comb += queue.i.valid.eq(enqueue)
        m.d.comb += queue.i.payload.eq(Mux(initializing | last_step, 0, self.i.payload))
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return m
