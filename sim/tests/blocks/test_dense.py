"""`DenseLayer` against the golden model's interpreter."""

import numpy as np
import pytest

from quant.ir.input import InputLayout
from quant.ir.interpreter import run_layers
from quant.ir.layers import Dense
from rtl.plan import DenseParallelism
from rtl.unrolled.dense import DenseConfig, DenseLayer
from sim.tests.blocks.bench import NO_STALLS, check_stream, pack_fields
from tests.networks import make_layer

WEIGHTS = np.random.default_rng(0).integers(-9, 12, (4, 8))


def make_dense(**settings):
    return make_layer(Dense, "d", WEIGHTS, 1, 9, 3, leak_shift=2, **settings)


def check_layer(config, samples, inputs):
    layer = config.layer
    trace = run_layers(InputLayout(samples.shape[1:]), [layer], samples, spikes=[0], membranes=[0])
    assert 0.1 < trace.spikes[0].mean() < 0.9
    if config.outputs_membranes:
        width = config.output_shape.width
        expected = [pack_fields([value], width) for value in trace.membranes[0].ravel()]
    else:
        beats = trace.spikes[0].reshape(-1, config.parallelism.update_count)
        expected = [pack_fields(beat) for beat in beats]
    check_stream(DenseLayer(config), map(pack_fields, inputs), expected)


@pytest.mark.parametrize(
    "config",
    [
        DenseConfig(make_dense(step_count=4), DenseParallelism(4, 2), 4),
        DenseConfig(make_dense(step_count=4), DenseParallelism(2), 8, outputs_membranes=True),
        DenseConfig(make_dense(step_count=4, recurrent=-WEIGHTS[:, :4]), DenseParallelism(2), 2),
        DenseConfig(
            make_dense(step_count=2, state_set_count=2, interleave=2), DenseParallelism(4), 2
        ),
        DenseConfig(make_dense(step_count=4), DenseParallelism(2), 4, overlaps_passes=False),
    ],
    ids=["one group", "membrane output", "recurrent", "interleaved", "separate passes"],
)
def test_output_matches_the_interpreter_under_stalls(config):
    samples = np.random.default_rng(1).integers(0, 2, (3, 4, 8), np.uint8)
    check_layer(config, samples, samples.reshape(-1, config.input_width))


def test_parallel_rows_use_separate_weight_banks():
    config = DenseConfig(make_dense(step_count=4), DenseParallelism(4), 2, 2, row_length=4)
    samples = np.random.default_rng(1).integers(0, 2, (3, 4, 8), np.uint8)
    check_layer(config, samples, samples.reshape(-1, 2, 4).swapaxes(1, 2).reshape(-1, 2))


@pytest.mark.parametrize(("accumulator_count", "row_count"), [(4, 1), (2, 1), (4, 2)])
def test_pipeline_latency_matches_the_simulation(accumulator_count, row_count):
    parallelism = DenseParallelism(accumulator_count, accumulator_count)
    config = DenseConfig(make_dense(), parallelism, row_count, row_count, row_length=4)
    inputs = [0] * (8 // row_count)
    expected = [0] * config.group_count
    cycle_count = check_stream(DenseLayer(config), inputs, expected, [NO_STALLS])
    later_pass_cycles = (config.group_count - 1) * config.min_interval_cycles
    assert cycle_count == len(inputs) - 1 + config.pipeline_latency + later_pass_cycles
