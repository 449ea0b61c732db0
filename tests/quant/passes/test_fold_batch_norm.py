"""Folded batch normalization matches PyTorch's."""

import numpy as np
import pytest
import torch

from quant.ir.graph import BatchNorm
from quant.ir.input import InputLayout
from quant.ir.layers import Dense
from quant.passes.fold_batch_norm import fold_batch_norm
from tests.quant.float_graphs import make_float_graph, make_float_layer


def test_folded_layer_matches_torch_batch_norm():
    rng = np.random.default_rng(0)
    layer = make_float_layer(Dense, rng.normal(size=(3, 4)), bias=rng.normal(size=3))
    batch_norm = BatchNorm(
        mean=rng.normal(size=3),
        variance=np.array([0.0, 0.5, 2.0]),
        weight=np.array([1.5, 0.0, -2.0]),
        bias=rng.normal(size=3),
        epsilon=1e-3,
    )
    graph = make_float_graph(InputLayout((1, 4)), layer, batch_norms={0: batch_norm})
    x = rng.random((8, 4))
    parameters = (batch_norm.mean, batch_norm.variance, batch_norm.weight, batch_norm.bias)
    expected = torch.nn.functional.batch_norm(
        torch.tensor(x @ layer.weights.T + layer.bias), *map(torch.tensor, parameters), eps=1e-3
    )
    np.testing.assert_allclose(fold_batch_norm(graph).run(x[:, None]).counts, expected.numpy())
    with pytest.raises(ValueError, match="not folded"):
        graph.run(x[:, None])
