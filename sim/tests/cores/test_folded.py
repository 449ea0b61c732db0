"""Weight loading, readback and the latency estimate of the folded core."""

import zlib
from dataclasses import replace

import numpy as np
import pytest

from quant import golden
from quant.ir.input import InputLayout
from quant.ir.layers import CODE_RANGE, Conv, Dense
from quant.packing.weight_image import (
    PARAMETER_EXTRA_BITS,
    Folding,
    TableLayout,
    build_weight_image,
)
from rtl.core import generate_core
from rtl.plan import FoldedPlan
from rtl.planning.latency import estimate_latency
from rtl.planning.rates import SpikeRates, get_spike_rates
from rtl.planning.selection import select_plan
from sim.cosim import CoSimulation
from sim.verilator.simulator import SimulationError
from spikegate.support.errors import UserError
from tests.networks import make_layer, make_network, make_random_case, make_sensing_network

WEIGHT_BITS = 5
PLAN = FoldedPlan(Folding(WEIGHT_BITS, WEIGHT_BITS, (TableLayout(2, 2),)))
MIN_WEIGHT = -(2 ** (WEIGHT_BITS - 1))
MAX_WEIGHT = 2 ** (WEIGHT_BITS - 1) - 1
PARAMETER_LIMIT = 2 ** (WEIGHT_BITS + PARAMETER_EXTRA_BITS - 1)
INPUT_CODES = np.array([0, 1, 128, 254, 255])
SAMPLES = (
    np.stack(np.meshgrid(*[INPUT_CODES] * 3), axis=-1).reshape(-1, 1, 1, 1, 3).repeat(8, axis=2)
)


def make_network_with_weights(conv_weights, conv_bias, weights, bias, threshold, leak):
    settings = {"kernel": 3, "length": 3, "state_set_count": 8, "input_range": CODE_RANGE}
    return make_network(
        InputLayout((1, 8, 1, 3), (0,)),
        make_layer(Conv, "c", conv_weights, conv_bias, **settings),
        make_layer(Dense, "d", weights, bias, threshold, leak, leak_shift=3, step_count=8),
    )


CONV_WEIGHTS = [[MAX_WEIGHT] * 3, [MIN_WEIGHT] * 3, [MAX_WEIGHT, MIN_WEIGHT, 3], [1, 0, 0]]
EXTREME_WEIGHTS = [[MAX_WEIGHT] * 12, [MIN_WEIGHT] * 12]
NETWORKS = {
    "ties": make_network_with_weights(
        CONV_WEIGHTS,
        [1 - 3 * MAX_WEIGHT * 255, -3 * MIN_WEIGHT * 255, 0, -128],
        [[1] * 12, [-1, 2] * 6],
        0,
        3,
        5,
    ),
    "largest": make_network_with_weights(
        CONV_WEIGHTS, 10**7, EXTREME_WEIGHTS, [PARAMETER_LIMIT - 1, -PARAMETER_LIMIT], 0, 8
    ),
    "largest reset": make_network_with_weights(
        CONV_WEIGHTS,
        [10**7, -(10**7)],
        EXTREME_WEIGHTS,
        PARAMETER_LIMIT - 1,
        PARAMETER_LIMIT - 1,
        [0, 8],
    ),
}


@pytest.fixture(scope="module")
def core():
    return generate_core(NETWORKS["ties"], PLAN)


@pytest.mark.parametrize(
    "name",
    [name if name == "ties" else pytest.param(name, marks=pytest.mark.slow) for name in NETWORKS],
)
def test_same_verilog_runs_any_weights_within_the_widths(name, core, monkeypatch):
    monkeypatch.setattr("sim.cosim.compare_readouts", lambda *_: None)  # compared below
    assert generate_core(NETWORKS[name], PLAN).text == core.text
    batch = CoSimulation(NETWORKS[name], core).run(SAMPLES)
    results = [sample.result for sample in batch.sample_results]
    assert results == golden.classify_samples(NETWORKS[name], SAMPLES)


@pytest.mark.parametrize(("index", "field"), [(0, "weights"), (1, "weights"), (1, "bias")])
def test_weights_beyond_the_widths_are_rejected(index, field):
    layers = list(NETWORKS["largest"].layers)
    layers[index] = replace(layers[index], **{field: getattr(layers[index], field) + 1})
    with pytest.raises(UserError, match=r"needs weights of 6 bits and the core has 5"):
        build_weight_image(replace(NETWORKS["largest"], layers=tuple(layers)), PLAN.folding)


def test_checksum_covers_the_ram_contents(core):
    simulation = CoSimulation(NETWORKS["ties"], core)
    weights = build_weight_image(NETWORKS["ties"], PLAN.folding)
    beats = simulation.build_stimulus(SAMPLES[:1]).copy()

    def read_checksum():
        recording = simulation.streams.run(beats, 1, timeout_cycles=10**5, ports=["checksum"])
        return recording.ports["checksum"].view("<u4").item()

    beats[len(weights) - 4] ^= 0x80  # the last word's padding, which no RAM stores
    assert read_checksum() == zlib.crc32(weights)
    beats[1] ^= 1
    assert read_checksum() == zlib.crc32(bytes([weights[0], weights[1] ^ 1, *weights[2:]]))


def test_no_result_before_the_weights_are_loaded(core):
    simulation = CoSimulation(NETWORKS["ties"], core)
    image_size = len(build_weight_image(NETWORKS["ties"], PLAN.folding))
    beats = np.full((image_size, 1), 255, np.uint8)
    assert len(beats) > 3 * SAMPLES[0].size
    with pytest.raises(SimulationError, match="no result for"):
        simulation.streams.run(beats, 1, timeout_cycles=10**5)


@pytest.mark.slow
def test_latency_estimate_when_every_neuron_spikes():
    network = make_sensing_network(packets=64, window_hop=32, windows=12)
    layers = (
        replace(layer, weights=0 * layer.weights, bias=2 * layer.threshold + 1)
        for layer in network.layers
    )
    network = replace(network, layers=tuple(layers))
    plan = select_plan(network, preset="small")
    codes = np.zeros((1, *network.layout.shape), np.uint8)
    (sample_result,) = CoSimulation(network, generate_core(network, plan)).run(codes).sample_results
    assert all(spikes.all() for spikes in sample_result.spikes)
    assert estimate_latency(network, plan, SpikeRates([1, 1])) == pytest.approx(
        sample_result.cycle_count, 0.05
    )


@pytest.mark.slow
def test_latency_estimate_at_full_size():
    network, codes = make_random_case(0, sample_count=1, full_size=True)
    plan = select_plan(network, preset="small")
    (sample_result,) = CoSimulation(network, generate_core(network, plan)).run(codes).sample_results
    assert estimate_latency(network, plan, get_spike_rates(network, codes)) == pytest.approx(
        sample_result.cycle_count, 0.05
    )
