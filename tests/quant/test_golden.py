"""The golden model matches an independent scalar implementation."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from quant import golden
from quant.golden import Result
from quant.ir.input import InputLayout
from quant.ir.layers import CODE_RANGE, Conv, Dense, Reset
from quant.ir.ranges import compute_membrane_bounds
from spikegate.support.errors import UserError
from tests.networks import chain_dense_layers, make_layer, make_network, make_random_case


def flatten_sample(layout, sample):
    if not layout.is_windowed:
        return sample.ravel().tolist()
    channel_count, window_count, _, packet_count = layout.shape
    return [
        int(sample[channel, window, row, packet])
        for window in range(window_count)
        for row in layout.rows
        for packet in range(packet_count)
        for channel in range(channel_count)
    ]


def split_input_vectors(layer, stream):
    if isinstance(layer, Conv):
        return [
            [
                stream[(position + tap) * layer.channel_count + channel]
                if 0 <= position % layer.length + tap < layer.length
                else 0
                for tap in range(-(layer.kernel // 2), layer.kernel // 2 + 1)
                for channel in range(layer.channel_count)
            ]
            for position in range(len(stream) // layer.channel_count)
        ]
    group_size = layer.input_count * layer.interleave
    return [
        stream[start + channel : start + group_size : layer.interleave]
        for start in range(0, len(stream), group_size)
        for channel in range(layer.interleave)
    ]


def update_neuron(layer, neuron, previous, weighted_sum):
    """Return the spike and the membrane potential that follow the potential `previous`."""
    threshold = int(layer.threshold[neuron])
    was_above = previous > threshold
    retained = 0 if was_above and layer.reset is Reset.ZERO else previous
    unity = 2**layer.leak_shift
    membrane = (retained * int(layer.leak[neuron]) + unity // 2) // unity
    membrane += int(layer.bias[neuron]) + weighted_sum
    if was_above and layer.reset is Reset.SUBTRACT:
        membrane -= threshold
    spike = membrane > threshold
    if not layer.reset_delay:
        amount = {Reset.SUBTRACT: threshold, Reset.ZERO: membrane, Reset.NONE: 0}[layer.reset]
        membrane -= (spike - was_above) * amount
    return int(spike), membrane


def run_scalar_reference(network, sample):
    """Yield each layer's spikes and potentials, computed one Python integer at a time."""
    stream = flatten_sample(network.layout, sample)
    for layer in network.layers:
        vectors = split_input_vectors(layer, stream)
        pool = getattr(layer, "pool", 1)
        state = {}
        stream, membranes = [], []
        for vector_index, vector in enumerate(vectors):
            for neuron, weights in enumerate(layer.weights.tolist()):
                key = (vector_index % (len(vectors) // layer.step_count), neuron)
                weighted_sum = sum(x * weights[index // pool] for index, x in enumerate(vector))
                spike, state[key] = update_neuron(layer, neuron, state.get(key, 0), weighted_sum)
                stream.append(spike)
                membranes.append(state[key])
        yield stream, membranes


@given(st.integers(0, 10_000))
def test_matches_scalar_reference_within_membrane_bounds(seed):
    network, codes = make_random_case(seed, sample_count=2)
    trace = golden.run(network, codes, spikes=True, membranes=True)
    for index, (spikes, membranes) in enumerate(run_scalar_reference(network, codes[1])):
        assert trace.spikes[index][1].ravel().tolist() == spikes
        assert trace.membranes[index][1].ravel().tolist() == membranes
        bounds = compute_membrane_bounds(network.layers[index])
        assert (
            (bounds.low <= trace.membranes[index]) & (trace.membranes[index] <= bounds.high)
        ).all()
    assert (trace.counts == trace.spikes[-1].sum(axis=(1, 2))).all()


def test_threshold_is_strict_and_reset_is_delayed_without_leak():
    layer = make_layer(Dense, "d", [[8]], threshold=8, leak=1, leak_shift=1, step_count=4)
    trace = golden.run(
        chain_dense_layers(layer), np.array([[[1], [1], [0], [0]]]), spikes=True, membranes=True
    )
    assert trace.membranes[0].ravel().tolist() == [8, 12, -2, -1]
    assert trace.spikes[0].ravel().tolist() == [0, 1, 0, 0]


def test_sums_beyond_float32_are_exact():
    weight = 2**20 + 1
    conv = make_layer(
        Conv,
        "c",
        [[weight]],
        threshold=255 * weight - 1,
        kernel=1,
        length=2,
        input_range=CODE_RANGE,
    )
    network = make_network(InputLayout((1, 1, 1, 2), (0,)), conv, make_layer(Dense, "d", [[1, 1]]))
    trace = golden.run(
        network, np.array([254, 255]).reshape(1, 1, 1, 1, 2), spikes=True, membranes=True
    )
    assert trace.membranes[0].ravel().tolist() == [254 * weight, 255 * weight]
    assert trace.spikes[0].ravel().tolist() == [0, 1]


@pytest.mark.parametrize(
    ("counts", "argmax", "undecided"),
    [
        ([3, 9, 0], 1, False),
        ([4, 1, 4], 0, True),
        ([0, 0], 0, True),
        ([0], 0, True),
        ([2], 0, False),
    ],
)
def test_result_reports_first_maximum_and_ties(counts, argmax, undecided):
    assert Result.from_counts(np.array(counts)) == Result(tuple(counts), argmax, undecided)


@pytest.mark.parametrize(
    ("codes", "message"),
    [([[[2]]], "0 to 1"), ([[[0.5]]], "integer codes"), ([[[1, 1]]], "shape")],
)
def test_invalid_codes_are_refused(codes, message):
    with pytest.raises(UserError, match=message):
        golden.run(chain_dense_layers(make_layer(Dense, "d", [[1]])), np.array(codes))
