"""Maps a network and a plan to the stages of the unrolled core."""

from dataclasses import replace
from functools import lru_cache
from typing import Any

from quant.ir.layers import Dense, Readout
from quant.ir.network import Network
from quant.packing.beats import count_beat_bits
from rtl.plan import UnrolledPlan, get_sample_hop, reads_spike_counts, split_layers
from rtl.unrolled.dense import DenseConfig
from rtl.unrolled.stages.dense import DenseStage
from rtl.unrolled.stages.encoder import EncoderStage
from rtl.unrolled.stages.readout import ReadoutStage
from rtl.unrolled.stages.spike_counter import SpikeCounterStage
from rtl.unrolled.stages.stage import Stage
from rtl.unrolled.stages.step_serializer import StepSerializerStage
from rtl.unrolled.stages.window_buffer import WindowBufferStage
from rtl.unrolled.window_buffer import WindowBufferConfig


def map_to_stages(network: Network, plan: UnrolledPlan) -> list[Stage[Any]]:
    """Return the stages in pipeline order. `UnrolledCore` and the estimator both use this list."""
    convs, dense = split_layers(network)
    stages = _map_input_stages(network, plan) if convs else []
    # Behind a window buffer, the front end limits the rate, so area matters more than speed.
    has_window_buffer = any(isinstance(stage, WindowBufferStage) for stage in stages)
    for index, (layer, parallelism) in enumerate(zip(dense, plan.parallelism, strict=True)):
        reads_encoder = bool(convs) and index == 0
        config = DenseConfig(
            _convert_to_count_input(layer) if reads_spike_counts(layer) else layer,
            parallelism,
            input_width=stages[-1].output_width if stages else count_beat_bits(network),
            row_count=plan.row_count if reads_encoder else 1,
            row_length=convs[-1].length if reads_encoder else 0,
            outputs_membranes=layer is dense[-1] and network.readout is Readout.MEMBRANE,
            overlaps_passes=not has_window_buffer or layer.recurrent is not None,
        )
        follows_counter = bool(stages) and isinstance(stages[-1], SpikeCounterStage)
        counting_cycles = layer.input_size // layer.channel_count if follows_counter else 0
        stages.append(DenseStage(len(convs) + index, config, counting_cycles))
    stages.append(ReadoutStage.from_network(network))
    return stages


def _map_input_stages(network: Network, plan: UnrolledPlan) -> list[Stage[Any]]:
    """Return the encoder, and the stages between it and the first dense layer."""
    convs, (first_dense, *_) = split_layers(network)
    encoder = EncoderStage(tuple(convs), plan.row_count, plan.adders_per_stage)
    counters: list[Stage[Any]] = []
    if reads_spike_counts(first_dense):
        counters.append(SpikeCounterStage(first_dense.channel_count, first_dense.pool))
    if not convs[-1].is_stateless:
        step_count = convs[-1].step_count
        serializer = StepSerializerStage(encoder.step_width, step_count, encoder.beat_count)
        return [encoder, serializer, *counters]
    sample_hop = get_sample_hop(network, plan.source)
    if sample_hop is None:
        return [encoder, *counters]

    window_count = network.layout.shape[1]
    position_count = encoder.beat_count // window_count
    encoder = replace(encoder, window_count=window_count, sample_hop=sample_hop)
    buffer = WindowBufferConfig(encoder.output_width, position_count, window_count, sample_hop)
    if not counters or position_count % first_dense.pool:
        # A count that spans two windows depends on where its sample starts.
        return [encoder, WindowBufferStage(buffer), *counters]
    counts_per_window = position_count // first_dense.pool * first_dense.channel_count
    buffer = replace(buffer, width=counters[0].output_width, beats_per_window=counts_per_window)
    return [encoder, *counters, WindowBufferStage(buffer)]


@lru_cache(maxsize=64)  # other caches are keyed by a layer's identity
def _convert_to_count_input(layer: Dense) -> Dense:
    """Return the equivalent of `layer` behind a `SpikeCounter`. It has the same bounds."""
    return replace(layer, pool=1, channel_count=1, input_range=layer.column_range)
