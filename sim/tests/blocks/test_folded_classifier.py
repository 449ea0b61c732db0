"""`FoldedClassifier` against the golden model and its cost model."""

import numpy as np
import pytest

from quant import golden
from quant.ir.layers import Dense
from quant.packing.weight_image import Folding, build_memory_images
from rtl.folded.classifier import FoldedClassifier
from rtl.folded.core import compute_store_shapes
from rtl.folded.cost import estimate_folded_layer_cycles
from sim.tests.blocks.bench import NO_STALLS, STALLS, check_stream, pack_fields
from sim.tests.blocks.folded_bench import PreloadedBlock
from tests.networks import chain_dense_layers, make_layer

FOLDING = Folding(conv_bits=0, dense_bits=5, tables=())
INPUT_COUNT = 8
BEAT_BITS = 4
STEP_COUNT = 3
SAMPLE_COUNT = 2


@pytest.mark.parametrize("reset_delay", [True, False])
def test_spikes_and_cycle_count_match_the_models(reset_delay):
    rng = np.random.default_rng(0)
    settings = {"threshold": 9, "leak": 3, "leak_shift": 2, "step_count": STEP_COUNT}
    layers = [
        make_layer(Dense, name, rng.integers(-12, 16, shape), reset_delay=reset_delay, **settings)
        for name, shape in (("hidden", (5, INPUT_COUNT)), ("out", (3, 5)))
    ]
    network = chain_dense_layers(*layers)
    codes = rng.integers(0, 2, (SAMPLE_COUNT, STEP_COUNT, INPUT_COUNT), np.uint8)
    hidden_spikes, output_spikes = golden.run(network, codes, spikes=True).spikes
    assert 0 < hidden_spikes.mean() < 1 and 0 < output_spikes.mean() < 1

    shapes = compute_store_shapes(network, FOLDING)
    block = PreloadedBlock(
        FoldedClassifier(layers, BEAT_BITS, shapes["weights"], shapes["parameters"]),
        build_memory_images(network, FOLDING),
    )
    beats = [pack_fields(beat) for beat in codes.reshape(-1, BEAT_BITS)]
    expected = output_spikes.ravel().astype(int).tolist()
    cycle_count = check_stream(block, beats, expected, (NO_STALLS, *STALLS))
    layer_cycles = estimate_folded_layer_cycles(
        network, FOLDING, [codes.mean(), hidden_spikes.mean()]
    )
    assert cycle_count == pytest.approx(SAMPLE_COUNT * sum(layer_cycles), rel=0.01)
