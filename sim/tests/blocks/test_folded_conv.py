"""`FoldedConvolution` against the golden model."""

import numpy as np
import pytest

from quant import golden
from quant.ir.input import InputLayout
from quant.ir.layers import BINARY_RANGE, CODE_RANGE, Conv, Dense
from quant.packing.beats import pack_beats
from quant.packing.weight_image import Folding, TableLayout, build_memory_images
from rtl.folded.conv import FoldedConvolution, compute_table_shapes, count_position_cycles
from sim.tests.blocks.bench import NO_STALLS, STALLS, check_stream, pack_fields
from sim.tests.blocks.folded_bench import PreloadedBlock
from tests.networks import make_layer, make_network

WEIGHT_BITS = 5
CHANNEL_COUNT = 2
NEURON_COUNT = 4
ROW_COUNT = 3
ROW_LENGTH = 5


@pytest.mark.parametrize(
    ("input_range", "layout"),
    [
        (CODE_RANGE, TableLayout(2, 4)),  # the second table is padded
        (CODE_RANGE, TableLayout(4, 2)),
        (BINARY_RANGE, TableLayout(1, 2)),  # the stride exceeds the table count
    ],
)
def test_spikes_and_rate_match_the_model(input_range, layout):
    rng = np.random.default_rng(0)
    weights = rng.integers(-16, 16, (NEURON_COUNT, 3 * CHANNEL_COUNT))
    layer = make_layer(
        Conv,
        "conv",
        weights,
        bias=-weights.sum(axis=1) * input_range[1] // 2,
        kernel=3,
        length=ROW_LENGTH,
        state_set_count=ROW_COUNT,
        input_range=input_range,
    )
    output_layer = make_layer(
        Dense, "out", np.ones((1, NEURON_COUNT * ROW_LENGTH)), step_count=ROW_COUNT
    )
    shape = (CHANNEL_COUNT, ROW_COUNT, 1, ROW_LENGTH)
    network = make_network(InputLayout(shape, (0,)), layer, output_layer)
    codes = rng.integers(0, input_range[1] + 1, (1, *shape), np.uint8)
    spikes = golden.run(network, codes, spikes=True).spikes[0].reshape(-1, NEURON_COUNT)
    assert 0.2 < spikes.mean() < 0.8

    images = build_memory_images(network, Folding(WEIGHT_BITS, WEIGHT_BITS, (layout,)))
    block = PreloadedBlock(
        FoldedConvolution(layer, layout, WEIGHT_BITS),
        {name: images[f"{name}0"] for name in compute_table_shapes(layer, layout, WEIGHT_BITS)},
    )
    beats = [pack_fields(beat, 8) for beat in pack_beats(network, codes)[0]]
    expected = [pack_fields(position) for position in spikes]
    cycle_count = check_stream(block, beats, expected, (NO_STALLS, *STALLS))
    # The first window is complete one cycle after the first transfer.
    assert cycle_count == 1 + len(beats) * count_position_cycles(layer, layout)
