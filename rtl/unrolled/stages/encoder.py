"""The stage that computes all convolutions."""

from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from boards.catalog import Board
from quant.ir.layers import BINARY_RANGE, Conv
from quant.ir.ranges import compute_sum_bounds, compute_weight_bounds
from quant.packing.beats import get_input_bits
from rtl.cost import Area, MemoryShape
from rtl.families import get_family
from rtl.unrolled.conv import TABLE_INPUT_COUNT
from rtl.unrolled.encoder import (
    Encoder,
    compute_encoder_latency,
    count_in_flight_beats,
    count_sample_beats,
)
from rtl.unrolled.output_queue import get_output_queue_memory
from rtl.unrolled.stages.stage import ADDER_OVERHEAD_LUTS, InputActivity, Probes, Stage
from spikegate.support.bits import count_signed_digits

# Fitted to routed designs. The exact figures would need the adder graph, which is slow.
_CONV_LATENCY = 9  # cycles from the last tap of a window to its spikes
_STEP_LATENCY = 7  # cycles for each further step, which needs the previous step's membranes
_CONTROL_LUTS = 50
_ADDERS_PER_SIGNED_DIGIT = 0.47  # after common subexpression elimination
_ADDER_BITS_PER_WEIGHT_BIT = 0.45
_COMPARATOR_BITS_PER_LUT = 3


@dataclass(frozen=True)
class EncoderStage(Stage[Encoder]):
    """The network's first layers, `layers`, for `row_count` rows in parallel."""

    layers: tuple[Conv, ...]
    row_count: int
    adders_per_stage: int
    # If the input is a continuous stream: the windows per sample, and those between two samples.
    window_count: int = 1
    sample_hop: int = 1

    @property
    def name(self) -> str:
        return "encoder"

    @property
    def step_width(self) -> int:
        """Bits per output beat and step."""
        return self.row_count * self.layers[-1].neuron_count

    @property
    def output_width(self) -> int:
        return self.step_width * self.layers[-1].step_count

    @property
    def beat_count(self) -> int:
        """Beats per sample."""
        return count_sample_beats(self.layers[0], self.row_count)

    def build_component(self) -> Encoder:
        flush_interval = self.beat_count // self.window_count
        return Encoder(self.layers, self.row_count, self.adders_per_stage, flush_interval)

    def get_probes(self, component: Encoder) -> Probes:
        probes: Probes = {}
        for index, copies in enumerate(component.convolutions):
            probes[f"spikes{index}"] = [convolution.o for convolution in copies]
            probes[f"membranes{index}"] = [convolution.membranes for convolution in copies]
        return probes

    def list_memories(self) -> list[MemoryShape]:
        in_flight_count = count_in_flight_beats(self._estimate_conv_latencies())
        return [get_output_queue_memory(self.output_width, in_flight_count)]

    def estimate_layer_cycles(self, activity: InputActivity) -> list[float]:
        return [self.beat_count / self.window_count * self.sample_hop] * len(self.layers)

    def estimate_pipeline_cycles(self, activity: InputActivity) -> float:
        return compute_encoder_latency(self._estimate_conv_latencies())

    def estimate_areas(self, board: Board) -> list[Area]:
        """The last layer's area includes the output queue."""
        scale = self.row_count * get_family(board).cells_per_lut
        areas = [
            Area(layer.name, scale * layer.step_count * _estimate_step_luts(layer))
            for layer in self.layers
        ]
        memories = (memory.estimate_area(board) for memory in self.list_memories())
        return [*areas[:-1], areas[-1].add_areas(memories)]

    def _estimate_conv_latencies(self) -> list[int]:
        return [
            layer.kernel // 2 + _CONV_LATENCY + (layer.step_count - 1) * _STEP_LATENCY
            for layer in self.layers
        ]


@lru_cache(maxsize=64)
def _estimate_step_luts(layer: Conv) -> float:
    """Return the LUT4s of one step of one row of `layer`."""
    sum_bits = compute_sum_bounds(layer).bits
    if layer.is_stateless:
        neuron_luts = sum_bits / _COMPARATOR_BITS_PER_LUT
    else:
        update_adder_count = 3 + count_signed_digits(layer.leak).mean() / 2
        neuron_luts = update_adder_count * (sum_bits + ADDER_OVERHEAD_LUTS)
    if layer.input_range == BINARY_RANGE:
        table_count = np.count_nonzero(layer.weights) / TABLE_INPUT_COUNT
        entry_bits = np.log2(1 + TABLE_INPUT_COUNT * np.abs(layer.weights).mean()) + 0.5
        sum_luts = table_count * (2 * entry_bits + 1 + ADDER_OVERHEAD_LUTS)
    else:
        adder_count = _ADDERS_PER_SIGNED_DIGIT * count_signed_digits(layer.weights).sum()
        weight_bits = compute_weight_bounds(layer).bits
        adder_bits = get_input_bits(layer) + _ADDER_BITS_PER_WEIGHT_BIT * weight_bits
        sum_luts = adder_count * (adder_bits + ADDER_OVERHEAD_LUTS)
    return float(_CONTROL_LUTS + layer.neuron_count * neuron_luts + sum_luts)
