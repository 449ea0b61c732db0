"""Network files round-trip, and invalid ones are refused."""

import json
from dataclasses import replace

import numpy as np
import pytest

from quant import golden
from quant.ir import serialization
from quant.ir.layer_schema import encode_layer
from quant.ir.network import NetworkMetadata, QuantizationError
from sensing.settings import DISC
from spikegate.support.errors import UserError
from tests.networks import make_random_case


@pytest.mark.parametrize("seed", range(4))
def test_round_trip_preserves_all_fields(seed, tmp_path):
    network, _ = make_random_case(seed)
    sizes = dict(zip(("windows", "rows", "packets"), network.layout.shape[1:], strict=False))
    preprocessing = replace(DISC, **sizes) if network.layout.shape[0] == 2 else None
    about = NetworkMetadata("ü <b>.pt", network.about.labels, {"windows": "232"}, preprocessing)
    network = replace(network, about=about, distance=QuantizationError("x", 3, 2, 1.0, 0.25, None))
    serialization.save_network(network, tmp_path / "new" / "net")
    loaded = serialization.load_network(tmp_path / "new" / "net")
    assert (loaded.layout, loaded.about, loaded.distance) == (
        network.layout,
        about,
        network.distance,
    )
    for layer, loaded_layer in zip(network.layers, loaded.layers, strict=True):
        np.testing.assert_equal(encode_layer(layer), encode_layer(loaded_layer))


@pytest.mark.parametrize("seed", range(4))
def test_round_trip_preserves_results_of_all_layer_features(seed, tmp_path):
    network, codes = make_random_case(seed, all_features=True)
    serialization.save_network(network, tmp_path / "net.npz")
    assert golden.classify_samples(
        serialization.load_network(tmp_path / "net.npz"), codes
    ) == golden.classify_samples(network, codes)


def test_invalid_file_is_refused(tmp_path):
    path = tmp_path / "net.npz"
    serialization.save_network(make_random_case(0)[0], path)
    contents, members = path.read_bytes(), dict(np.load(path))
    newer_header = json.loads(members["spikegate"].item()) | {"version": 99}
    cases = {
        "fingerprint": lambda: np.savez(path, **members | {"0.bias": members["0.bias"] + 1}),
        "newer spikegate": lambda: np.savez(
            path, **members | {"spikegate": json.dumps(newer_header)}
        ),
        "not a network file": lambda: np.savez(path, x=np.zeros(3)),
        "truncated": lambda: path.write_bytes(contents[:-40]),
        "no such file": path.unlink,
    }
    for message, corrupt_file in cases.items():
        corrupt_file()
        with pytest.raises(UserError, match=message):
            serialization.load_network(path)
