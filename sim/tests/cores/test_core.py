"""The generated core against the golden model: every spike, and every membrane at every step."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import spikegate
from quant import golden
from quant.ir import serialization
from quant.ir.input import InputLayout
from quant.ir.layers import CODE_RANGE, Conv, Dense
from quant.ir.ranges import compute_membrane_bounds
from quant.packing.beats import pack_beats
from rtl.core import generate_core
from rtl.plan import DenseParallelism, UnrolledPlan
from rtl.planning.latency import estimate_latency
from rtl.planning.rates import get_spike_rates
from rtl.planning.selection import select_plan
from sim.cosim import CoSimulation
from sim.harness.streams import StimulusConfig
from sim.scoreboard import MismatchError
from sim.verification import generate_test_samples, verify_core
from tests.networks import (
    chain_dense_layers,
    find_near_threshold_samples,
    make_layer,
    make_network,
    make_random_case,
    make_random_plan,
)

NETWORK_KINDS = ["plain"] * 20 + ["folded"] * 8 + ["rich"] * 12  # indexed by seed
FAST_SEEDS = (3, 6, 29)


def make_cosimulation(network, plan=None, generate=generate_core):
    return CoSimulation(
        network, generate(network, plan or select_plan(network)), compare_conv_sums=True
    )


def assert_layers_active(network, batch):
    for index, layer in enumerate(network.layers):
        spikes = np.array([result.spikes[index] for result in batch.sample_results])
        assert spikes.any() and not spikes.all(), f"the output of {layer.name} is constant"


def check_random_network(seed, generate=generate_core):
    """Co-simulate the random network `seed`. The mutation check substitutes `generate`."""
    is_folded = NETWORK_KINDS[seed] == "folded"
    network, codes = make_random_case(
        seed, sample_count=4 if is_folded else 12, all_features=NETWORK_KINDS[seed] == "rich"
    )
    plan = select_plan(network, preset=("balanced", "fast")[seed % 2])
    if seed % 3 or is_folded:
        plan = make_random_plan(network, seed, folded=is_folded)
    simulation = make_cosimulation(network, plan, generate)
    codes = np.concatenate([codes, generate_test_samples(network, seed)])
    assert_layers_active(network, simulation.run(codes))

    # The resets occur between a sample's first cycles and its result, with stalls on both ports.
    beats = simulation.build_stimulus(codes[::-1])
    reset_cycles = np.geomspace(3, 50_000 if is_folded else 3000, 12)
    resets = [(beats, int(cycle)) for cycle in reset_cycles]
    stall_rates = [(0.7, 0.2), (0.05, 0.97)][seed % 2]
    restarts = []
    if not is_folded:
        permutation = np.arange(150) * 61 % 150
        restarts = np.geomspace(20, 2000, 150).astype(int)[permutation].tolist()
        sample_count = 200 // network.layers[0].neuron_count
        codes = np.concatenate([codes, find_near_threshold_samples(network, sample_count, seed)])
    batch = simulation.run(codes, StimulusConfig(*stall_rates, resets, restarts))
    assert_layers_active(network, batch)


@pytest.mark.parametrize(
    "seed",
    [
        pytest.param(
            seed, id=f"{seed}-{kind}", marks=() if seed in FAST_SEEDS else pytest.mark.slow
        )
        for seed, kind in enumerate(NETWORK_KINDS)
    ],
)
def test_random_network(seed):
    check_random_network(seed)


@pytest.mark.slow
def test_full_size_network():
    network, codes = make_random_case(0, sample_count=2, full_size=True)
    plan = select_plan(network)
    simulation = make_cosimulation(network, plan)
    batch = simulation.run(np.concatenate([codes, generate_test_samples(network)[-3:-1]]))
    assert_layers_active(network, batch)
    estimate = estimate_latency(network, plan, get_spike_rates(network, codes[:1]))
    assert estimate == pytest.approx(batch.sample_results[0].cycle_count, 0.05)
    resets = [(simulation.build_stimulus(codes[1:]), 10_000)]
    simulation.run(codes[:1], StimulusConfig(0.2, 0.9, resets))


@pytest.mark.parametrize(
    "leak", [11, *(pytest.param(leak, marks=pytest.mark.slow) for leak in (0, 16))]
)
def test_width_bounds_are_reached(leak):
    weights = np.array([[127] * 8, [-128] * 8, [127, -128] * 4, [-1, 1] * 4])
    layer = make_layer(
        Dense, "d", weights, [9, -9, 0, 1], [0, 5, 300, 2], leak, leak_shift=4, step_count=32
    )
    network = chain_dense_layers(layer)
    codes = (
        np.stack([weights > 0, weights < 0]).reshape(8, 1, 8).repeat(32, axis=1).astype(np.uint8)
    )
    membranes = golden.run(network, codes, membranes=True).membranes[0]
    bounds = compute_membrane_bounds(layer).range
    assert (membranes.min(), membranes.max()) == (bounds[0], bounds[-1])
    make_cosimulation(network, UnrolledPlan((DenseParallelism(2),))).run(codes)


@pytest.mark.slow
def test_convolution_bounds_and_ties():
    weights = np.array([[31, 31, 31], [-32, -32, -32], [21, -27, 11], [-4, 0, 0], [0, 0, 0]])
    thresholds = [93 * 255 - 1, 0, 32 * 255, 0, 0]
    first = make_layer(
        Conv,
        "a",
        weights,
        [0, 96 * 255, 0, 4, 0],
        thresholds,
        kernel=3,
        length=3,
        input_range=CODE_RANGE,
    )
    second = make_layer(
        Conv, "b", [[5, -7, 3, 2, 9], [1, 1, 1, 1, 1]], threshold=[4, 1], kernel=1, length=3
    )
    network = make_network(
        InputLayout((1, 1, 1, 3), (0,)),
        first,
        second,
        make_layer(Dense, "d", [[1] * 6], threshold=2),
    )
    levels = [0, 1, 2, 254, 255]
    codes = np.stack(np.meshgrid(levels, levels, levels), axis=-1).reshape(-1, 1, 1, 1, 3)
    membranes = golden.run(network, codes, membranes=True).membranes
    bounds = compute_membrane_bounds(first)
    np.testing.assert_array_equal(membranes[0].max(axis=(0, 1, 2, 3)), bounds.high)
    for layer, values in zip(network.layers, membranes, strict=True):
        assert (values == layer.threshold).any() and (values == layer.threshold + 1).any()
    make_cosimulation(network).run(codes)


@pytest.mark.slow
def test_every_neuron_spikes_in_every_step():
    network, codes = make_random_case(1)
    layers = tuple(replace(layer, bias=layer.bias + 2**22) for layer in network.layers)
    saturated = replace(network, layers=layers)
    batch = make_cosimulation(saturated, make_random_plan(network, 0)).run(
        codes, StimulusConfig(0, 0.5)
    )
    assert all(spikes.all() for result in batch.sample_results for spikes in result.spikes)


@pytest.mark.slow
@pytest.mark.parametrize("layer_index", range(3))
def test_all_zero_layer_never_spikes(layer_index):
    network, codes = make_random_case(5)
    layers = list(network.layers)
    layer = layers[layer_index]
    layers[layer_index] = replace(
        layer, weights=0 * layer.weights, bias=0 * layer.bias, threshold=0 * layer.bias
    )
    batch = make_cosimulation(replace(network, layers=tuple(layers))).run(codes)
    assert not any(result.spikes[layer_index].any() for result in batch.sample_results)


@pytest.mark.slow
def test_cycle_count_grows_with_the_spike_count():
    weights = np.random.default_rng(0).integers(-9, 9, (8, 64))
    network = chain_dense_layers(make_layer(Dense, "d", weights, threshold=9, step_count=50))
    simulation = make_cosimulation(network, UnrolledPlan((DenseParallelism(4),)))
    cycle_counts = []
    for spike_count in (0, 16, 32, 64):
        codes = np.tile(
            np.arange(64, dtype=np.uint8) * spike_count % 64 < spike_count, (1, 50, 1)
        ).astype(np.uint8)
        batch = simulation.run(codes)
        assert batch.addition_counts == {"d": 2 * 50 * spike_count}  # two groups of four neurons
        cycle_counts.append(batch.sample_results[0].cycle_count)
    assert cycle_counts == sorted(set(cycle_counts)) and cycle_counts[0] < cycle_counts[-1] / 10


@pytest.mark.slow
def test_result_does_not_depend_on_the_next_sample_arriving():
    conv = make_layer(
        Conv, "c", [[1] * 5], threshold=400, kernel=5, length=4, input_range=CODE_RANGE
    )
    network = make_network(InputLayout((1, 1, 1, 4), (0,)), conv, make_layer(Dense, "d", [[1] * 4]))
    beats = pack_beats(network, np.full((2, 1, 1, 1, 4), 200)).reshape(-1, 1)
    capture = make_cosimulation(network).streams.run(beats[:5], result_count=1, timeout_cycles=1000)
    assert len(capture.result_cycles) == 1


@pytest.mark.slow
def test_mismatch_is_detected_and_located():
    network, codes = make_random_case(0)
    last = network.layers[-1]
    modified = replace(network, layers=(*network.layers[:-1], replace(last, bias=last.bias + 1)))
    with pytest.raises(
        MismatchError, match="out differs first at sample 0, step 0, set 0, neuron 0"
    ):
        CoSimulation(network, generate_core(modified, select_plan(modified))).run(codes)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["scae_k3_a", "scae_k3_b", "scae_k5"])
def test_reference_checkpoint(name, reference):
    network = spikegate.export(reference / f"scae/checkpoints/{name}.pt")
    codes = np.load(reference / "scae/samples.npz")["x"][:4]
    assert_layers_active(
        network, CoSimulation(network, generate_core(network, select_plan(network))).run(codes)
    )


@pytest.mark.slow
def test_network_in_build_directory():
    path = Path("build/network.npz")
    if not path.exists():
        pytest.skip(f"there is no {path} to check")
    network = serialization.load_network(path)
    assert verify_core(network, generate_core(network, select_plan(network))) > 0
