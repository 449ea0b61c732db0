"""A network validates its layers, and its fingerprint identifies its arithmetic."""

from dataclasses import replace

import numpy as np
import pytest

from quant.ir.layers import Dense
from quant.ir.network import NetworkMetadata
from spikegate.support.errors import UserError
from tests.networks import chain_dense_layers, make_layer


def test_fingerprint_depends_only_on_arithmetic():
    layer = make_layer(Dense, "d", [[1, 2]], threshold=2, leak=1, leak_shift=1, step_count=3)
    network = chain_dense_layers(layer)
    assert (
        replace(network, about=NetworkMetadata("other", ("x",))).fingerprint == network.fingerprint
    )
    changes = [{"weights": layer.weights + 1}, {"bias": layer.bias + 1}, {"reset_delay": False}]
    fingerprints = {
        chain_dense_layers(replace(layer, **change)).fingerprint for change in [{}, *changes]
    }
    assert len(fingerprints) == 4


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"recurrent": np.zeros((1, 2), np.int64)}, r"recurrent must be int64 \(1, 1\)"),
        ({"synaptic_leak": np.array([3])}, "leak"),
        ({"threshold": np.array([-1])}, "negative"),
        ({"leak": np.array([3])}, "leak"),
        ({"bias": np.array([0.5])}, "int64"),
        ({"weights": np.array([[2**38, 2**38]])}, "a membrane would need over 40 bits"),
    ],
)
def test_invalid_layer_is_refused(change, message):
    layer = make_layer(Dense, "d", [[1, 2]], leak=2, leak_shift=1, step_count=3)
    with pytest.raises(UserError, match=message):
        chain_dense_layers(replace(layer, **change))
