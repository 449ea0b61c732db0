"""Serializes the steps that an encoder computes in parallel."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.fifo import Fifo
from rtl.lib.stream import add_counter

_FIRST_STEP_CAPACITY = 7  # the first step passes through, so its queue only absorbs stalls


def list_queue_capacities(step_count: int, beat_count: int) -> list[int]:
    """Return the capacity of each step's FIFO. A later step is buffered completely."""
    return [_FIRST_STEP_CAPACITY, *[beat_count + 2] * (step_count - 1)]


class StepSerializer(wiring.Component):
    """Outputs all beats of step 0, then all beats of step 1, and so on.

    Parameters:
        width: Spikes per beat and step.
        step_count: Steps that arrive in parallel.
        beat_count: Beats per step.

    Ports:
        i: In, stream of `width * step_count` bits, step 0 lowest.
        o: Out, stream of `width` bits.

    Rate: One output beat per cycle.
    Latency: `latency` cycles for step 0. The other steps wait in RAM.
    Stalls: A stall on `o` stops `i` once any step's FIFO is full.
    """

    latency = Fifo.latency + 1
    idle_timeout_cycles = latency

    def __init__(self, width: int, step_count: int, beat_count: int) -> None:
        self.width = width
        self.step_count = step_count
        self.beat_count = beat_count
        super().__init__(
            {"i": In(stream.Signature(width * step_count)), "o": Out(stream.Signature(width))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        capacities = list_queue_capacities(self.step_count, self.beat_count)
        queues = [Fifo(self.width, capacity) for capacity in capacities]
        step_select = Signal(self.step_count, init=1)  # one-hot
        advance = ~self.o.valid | self.o.ready
        transfer = advance & (step_select & Cat(queue.o.valid for queue in queues)).any()
        _, last_beat = add_counter(m, transfer, self.beat_count, "beat")
        m.d.comb += self.i.ready.eq(Cat(queue.i.ready for queue in queues).all())
        with m.If(advance):
            m.d.sync += self.o.valid.eq(transfer)
        with m.If(transfer & last_beat):
            m.d.sync += step_select.eq(step_select.rotate_left(1))
        for step, queue in enumerate(queues):
            m.submodules[f"step{step}"] = queue
            m.d.comb += [
                queue.i.valid.eq(self.i.valid & self.i.ready),
                queue.i.payload.eq(self.i.payload.word_select(step, self.width)),
                queue.o.ready.eq(step_select[step] & advance),
            ]
            with m.If(queue.o.ready):
                m.d.sync += self.o.payload.eq(queue.o.payload)
        return m
