"""Both cores against the golden model, on networks that pool the encoder's spikes."""

import numpy as np
import pytest

from quant.ir.interpreter import extract_columns
from rtl.core import generate_core
from rtl.planning.latency import estimate_latency
from rtl.planning.rates import get_spike_rates, get_worst_rates
from rtl.planning.selection import PRESETS, select_plan
from sim.cosim import CoSimulation
from sim.harness.streams import StimulusConfig
from sim.tests.cores.test_core import assert_layers_active, make_cosimulation
from tests.detectors import DetectorShape, make_detector
from tests.networks import make_random_plan

SHAPES = {
    "whole row": DetectorShape(),
    "pool 1": DetectorShape((3, 5), (1, 3), pool=1, length=4),
    "pool 2": DetectorShape((5, 2), (3, 5), pool=2, windows_per_step=2, hidden_counts=(4, 3)),
    "pool 64": DetectorShape((6, 7), (3, 1), length=64, pool=64, row_count=2, window_count=4),
    "pool 256": DetectorShape((4, 2), (1, 1), length=256, pool=256, row_count=1, window_count=4),
    "two rows": DetectorShape((4, 8), (5, 3), pool=16, row_count=4),
    "one output": DetectorShape((4, 1), (1, 1)),
    "interleaved": DetectorShape(interleaved=True),
    "interleaved half row": DetectorShape((3, 5), (1, 3), pool=4, interleaved=True),
    "warm-up": DetectorShape(warmup_step_count=3),
}
GESTURE_SHAPE = DetectorShape((8, 4), window_count=24, length=64, pool=64, hidden_counts=(16,))


def check_network(network, codes, plan, seed):
    simulation = make_cosimulation(network, plan)
    batch = simulation.run(codes)
    assert_layers_active(network, batch)
    beats = simulation.build_stimulus(codes[::-1])
    resets = [(beats, int(cycle)) for cycle in np.geomspace(3, 4 * len(beats), 12)]
    stall_rates = [(0.7, 0.2), (0.05, 0.97)][seed % 2]
    simulation.run(codes, StimulusConfig(*stall_rates, resets))
    return batch


@pytest.mark.parametrize("folded", [False, pytest.param(True, marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "name",
    [
        name if name == "whole row" else pytest.param(name, marks=pytest.mark.slow)
        for name in SHAPES
    ],
)
def test_random_plan(name, folded):
    seed = list(SHAPES).index(name)
    network, codes = make_detector(SHAPES[name], seed)
    batch = check_network(network, codes, make_random_plan(network, seed, folded=folded), seed)
    first_dense = network.layers[2]
    spikes = np.array([result.spikes[1] for result in batch.sample_results])
    counts = extract_columns(first_dense, spikes, np.int64)
    assert counts.min() == 0 and counts.max() >= min(first_dense.pool, SHAPES[name].length)


@pytest.mark.slow
def test_encoder_of_two_steps():
    network, codes = make_detector(DetectorShape(encoder_step_count=2))
    check_network(network, codes, select_plan(network), 0)


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS)
def test_latency_estimate_of_each_preset(preset):
    network, codes = make_detector(GESTURE_SHAPE)
    plan = select_plan(network, preset=preset)
    (result,) = CoSimulation(network, generate_core(network, plan)).run(codes[:1]).sample_results
    estimate = estimate_latency(network, plan, get_spike_rates(network, codes[:1]))
    assert estimate == pytest.approx(result.cycle_count, 0.1)
    assert estimate_latency(network, plan, get_worst_rates(network)) > result.cycle_count
