"""A complete dense layer: event encoders, synapses, neurons and an output queue."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import Any

import numpy as np
from amaranth import Cat, Module, Shape, Signal, unsigned
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.layers import Dense
from rtl.cost import MemoryShape
from rtl.layers.event_encoder import (
    AddressEventEncoder,
    compute_encoder_queue_geometry,
    make_event_encoder,
)
from rtl.lib.fifo import Fifo, QueueGeometry
from rtl.plan import DenseParallelism
from rtl.unrolled.feedback import RecurrentBuffer, get_feedback_memory
from rtl.unrolled.neuron_lane import compute_update_latency, get_neuron_format
from rtl.unrolled.neurons import NeuronArray, get_parameter_memory, get_state_memory
from rtl.unrolled.output_queue import get_output_queue_memory, make_output_queue
from rtl.unrolled.replay import EventReplayBuffer, get_replay_memory
from rtl.unrolled.synapses import (
    SynapseArray,
    WeightBank,
    compute_synapse_latency,
    list_weight_memories,
)

_EVENT_ENCODER_LATENCY = 2  # of an `AddressEventEncoder`
_HAS_SPACE_LATENCY = 3  # from a write to the output queue until it can prevent the end of a pass


@dataclass(frozen=True)
class DenseConfig:
    """The parameters of a `DenseLayer`, and the sizes and latencies that follow from them.

    The component and its cost model both read these properties.
    """

    layer: Dense
    parallelism: DenseParallelism
    input_width: int  # bits per input beat
    row_count: int = 1  # rows per input beat, each with a separate weight bank
    row_length: int = 0  # positions per row; needed if `row_count` > 1
    outputs_membranes: bool = False  # instead of spikes; needs `update_count` == 1
    overlaps_passes: bool = True  # if false, the layer is slower and its output queue is smaller

    @property
    def group_count(self) -> int:
        """The number of passes over each input vector."""
        return self.layer.neuron_count // self.parallelism.accumulator_count

    @property
    def row_width(self) -> int:
        return self.input_width // self.row_count

    @property
    def output_beat_count(self) -> int:
        """Beats per output vector."""
        return self.layer.neuron_count // self.parallelism.update_count

    @property
    def output_shape(self) -> Shape:
        if self.outputs_membranes:
            return Shape.cast(get_neuron_format(self.layer).membrane_range)
        return unsigned(self.parallelism.update_count)

    @property
    def banks(self) -> tuple[WeightBank, ...]:
        """One weight bank per row, and then one for the recurrent weights, if there are any."""
        return _split_weights(self.layer, self.row_count, self.row_length)

    @cached_property
    def channel_queues(self) -> QueueGeometry:
        """The queues of one row's event encoder."""
        return compute_encoder_queue_geometry(self.layer, self.row_width, self.row_count)

    @property
    def is_multichannel(self) -> bool:
        return self.channel_queues.queue_count > 0

    @property
    def neuron_latency(self) -> int:
        return compute_update_latency(self.layer, self.parallelism.update_count)

    @property
    def min_interval_cycles(self) -> int:
        """Cycles per pass, such that a membrane is written back before it is read again."""
        if not self.overlaps_passes:  # `has_space` must also count the whole previous pass
            return self.arithmetic_latency + self.parallelism.beat_count + _HAS_SPACE_LATENCY
        return self.neuron_latency // (self.layer.state_set_count * self.group_count) + 1

    @property
    def arithmetic_latency(self) -> int:
        """Cycles from the end of a pass to its first spikes at the output queue."""
        return compute_synapse_latency(self.banks) + self.neuron_latency

    @property
    def in_flight_count(self) -> int:
        """Beats that can follow a fall of `has_space`: the pipeline, and a pass that just ended."""
        if not self.overlaps_passes:
            return self.parallelism.beat_count
        return self.arithmetic_latency + self.parallelism.beat_count + _HAS_SPACE_LATENCY

    @property
    def pipeline_latency(self) -> int:
        """Cycles from a vector's last input beat to the first output beat, without waiting."""
        encoder_latency = _EVENT_ENCODER_LATENCY
        if self.is_multichannel:  # its queue and its output register
            encoder_latency += Fifo.latency + 1
        replay_latency = EventReplayBuffer.latency if self.group_count > 1 else 0
        return encoder_latency + replay_latency + 1 + self.arithmetic_latency + Fifo.latency

    def list_memories(self) -> list[MemoryShape]:
        layer = self.layer
        update_count = self.parallelism.update_count
        memories = [
            *list_weight_memories(layer, self.parallelism, self.banks),
            get_state_memory(layer, update_count),
            get_parameter_memory(layer, update_count),
            get_output_queue_memory(self.output_shape, self.in_flight_count),
        ]
        queues = self.channel_queues
        memories += [MemoryShape(queues.depth, queues.width)] * queues.queue_count * self.row_count
        if self.group_count > 1:
            memories += [get_replay_memory(bank.event_count) for bank in self.banks]
        if layer.recurrent is not None:
            memories.append(get_feedback_memory(update_count, self.output_beat_count))
        return memories


