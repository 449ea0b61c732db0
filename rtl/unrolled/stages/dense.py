"""The stage that computes one dense layer."""

import math
from dataclasses import dataclass, replace
from functools import lru_cache
from typing import ClassVar

from boards.catalog import Board
from quant.ir.layers import BINARY_RANGE, Dense
from quant.ir.ranges import compute_sum_bounds, compute_weight_bounds
from quant.packing.beats import get_input_bits
from rtl.cost import Area, MemoryShape
from rtl.families import get_family
from rtl.lib.stream import make_event_layout
from rtl.plan import DenseParallelism
from rtl.unrolled.dense import DenseConfig, DenseLayer
from rtl.unrolled.neuron_lane import get_neuron_format
from rtl.unrolled.stages.stage import ADDER_OVERHEAD_LUTS, InputActivity, Probes, Stage
from rtl.unrolled.synapses import compute_vector_interval
from spikegate.support.bits import count_signed_digits, list_divisors

# Fitted to routed designs.
_CONTROL_LUTS = 200
_ENCODER_LUTS_PER_EVENT_BIT = 10
_CHANNEL_QUEUE_LUTS_PER_EVENT_BIT = 8
_REPLAY_LUTS_PER_EVENT_BIT = 14
_MASK_LUTS_PER_BIT = 2.5  # to mask, shift or negate a weight
_UPDATE_ADDER_COUNT = 4  # per membrane update, besides those of the leak
_RECURRENT_PIPELINE_PASSES = 2  # pipeline latencies per step of a recurrent layer


@dataclass(frozen=True)
class DenseStage(Stage[DenseLayer]):
    """The dense layer at `layer_index` in the network."""

    is_event_driven: ClassVar[bool] = True

    layer_index: int
    config: DenseConfig
    counting_cycles: int = 0  # per sample, in which a `SpikeCounter` before it has no output

    @property
    def name(self) -> str:
        return f"dense{self.layer_index}"

    @property
    def output_width(self) -> int:
        return self.config.output_shape.width

    def build_component(self) -> DenseLayer:
        return DenseLayer(self.config)

    def get_probes(self, component: DenseLayer) -> Probes:
        return {
            f"spikes{self.layer_index}": [component.neurons.o],
            f"membranes{self.layer_index}": [component.neurons.membranes],
            f"added{self.layer_index}": [component.synapses.added],
        }

    def list_memories(self) -> list[MemoryShape]:
        return self.config.list_memories()

    def list_variants(self, max_accumulator_count: int, max_update_count: int) -> list[DenseStage]:
        """Return this stage with each valid parallelism within the limits, smallest first."""
        options = (
            DenseParallelism(accumulator_count, update_count)
            for accumulator_count in list_divisors(self.config.layer.neuron_count)
            for update_count in list_divisors(accumulator_count)
            if accumulator_count <= max_accumulator_count and update_count <= max_update_count
        )
        return [
            replace(self, config=replace(self.config, parallelism=parallelism))
            for parallelism in options
        ]

    def estimate_accumulation_cycles(self, bit_rate: float) -> float:
        """Return the cycles per sample for which the synapses and neurons are busy."""
        config = self.config
        layer = config.layer
        bank_bits = layer.input_count * get_input_bits(layer) // config.row_count
        # A pass lasts as long as its busiest bank, and its last event may carry no spike.
        variance = bank_bits * bit_rate * (1 - bit_rate)
        busiest_bank_excess = math.sqrt(2 * math.log(config.row_count) * variance)
        event_count = bit_rate * bank_bits + busiest_bank_excess + 1 - bit_rate
        pass_count = layer.step_count * layer.state_set_count * config.group_count
        if layer.recurrent is not None:  # each step waits for the previous step's spikes
            feedback_cycles = (
                _RECURRENT_PIPELINE_PASSES * config.pipeline_latency + config.output_beat_count
            )
            pass_cycles = max(event_count + 1, config.parallelism.beat_count)
            return pass_count * pass_cycles + layer.step_count * feedback_cycles
        interval_cycles = compute_vector_interval(config.parallelism, config.min_interval_cycles)
        return pass_count * max(event_count + 1, interval_cycles)

    def estimate_layer_cycles(self, activity: InputActivity) -> list[float]:
        accumulation_cycles = self.estimate_accumulation_cycles(activity.bit_rate)
        input_cycles = self.counting_cycles + self._estimate_encoding_cycles(activity)
        return [max(input_cycles, accumulation_cycles)]

    def estimate_pipeline_cycles(self, activity: InputActivity) -> float:
        config = self.config
        layer = config.layer
        cycle_count = config.pipeline_latency + config.parallelism.beat_count
        if layer.state_set_count == 1 and config.group_count == 1:
            return cycle_count  # the only vector is accumulated while it is still arriving
        vector_count = layer.step_count * layer.state_set_count
        vector_cycles = self.estimate_accumulation_cycles(activity.bit_rate) / vector_count
        return cycle_count + vector_cycles * layer.interleave

    def estimate_areas(self, board: Board) -> list[Area]:
        return [_estimate_area(self.config, board)]

    def _estimate_encoding_cycles(self, activity: InputActivity) -> float:
        """Return the cycles per sample that the event encoders take to accept the input."""
        config = self.config
        beat_count = config.layer.input_size * get_input_bits(config.layer) / config.input_width
        if config.is_multichannel:
            return beat_count
        # A beat takes one cycle per set bit, and one cycle if it has none.
        empty_beat_rate = activity.empty_beat_rate
        if empty_beat_rate is None:
            empty_beat_rate = (1 - activity.bit_rate) ** config.input_width
        return beat_count * (config.input_width * activity.bit_rate + empty_beat_rate)


