"""The streaming counts equal those of the golden model on the explicit samples."""

import numpy as np
import pytest

from quant import golden
from quant.ir.input import InputLayout
from quant.ir.layers import CODE_RANGE, SIGNED_RANGE, Dense
from quant.streaming import StreamingModel
from tests.detectors import DetectorShape, make_detector
from tests.networks import calibrate_biases, make_layer, make_network, make_random_case


def make_network_without_encoder(delta):
    rng = np.random.default_rng(0)
    layout = InputLayout((2, 6, 3, 8), (0, 2), planar=True, delta=delta)
    first_layer = make_layer(
        Dense,
        "hidden",
        rng.integers(-9, 10, (5, 16)),
        input_range=SIGNED_RANGE if delta else CODE_RANGE,
        state_set_count=4,
        step_count=3,
    )
    last_layer = make_layer(Dense, "out", rng.integers(-9, 10, (3, 20)), step_count=3)
    codes = rng.integers(0, 256, (9, *layout.shape), np.uint8)
    return make_network(layout, *calibrate_biases(layout, [first_layer, last_layer], codes))


NETWORKS = {
    "pooled": lambda: make_detector(DetectorShape())[0],
    "vector of two windows": lambda: make_detector(DetectorShape(windows_per_step=2))[0],
    "interleaved": lambda: make_detector(DetectorShape(windows_per_step=2, interleaved=True))[0],
    "two encoder steps": lambda: make_detector(DetectorShape(encoder_step_count=2))[0],
    "raw input": lambda: make_network_without_encoder(delta=False),
    "delta input": lambda: make_network_without_encoder(delta=True),
    "all features": lambda: make_random_case(4, all_features=True)[0],
}


@pytest.mark.parametrize("sample_hop", [1, 3, 13])
@pytest.mark.parametrize("name", NETWORKS)
def test_counts_equal_the_golden_model(name, sample_hop, monkeypatch):
    monkeypatch.setattr("quant.streaming._BATCH_VALUES", 500)
    network = NETWORKS[name]()
    channel_count, window_count, *row_shape = network.layout.shape
    rng = np.random.default_rng(sample_hop)
    windows = rng.integers(0, 256, (200, channel_count, *row_shape), np.uint8)
    starts = range(0, len(windows) - window_count + 1, sample_hop)
    samples = np.stack([windows[start : start + window_count].swapaxes(0, 1) for start in starts])
    expected = golden.run(network, samples).counts
    assert len(np.unique(expected, axis=0)) > 1
    model = StreamingModel(network, sample_hop)
    blocks = np.split(windows, np.sort(rng.integers(0, 100, 40)))
    actual = np.concatenate([model.push(block) for block in blocks])
    np.testing.assert_array_equal(actual, expected, strict=True)
