"""All dense layers, time-multiplexed on one adder, with their weights in RAM."""

from collections.abc import Iterable, Sequence
from itertools import accumulate, pairwise
from typing import Any

from amaranth import Array, Const, Module, Mux, Shape, Signal, Value
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2, exact_log2

from quant.ir.layers import Dense
from rtl.folded.memory import MemoryShape, make_read_port
from rtl.folded.neuron import (
    FoldedNeuron,
    compute_neuron_latency,
    compute_sum_range,
    make_state_layout,
)
from rtl.layers.event_encoder import count_encoder_inputs, get_index_pool, make_event_encoder
from rtl.lib.fifo import Fifo
from rtl.lib.ram import Ram
from rtl.lib.stream import add_counter, add_delay, make_always_ready_stream, make_event_layout
from spikegate.support.bits import round_up_to_power_of_two

EVENT_CYCLES = 2  # the states RECEIVE and DECODE
_DRAIN_CYCLES = Ram.latency + 2  # from the last weight address until its sum is written
_FETCH_CYCLES = Ram.latency + 1  # until a neuron's parameters are available
_OUTPUT_CYCLES = 2  # the states OUTPUT and WRITE_BACK


def count_spike_cycles(layer: Dense) -> int:
    """Return the cycles that an event with a spike takes in addition to `EVENT_CYCLES`."""
    return layer.neuron_count + _DRAIN_CYCLES


def count_update_cycles(layers: Sequence[Dense], weight_bits: int) -> int:
    """Return the cycles per neuron and step without stalls."""
    return _FETCH_CYCLES + compute_neuron_latency(layers, weight_bits) + _OUTPUT_CYCLES


def compute_internal_shapes(layers: Sequence[Dense], weight_bits: int) -> dict[str, MemoryShape]:
    """Return the RAMs inside a `FoldedClassifier`, other than those of its event encoder."""
    return {
        "state": MemoryShape(
            sum(layer.state_set_count * layer.neuron_count for layer in layers),
            make_state_layout(layers, weight_bits).size,
            single_port=True,
        ),
        "sums": MemoryShape(
            max(layer.neuron_count for layer in layers),
            Shape.cast(compute_sum_range(layers, weight_bits)).width,
        ),
        "spike_queue": MemoryShape(Fifo.compute_depth(_compute_queue_capacity(layers)), 1),
    }


def _compute_queue_capacity(layers: Sequence[Dense]) -> int:
    """Return a capacity that holds any layer's inputs and outputs of one step, and two more."""
    output_counts = [layer.state_set_count * layer.neuron_count for layer in layers[:-1]]
    return max(map(sum, pairwise([0, *output_counts, 0]))) + 2


