"""Converts spike vectors to address events."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.layers import Dense
from quant.packing.beats import get_input_bits
from rtl.lib.fifo import Fifo, QueueGeometry
from rtl.lib.stream import add_counter, make_event_layout
from spikegate.support.bits import round_up_to_power_of_two

_MAX_EVENTS_IN_FLIGHT = 4  # per channel: two in its encoder, and two while `ready` falls


class AddressEventEncoder(wiring.Component):
    """Sends one event for each set bit of a spike vector, by beat and then lowest bit first.

    A vector whose last beat is empty ends with an event without a spike.

    Parameters:
        input_count: Number of event indices.
        width: Spikes per input beat.
        stride: Indices per beat, at least `width`, which is the default. It must divide
            `input_count`.
        pool: Consecutive beats that share their indices. A vector has
            `input_count // stride * pool` beats.

    Ports:
        i: In, stream of `width` bits.
        o: Out, stream of `event_layout(input_count)`.

    Rate: A beat takes one cycle per spike, or one cycle if it is empty.
    Latency: 2 cycles.
    Stalls: A stall of `o` stalls the whole pipeline; `i.ready` depends on `o.ready`
        combinationally.
    """

    def __init__(
        self, input_count: int, width: int, *, stride: int | None = None, pool: int = 1
    ) -> None:
        stride = stride or width
        assert input_count % stride == 0, f"{stride=} must divide {input_count=}"
        self.input_count = input_count
        self.width = width
        self.stride = stride
        self.pool = pool
        super().__init__(
            {
                "i": In(stream.Signature(width)),
                "o": Out(stream.Signature(make_event_layout(input_count))),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        pending = Signal(self.width)
        busy = Signal()
        # `pending` with its lowest set bit cleared.
        remaining = Cat(bit & pending[:index].any() for index, bit in enumerate(pending))
        last_event = ~remaining.any()
        advance = ~self.o.valid | self.o.ready
        beat_done = busy & last_event & advance
        _, last_beat = add_counter(
            m, beat_done, self.input_count // self.stride * self.pool, "beat"
        )
        _, last_in_pool = add_counter(m, beat_done, self.pool, "pool_beat")
        base_index = Signal(range(self.input_count))
        with m.If(beat_done & last_in_pool):
            m.d.sync += base_index.eq(Mux(last_beat, 0, base_index + self.stride))

        bit_index = Signal(range(self.width))
        for index in reversed(range(self.width)):
            with m.If(pending[index]):
                m.d.comb += bit_index.eq(index)
        is_aligned = self.stride.bit_count() == 1  # a power of two needs no adder
        event_index = base_index | bit_index if is_aligned else base_index + bit_index
        with m.If(advance):
            m.d.sync += [
                self.o.valid.eq(busy & (pending.any() | last_beat)),
                self.o.payload.index.eq(event_index),
                self.o.payload.spike.eq(pending.any()),
                self.o.payload.last.eq(last_beat & last_event),
                pending.eq(remaining),
            ]
        m.d.comb += self.i.ready.eq(~busy | beat_done)
        with m.If(self.i.ready):
            m.d.sync += [busy.eq(self.i.valid), pending.eq(self.i.payload)]
        return m


class MultichannelEventEncoder(wiring.Component):
    """Receives one spike vector per channel in parallel, and sends their events in channel order.

    Parameters:
        input_count: Length of a vector.
        channel_count: Number of vectors received in parallel.

    Ports:
        i: In, stream of `channel_count` bits: one element of each vector per beat.
        o: Out, stream of `event_layout(input_count)`.

    Rate: One input beat and one event per cycle.
    Latency: `Fifo.latency` + 3 cycles for the selected channel.
    Stalls: `i.ready` is low while any channel's event queue is almost full.
    """

    def __init__(self, input_count: int, channel_count: int) -> None:
        self.input_count = input_count
        self.channel_count = channel_count
        super().__init__(
            {
                "i": In(stream.Signature(channel_count)),
                "o": Out(stream.Signature(make_event_layout(input_count))),
            }
        )

    @staticmethod
    def _compute_queue_capacity(input_count: int) -> int:
        # A queue must hold a whole vector while an earlier channel is selected. It always has
        # space for the events in its encoder, which therefore never stalls.
        return input_count + _MAX_EVENTS_IN_FLIGHT + 1

    @classmethod
    def compute_queue_geometry(cls, input_count: int, channel_count: int) -> QueueGeometry:
        """Return the RAMs of the encoder with these parameters."""
        depth = Fifo.compute_depth(cls._compute_queue_capacity(input_count))
        return QueueGeometry(depth, make_event_layout(input_count).size, channel_count)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        encoders = [AddressEventEncoder(self.input_count, 1) for _ in range(self.channel_count)]
        capacity = self._compute_queue_capacity(self.input_count)
        queues = [
            Fifo(
                make_event_layout(self.input_count),
                capacity,
                almost_full_margin=_MAX_EVENTS_IN_FLIGHT,
            )
            for _ in encoders
        ]
        m.d.sync += self.i.ready.eq(Cat(queue.has_space for queue in queues).all())
        channel_select = Signal(self.channel_count, init=1)  # one-hot
        advance = ~self.o.valid | self.o.ready
        with m.If(advance):
            m.d.sync += self.o.valid.eq(0)
        for channel, (encoder, queue) in enumerate(zip(encoders, queues, strict=True)):
            m.submodules[f"channel{channel}"] = encoder
            m.submodules[f"queue{channel}"] = queue
            m.d.comb += [
                encoder.i.valid.eq(self.i.valid & self.i.ready),
                encoder.i.payload.eq(self.i.payload[channel]),
                queue.o.ready.eq(channel_select[channel] & advance),
            ]
            wiring.connect(m, encoder.o, queue.i)
            with m.If(queue.o.ready):
                m.d.sync += [self.o.valid.eq(queue.o.valid), self.o.payload.eq(queue.o.payload)]
                with m.If(queue.o.valid & queue.o.payload.last):
                    m.d.sync += channel_select.eq(channel_select.rotate_left(1))
        return m


def _is_multichannel(layer: Dense, row_count: int) -> bool:
    return layer.interleave > 1 or row_count > 1


def get_index_pool(layer: Dense) -> int:
    """Return the adjacent event indices that share a column of the weights of `layer`.

    With several channels, the encoder outputs the column itself, which avoids a division.
    """
    return 1 if layer.channel_count > 1 else layer.pool


def count_encoder_inputs(layer: Dense, row_count: int = 1) -> int:
    """Return the event indices of the encoder for one of the `row_count` rows of `layer`.

    An input has a power of two of them, so that the low bits of an index select a bit of the input.
    """
    indices_per_input = round_up_to_power_of_two(get_input_bits(layer))
    return layer.column_count * get_index_pool(layer) * indices_per_input // row_count


def make_event_encoder(
    layer: Dense, width: int, row_count: int = 1
) -> AddressEventEncoder | MultichannelEventEncoder:
    """Return the encoder for one of `row_count` parallel input rows of `width` spikes per beat."""
    input_count = count_encoder_inputs(layer, row_count)
    if _is_multichannel(layer, row_count):
        return MultichannelEventEncoder(input_count, width)
    input_bits = get_input_bits(layer)
    stride = width // input_bits * round_up_to_power_of_two(input_bits)
    assert stride == width or width == input_bits, f"{width=} must be one input of {input_bits=}"
    pool = layer.pool // get_index_pool(layer)
    return AddressEventEncoder(input_count, width, stride=stride, pool=pool)


def compute_encoder_queue_geometry(layer: Dense, width: int, row_count: int = 1) -> QueueGeometry:
    """Return the RAMs of `make_event_encoder(layer, width, row_count)` without constructing it.

    `queue_count` is 0 for an `AddressEventEncoder`, which has no RAM.
    """
    queue_count = width if _is_multichannel(layer, row_count) else 0
    input_count = count_encoder_inputs(layer, row_count)
    return MultichannelEventEncoder.compute_queue_geometry(input_count, queue_count)
