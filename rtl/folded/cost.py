"""Cycle and area estimates of a folded core.

Memory shapes and latencies come from the components' modules. The LUT4 coefficients are empirical.
"""

from collections.abc import Iterable, Sequence

from boards.catalog import Board
from quant.ir.layers import Conv
from quant.ir.network import Network
from quant.packing.beats import get_input_bits
from quant.packing.weight_image import Folding, TableLayout
from rtl.cost import Area, estimate_memory_area
from rtl.families import get_family
from rtl.folded import classifier, conv
from rtl.folded.core import compute_store_shapes
from rtl.folded.memory import MemoryShape
from rtl.folded.neuron import make_state_layout
from rtl.folded.weight_store import count_readback_cycles
from rtl.layers.event_encoder import compute_encoder_queue_geometry
from rtl.plan import split_layers

_MIN_SPIKE_RATE = 1e-9  # avoids a division by zero


def estimate_folded_layer_cycles(
    network: Network, folding: Folding, rates: Sequence[float]
) -> list[float]:
    """Return each layer's busy cycles per sample. `rates` has each dense layer's input rate."""
    conv_layers, dense_layers = split_layers(network)
    cycle_counts: list[float] = [
        layer.state_set_count * layer.length * conv.count_position_cycles(layer, layout)
        for layer, layout in zip(conv_layers, folding.tables, strict=True)
    ]
    cycles_per_update = classifier.count_update_cycles(dense_layers, folding.dense_bits)
    for layer, rate in zip(dense_layers, rates, strict=True):
        event_rate = rate if layer is dense_layers[0] else 1
        cycles_per_input = event_rate * classifier.EVENT_CYCLES
        cycles_per_input += rate * classifier.count_spike_cycles(layer)
        update_count = layer.step_count * layer.state_set_count * layer.neuron_count
        cycle_counts.append(layer.input_size * cycles_per_input + update_count * cycles_per_update)
    return cycle_counts


def estimate_folded_latency(network: Network, folding: Folding, rates: Sequence[float]) -> float:
    """Return the cycles per sample. `rates` has each dense layer's input rate.

    The convolutions run concurrently with the dense layers, which run sequentially. The readback
    of the weights follows.
    """
    conv_layers, (first_dense, *_) = split_layers(network)
    cycle_counts = estimate_folded_layer_cycles(network, folding, rates)
    conv_cycles = max(cycle_counts[: len(conv_layers)], default=0)
    first_dense_cycles, *later_dense_cycles = cycle_counts[len(conv_layers) :]

    # The tail is the work of the dense layers that remains after a step's last input.
    tail_cycles = sum(later_dense_cycles)
    slack_cycles = 0.0
    if first_dense.interleave > 1:
        tail_cycles += first_dense_cycles * first_dense.interleave / first_dense.state_set_count
        # During the tail, the convolutions continue only until the event queues are full.
        queues = compute_encoder_queue_geometry(first_dense, first_dense.interleave)
        queued_input_count = queues.queue_count * queues.depth / max(rates[0], _MIN_SPIKE_RATE)
        slack_cycles = queued_input_count * conv_cycles / first_dense.input_size
    tail_cycles /= network.step_count
    if conv_layers:
        conv_cycles += (network.step_count - 1) * max(0, tail_cycles - slack_cycles)

    compute_cycles = max(conv_cycles + tail_cycles, first_dense_cycles + sum(later_dense_cycles))
    return compute_cycles + count_readback_cycles(compute_store_shapes(network, folding))


def estimate_folded_conv_area(
    layer: Conv, layout: TableLayout, weight_bits: int, board: Board
) -> Area:
    """Return the area of one `FoldedConvolution` and its tables."""
    shapes = conv.compute_table_shapes(layer, layout, weight_bits)
    table_bits = shapes["tables"].width
    window_bits = layer.column_count * get_input_bits(layer)
    accumulator_bits = layout.lane_count * conv.compute_accumulator_bits(layer, layout, weight_bits)
    lut4_count = 60 + 0.8 * window_bits + (2 * accumulator_bits + table_bits)
    if not get_family(board).has_separate_flip_flops:
        lut4_count += window_bits + layer.neuron_count + table_bits
    return Area(layer.name, lut4_count).add_areas(_estimate_memories(board, shapes.values()))


def estimate_folded_areas(network: Network, folding: Folding, board: Board) -> list[Area]:
    """Return one area per convolution, then one for all dense layers."""
    conv_layers, dense_layers = split_layers(network)
    areas = [
        estimate_folded_conv_area(layer, layout, folding.conv_bits, board)
        for layer, layout in zip(conv_layers, folding.tables, strict=True)
    ]
    store_shapes = compute_store_shapes(network, folding)
    internal_shapes = classifier.compute_internal_shapes(dense_layers, folding.dense_bits)
    queues = compute_encoder_queue_geometry(dense_layers[0], dense_layers[0].interleave)
    shapes = [store_shapes["weights"], store_shapes["parameters"], *internal_shapes.values()]
    shapes += [MemoryShape(queues.depth, queues.width)] * queues.queue_count

    membrane_bits = make_state_layout(dense_layers, folding.dense_bits)["membrane"].width
    lut4_count = 1020 if get_family(board).has_separate_flip_flops else 1100
    lut4_count += 6 * membrane_bits + 3 * internal_shapes["sums"].width + 110 * queues.queue_count
    return [*areas, Area("dense layers", lut4_count).add_areas(_estimate_memories(board, shapes))]


def _estimate_memories(board: Board, shapes: Iterable[MemoryShape]) -> list[Area]:
    return [
        estimate_memory_area(board, shape.depth, shape.width, single_port=shape.single_port)
        for shape in shapes
    ]
