"""Accumulates the last layer's outputs and selects the class."""

from typing import Any

from amaranth import Module, Mux, Signal
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.stream import add_counter, add_delay


def make_result_shape(class_count: int, count_range: range, *flags: str) -> data.StructLayout:
    """Return the gateware layout of `quant.golden.Result`, with one bit for each of `flags`."""
    return data.StructLayout(
        {
            "counts": data.ArrayLayout(count_range, class_count),
            "winner": range(class_count),
            **dict.fromkeys(("undecided", *flags), 1),
        }
    )


class ReadoutUnit(wiring.Component):
    """Sums each class's spikes or membrane potentials over a sample, and finds the first maximum.

    `undecided` is set if the maximum is zero or is not unique.

    Parameters:
        class_count: Number of output neurons.
        step_count: Time steps per sample.
        count_range: Range of one neuron's sum over a sample.
        warmup_step_count: The first steps, which the sums exclude.

    Ports:
        i: In, stream of one neuron's value, `count_range` / `step_count`, in neuron order.
        o: Out, stream of `make_result_shape(class_count, count_range)`.

    Rate: One value per cycle.
    Latency: 2 cycles from the last value of a sample.
    Stalls: `i.ready` is low from the last value of a sample until the result is accepted.
    """

    idle_timeout_cycles = 2

    def __init__(
        self, class_count: int, step_count: int, count_range: range, warmup_step_count: int = 0
    ) -> None:
        self.warmup_step_count = warmup_step_count
        self.class_count = class_count
        self.step_count = step_count
        value_range = range(count_range[0] // step_count, count_range[-1] // step_count + 1)
        super().__init__(
            {
                "i": In(stream.Signature(value_range)),
                "o": Out(stream.Signature(make_result_shape(class_count, count_range))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        transfer = self.i.valid & self.i.ready
        neuron, last_neuron = add_counter(m, transfer, self.class_count, "neuron")
        step, last_step = add_counter(m, transfer & last_neuron, self.step_count, "step")
        sample_done = transfer & last_neuron & last_step

        # The counts rotate through a single adder, and are back in class order after each step.
        counts = list(self.o.payload.counts)
        with m.If(transfer):
            previous_count = Mux(step == self.warmup_step_count, 0, counts[0])
            next_counts = [*counts[1:], previous_count + self.i.payload]
            m.d.sync += [count.eq(value) for count, value in zip(counts, next_counts, strict=True)]

        maximum = Signal.like(counts[0])
        updated_count = counts[-1]
        updated_neuron = add_delay(m, neuron, 1)
        with m.If(add_delay(m, transfer, 1)):
            with m.If((updated_neuron == 0) | (updated_count > maximum)):
                m.d.sync += [maximum.eq(updated_count), self.o.payload.winner.eq(updated_neuron)]
                m.d.sync += self.o.payload.undecided.eq(updated_count == 0)
            with m.Elif(updated_count == maximum):
                m.d.sync += self.o.payload.undecided.eq(1)

        result_pending = Signal()
        m.d.comb += self.i.ready.eq(~result_pending)
        with m.If(sample_done):
            m.d.sync += result_pending.eq(1)
        m.d.sync += self.o.valid.eq(result_pending)
        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [result_pending.eq(0), self.o.valid.eq(0)]
        return m
