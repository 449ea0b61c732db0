"""A chain of convolutions behind ports that can stall."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.layers import Conv
from rtl.lib.fifo import Fifo
from rtl.lib.stream import DUPLICATE_ATTRIBUTE, add_counter, add_delay, duplicate_register
from rtl.unrolled.conv import Convolution
from rtl.unrolled.output_queue import make_output_queue

_INPUT_LATENCY = 2  # the registers that distribute the input to the rows
_READY_LATENCY = 2  # from a full queue, through `has_space`, to `i.ready`


def count_sample_beats(layer: Conv, row_count: int) -> int:
    """Return the beats per sample of `layer`, with `row_count` rows in parallel."""
    return layer.state_set_count * layer.length // row_count


def count_in_flight_beats(conv_latencies: Iterable[int]) -> int:
    """Return the beats that can still reach the output queue after it stops the input."""
    return _READY_LATENCY + _INPUT_LATENCY + sum(conv_latencies)


def compute_encoder_latency(conv_latencies: Iterable[int]) -> int:
    """Return the cycles from `i` to `o` of an `Encoder` whose layers have `conv_latencies`."""
    return _INPUT_LATENCY + sum(conv_latencies) + Fifo.latency


class Encoder(wiring.Component):
    """Runs consecutive convolutions, with one copy of them for each parallel row.

    Parameters:
        layers: The convolutions, in order.
        row_count: Rows that are processed in parallel.
        adders_per_stage: Adders between two pipeline registers.
        flush_interval: Input beats after which the output must not depend on further input
            arriving. It is a whole number of rows, and by default one sample.

    Ports:
        i: In, stream. One position of each row as `Convolution.i` takes it, row 0 lowest.
        o: Out, stream. The last layer's `Convolution.o` for each row, row 0 lowest.

    Rate: One position of each row per cycle. After each `flush_interval`, `i` pauses for
        `kernel // 2` cycles if the largest kernel exceeds 3.
    Latency: `latency` cycles.
    Stalls: A stall on `o` stops `i`, and the beats in flight drain into the output queue.
    """

    def __init__(
        self,
        layers: Sequence[Conv],
        row_count: int,
        adders_per_stage: int = 1,
        flush_interval: int | None = None,
    ) -> None:
        self.layers = layers
        self.row_count = row_count
        self.flush_interval = flush_interval or count_sample_beats(layers[0], row_count)
        # Indexed by layer, then by row.
        self.convolutions = [
            [Convolution(layer, adders_per_stage) for _ in range(row_count)] for layer in layers
        ]
        conv_latencies = [copies[0].latency for copies in self.convolutions]
        self._in_flight_count = count_in_flight_beats(conv_latencies)
        self.latency = compute_encoder_latency(conv_latencies)
        self.idle_timeout_cycles = self._in_flight_count + Fifo.latency
        super().__init__(
            {
                "i": In(stream.Signature(row_count * len(self.convolutions[0][0].i.payload))),
                "o": Out(stream.Signature(row_count * len(self.convolutions[-1][0].o.payload))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        queue = make_output_queue(self.o.payload.shape(), self._in_flight_count)
        m.submodules.queue = queue

        transfer = self.i.valid & self.i.ready
        positions = duplicate_register(m, duplicate_register(m, self.i.payload))
        delayed_transfer = add_delay(m, transfer, _INPUT_LATENCY - 1)
        m.d.sync += self.i.ready.eq(queue.has_space & ~self._add_flush_timer(m, transfer))
        for row, chain in enumerate(zip(*self.convolutions, strict=True)):
            # The attribute stops synthesis from merging the control logic of the rows.
            valid = Signal(attrs={DUPLICATE_ATTRIBUTE: 1})
            m.d.sync += valid.eq(delayed_transfer)
            m.d.comb += chain[0].i.valid.eq(valid)
            m.d.comb += chain[0].i.payload.eq(positions[row * len(chain[0].i.payload) :])
            for index, convolution in enumerate(chain):
                m.submodules[f"conv{index}_row{row}"] = convolution
            for source, sink in pairwise(chain):
                wiring.connect(m, source.o, sink.i)
        last_layer = self.convolutions[-1]
        m.d.comb += queue.i.valid.eq(last_layer[0].o.valid)
        m.d.comb += queue.i.payload.eq(Cat(convolution.o.payload for convolution in last_layer))
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return m

    def _add_flush_timer(self, m: Module, transfer: Signal) -> Signal:
        """Return a signal that stops the input every `flush_interval`, to flush the convolutions.

        Otherwise a sample's result could wait for input of the next sample.
        """
        flushing = Signal()
        radius = max(layer.kernel // 2 for layer in self.layers)
        if radius > 1:  # the next cycle flushes a radius of 1, with or without input
            _, last_beat = add_counter(m, transfer, self.flush_interval, "position")
            flush_timer = Signal(radius - 1)
            m.d.sync += flush_timer.eq(flush_timer << 1 | transfer & last_beat)
            m.d.comb += flushing.eq(transfer & last_beat | flush_timer.any())
        return flushing