class FoldedClassifier(wiring.Component):
    """Computes one step of each dense layer in sequence.

    Each input spike adds its column of weights to a RAM of sums, one weight per cycle. At the end
    of an input vector, the neurons are updated sequentially.

    Parameters:
        layers: Supply the shapes and the reset mechanisms only, not the weights.
        beat_bits: Spikes per input beat.
        weights, parameters: The RAMs behind the ports of these names.

    Ports:
        i (in, stream of `beat_bits`): The input spikes of the first layer.
        o (out, stream of 1): The spikes of the last layer, one neuron per beat.
        weights, parameters (out): Read ports.
        spikes, membranes, added (out, one stream per layer): Probes, without backpressure.
            `added` pulses once per input spike.

    Rate: `EVENT_CYCLES` per event, `count_spike_cycles` more per spike, and `count_update_cycles`
        per neuron. The first layer has an event per spike, and later layers one per input.
    Latency: The sum of these over one step of all layers.
    Stalls: Backpressure on `o` holds the state machine. `i` stalls when the event encoder is full.
    """

    def __init__(
        self, layers: Sequence[Dense], beat_bits: int, weights: MemoryShape, parameters: MemoryShape
    ) -> None:
        self.layers = layers
        self._shapes = compute_internal_shapes(layers, weights.width)
        self._neuron = FoldedNeuron(layers, weights.width)
        self._layer_index = self._neuron.layer_index
        membrane_range = self._neuron.membrane_range
        super().__init__(
            {
                "i": In(stream.Signature(beat_bits)),
                "o": Out(stream.Signature(1)),
                "weights": Out(make_read_port(weights)),
                "parameters": Out(make_read_port(parameters)),
                "spikes": Out(make_always_ready_stream(1)).array(len(layers)),
                "membranes": Out(make_always_ready_stream(membrane_range)).array(len(layers)),
                "added": Out(make_always_ready_stream(1)).array(len(layers)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layers = self.layers
        layer_index = self._layer_index
        m.submodules.neuron = neuron = self._neuron
        m.submodules.spike_queue = spike_queue = Fifo(1, _compute_queue_capacity(layers))
        m.submodules.sums = sums = Ram(neuron.sum.shape(), self._shapes["sums"].depth)
        events = self._add_event_source(m, spike_queue.o)

        event = Signal.like(events.payload)
        sums_valid = Signal()
        neuron_index = Signal(range(sums.depth))
        vector_index = Signal(range(max(layer.state_set_count for layer in layers)))
        last_neuron = neuron_index == self._select_by_layer(
            layer.neuron_count - 1 for layer in layers
        )
        accumulating = Signal()
        write_back = Signal()
        timer = Signal(range(_FETCH_CYCLES + neuron.latency))
        last_layer = layer_index == len(layers) - 1
        m.d.sync += timer.eq(0)
        with m.FSM():
            with m.State("RECEIVE"):
                m.d.comb += events.ready.eq(1)
                m.d.sync += event.eq(events.payload)
                with m.If(events.valid):
                    m.next = "DECODE"
            with m.State("DECODE"):
                m.d.sync += self.weights.address.eq(self._compute_column_address(event.index))
                for index, probe in enumerate(self.added):
                    m.d.comb += [
                        probe.valid.eq(event.spike & (layer_index == index)),
                        probe.payload.eq(1),
                    ]
                with m.If(event.spike):
                    m.next = "ACCUMULATE"
                with m.Elif(event.last):
                    m.next = "UPDATE"
                with m.Else():
                    m.next = "RECEIVE"
            with m.State("ACCUMULATE"):
                m.d.comb += accumulating.eq(1)
                m.d.sync += self.weights.address.eq(self.weights.address + 1)
                with m.If(last_neuron):
                    m.next = "DRAIN"
            with m.State("DRAIN"):
                m.d.sync += timer.eq(timer + 1)
                with m.If(timer == _DRAIN_CYCLES - 1):
                    m.d.sync += [sums_valid.eq(1), timer.eq(0)]
                    m.next = "RECEIVE"
                    with m.If(event.last):
                        m.next = "UPDATE"
            with m.State("UPDATE"):
                m.d.sync += timer.eq(timer + 1)
                m.d.comb += neuron.start.eq(timer == _FETCH_CYCLES)
                with m.If(timer == _FETCH_CYCLES + neuron.latency - 1):
                    m.next = "OUTPUT"
            with m.State("OUTPUT"):  # `spike_queue` is never full, so only the last layer stalls
                m.d.comb += self.o.valid.eq(last_layer)
                with m.If(~last_layer | self.o.ready):
                    m.next = "WRITE_BACK"
            with m.State("WRITE_BACK"):
                m.d.comb += write_back.eq(1)
                m.next = "UPDATE"
                with m.If(last_neuron):
                    m.d.sync += [sums_valid.eq(0), vector_index.eq(vector_index + 1)]
                    last_vector = vector_index == self._select_by_layer(
                        layer.state_set_count - 1 for layer in layers
                    )
                    with m.If(last_vector):
                        m.d.sync += vector_index.eq(0)
                        m.d.sync += layer_index.eq(Mux(last_layer, 0, layer_index + 1))
                    m.next = "RECEIVE"
        with m.If(accumulating | write_back):
            m.d.sync += neuron_index.eq(Mux(last_neuron, 0, neuron_index + 1))

        # Until a vector's first spike is accumulated, the RAM holds the previous vector's sums.
        m.d.comb += [sums.address.eq(neuron_index), neuron.sum.eq(Mux(sums_valid, sums.data, 0))]
        m.d.sync += sums.write_data.eq(neuron.sum + self.weights.data.as_signed())
        m.d.comb += sums.write.eq(add_delay(m, accumulating, Ram.latency + 1))
        m.d.sync += sums.write_address.eq(Mux(sums.write, sums.write_address + 1, 0))

        base_addresses = accumulate((layer.neuron_count for layer in layers[:-1]), initial=0)
        m.d.sync += self.parameters.address.eq(self._select_by_layer(base_addresses) + neuron_index)
        m.d.comb += neuron.parameters.eq(self.parameters.data)
        self._add_state_memory(m, write_back)
        m.d.comb += spike_queue.i.valid.eq(write_back & ~last_layer)
        m.d.comb += [spike_queue.i.payload.eq(neuron.spike), self.o.payload.eq(neuron.spike)]
        return m

    def _select_by_layer(self, values: Iterable[int | Value]) -> Value:
        """Return the entry of `values` for the current layer."""
        return Value.cast(Array(values)[self._layer_index])

    def _add_event_source(self, m: Module, queued_spikes: stream.Interface) -> stream.Interface:
        """Return the current layer's events: from `i` in layer 0, else from `queued_spikes`."""
        encoder = make_event_encoder(self.layers[0], len(self.i.payload))
        m.submodules.event_encoder = encoder
        wiring.connect(m, wiring.flipped(self.i), encoder.i)
        max_input_count = max(map(count_encoder_inputs, self.layers))
        events = stream.Signature(make_event_layout(max_input_count)).create()
        input_index = Signal.like(events.payload.index)
        last_input = input_index == self._select_by_layer(
            count_encoder_inputs(layer) - 1 for layer in self.layers
        )
        first_layer = self._layer_index == 0
        queued_event = {"index": input_index, "spike": queued_spikes.payload, "last": last_input}
        for name, value in queued_event.items():
            m.d.comb += events.payload[name].eq(Mux(first_layer, encoder.o.payload[name], value))
        m.d.comb += [
            events.valid.eq(Mux(first_layer, encoder.o.valid, queued_spikes.valid)),
            encoder.o.ready.eq(events.ready & first_layer),
            queued_spikes.ready.eq(events.ready & ~first_layer),
        ]
        with m.If(queued_spikes.valid & queued_spikes.ready):
            m.d.sync += input_index.eq(Mux(last_input, 0, input_index + 1))
        return events

    def _compute_column_address(self, input_index: Value) -> Value:
        """Return the address of the first weight of `input_index` in the current layer."""
        word_counts = (
            layer.column_count * round_up_to_power_of_two(layer.neuron_count)
            for layer in self.layers[:-1]
        )
        base_addresses = map(Const, accumulate(word_counts, initial=0))
        offsets = (
            input_index[
                exact_log2(get_index_pool(layer)) : ceil_log2(count_encoder_inputs(layer))
            ].shift_left(ceil_log2(layer.neuron_count))
            for layer in self.layers
        )
        return self._select_by_layer(base_addresses) + self._select_by_layer(offsets)

    def _add_state_memory(self, m: Module, write_back: Value) -> None:
        """Add the RAM of neuron states, which is accessed sequentially, and drive the probes."""
        neuron = self._neuron
        shape = self._shapes["state"]
        m.submodules.state = state = Ram(shape.width, shape.depth, single_port=shape.single_port)
        address, last_address = add_counter(m, write_back, shape.depth, "address")
        _, last_step = add_counter(m, write_back & last_address, self.layers[0].step_count, "step")
        state_valid = Signal()
        with m.If(write_back & last_address):
            m.d.sync += state_valid.eq(~last_step)
        m.d.comb += [
            neuron.first_step.eq(~state_valid),
            neuron.state.eq(state.data),
            state.address.eq(address),
            state.write_address.eq(address),
            state.write.eq(write_back),
            state.write_data.eq(neuron.next_state),
        ]
        values = (neuron.spike, neuron.next_state.membrane)
        for index, probes in enumerate(zip(self.spikes, self.membranes, strict=True)):
            for probe, value in zip(probes, values, strict=True):
                m.d.comb += [
                    probe.valid.eq(write_back & (self._layer_index == index)),
                    probe.payload.eq(value),
                ]