@lru_cache(maxsize=4096)
def _estimate_area(config: DenseConfig, board: Board) -> Area:
    lut_count = (
        _estimate_control_luts(config)
        + config.parallelism.accumulator_count
        * _estimate_accumulator_luts(config.layer, config.row_count)
        + config.parallelism.update_count * _estimate_update_luts(config.layer)
    )
    memories = (memory.estimate_area(board) for memory in config.list_memories())
    area = Area(config.layer.name, lut_count).add_areas(memories)
    return replace(area, lut4=area.lut4 * get_family(board).cells_per_lut)


def _estimate_control_luts(config: DenseConfig) -> float:
    luts_per_event_bit = _ENCODER_LUTS_PER_EVENT_BIT
    if config.is_multichannel:
        luts_per_event_bit += _CHANNEL_QUEUE_LUTS_PER_EVENT_BIT * config.layer.interleave
    if config.group_count > 1:
        luts_per_event_bit += _REPLAY_LUTS_PER_EVENT_BIT
    event_bits = make_event_layout(config.banks[0].event_count).size
    return _CONTROL_LUTS + config.row_count * event_bits * luts_per_event_bit


@lru_cache(maxsize=64)
def _estimate_accumulator_luts(layer: Dense, row_count: int) -> float:
    """Return the LUT4s of one accumulator, its output register and the adders of its banks."""
    weight_bits = compute_weight_bounds(layer).bits
    lut_count = 2 * compute_sum_bounds(layer).bits + ADDER_OVERHEAD_LUTS
    lut_count += (row_count - 1) * (weight_bits + 1.5 + ADDER_OVERHEAD_LUTS)
    if layer.recurrent is not None or layer.input_range != BINARY_RANGE:
        lut_count += _MASK_LUTS_PER_BIT * (weight_bits + get_input_bits(layer))
    return lut_count


@lru_cache(maxsize=64)
def _estimate_update_luts(layer: Dense) -> float:
    """Return the LUT4s of one lane of the membrane update."""
    if (layer.leak == layer.leak[0]).all():
        leak_adder_count = int(count_signed_digits(layer.leak[:1])[0])
    else:
        leak_adder_count = layer.leak_shift + 1
    if layer.synaptic_leak is not None:
        leak_adder_count *= 2
    adder_luts = get_neuron_format(layer).membrane_bounds.bits + 2 + ADDER_OVERHEAD_LUTS
    return (leak_adder_count + _UPDATE_ADDER_COUNT) * adder_luts