@lru_cache(maxsize=64)
def _split_weights(layer: Dense, row_count: int, row_length: int) -> tuple[WeightBank, ...]:
    columns_per_row = row_length // layer.pool if row_count > 1 else 1
    columns = np.arange(layer.column_count).reshape(-1, row_count, columns_per_row)
    banks = [
        WeightBank(layer.weights[:, bank_columns], layer.pool, layer.input_range)
        for bank_columns in columns.swapaxes(0, 1).reshape(row_count, -1)
    ]
    if layer.recurrent is not None:
        banks.append(WeightBank(layer.recurrent))
    return tuple(banks)


class DenseLayer(wiring.Component):
    """An event-driven dense layer.

    Parameters:
        config: See `DenseConfig`.

    Ports:
        i: In, stream of `input_width` bits. With several rows, a beat holds one position of each
            row, row 0 lowest.
        o: Out, stream of `update_count` spikes, or of one membrane with `outputs_membranes`.

    `active` is high for each internal event and sum. The layer is idle once it has been low for
    `idle_timeout_cycles` cycles.

    Rate: About `max(n + 2, parallelism.beat_count)` cycles per vector and group of neurons, if
        the vector's busiest bank has n set bits, and at least `config.min_interval_cycles`.
    Latency: At least `config.pipeline_latency` cycles after a vector's last input beat.
    Stalls: A stall on `o` fills the output queue, and then stops `i`.
    """

    def __init__(self, config: DenseConfig) -> None:
        self.config = config
        self.neurons = NeuronArray(config.layer, config.parallelism.update_count)
        self.synapses = SynapseArray(
            config.layer, config.parallelism, config.banks, config.min_interval_cycles
        )
        self.active = Signal()
        self.idle_timeout_cycles = (
            config.min_interval_cycles + config.arithmetic_latency + 3 * Fifo.latency
        )
        if config.layer.recurrent is not None:
            self.idle_timeout_cycles += config.output_beat_count
        super().__init__(
            {
                "i": In(stream.Signature(config.input_width)),
                "o": Out(stream.Signature(config.output_shape)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self.config
        layer = config.layer
        update_count = config.parallelism.update_count
        m.submodules.synapses = self.synapses
        m.submodules.neurons = self.neurons

        encoders = [
            make_event_encoder(layer, config.row_width, config.row_count)
            for _ in range(config.row_count)
        ]
        m.d.comb += self.i.ready.eq(Cat(encoder.i.ready for encoder in encoders).all())
        for row, encoder in enumerate(encoders):
            others_ready = Cat(other.i.ready for other in encoders if other is not encoder).all()
            m.d.comb += encoder.i.valid.eq(self.i.valid & others_ready)
            m.d.comb += encoder.i.payload.eq(self.i.payload[row * config.row_width :])
        if layer.recurrent is not None:
            feedback = RecurrentBuffer(update_count, config.output_beat_count, layer.step_count)
            m.submodules.feedback = feedback
            encoders.append(AddressEventEncoder(layer.neuron_count, update_count))
            wiring.connect(m, self.neurons.o, feedback.i)
            wiring.connect(m, feedback.o, encoders[-1].i)
        for index, (encoder, bank) in enumerate(zip(encoders, config.banks, strict=True)):
            m.submodules[f"events{index}"] = encoder
            events = encoder.o
            if config.group_count > 1:
                replay = EventReplayBuffer(bank.event_count, config.group_count)
                m.submodules[f"replay{index}"] = replay
                wiring.connect(m, events, replay.i)
                events = replay.o
            wiring.connect(m, events, self.synapses.i[index])
        wiring.connect(m, self.synapses.o, self.neurons.i)
        ports = [*(encoder.o for encoder in encoders), *self.synapses.i, self.neurons.i]
        m.d.comb += self.active.eq(Cat(port.valid & port.ready for port in ports).any())

        queue = make_output_queue(self.o.payload.shape(), config.in_flight_count)
        m.submodules.queue = queue
        if config.outputs_membranes:
            output = self.neurons.membranes.payload[0]
        else:
            output = self.neurons.o.payload
        m.d.comb += [
            queue.i.valid.eq(self.neurons.o.valid),
            queue.i.payload.eq(output),
            self.synapses.has_space.eq(queue.has_space),
        ]
        wiring.connect(m, queue.o, wiring.flipped(self.o))
        return m
