"""Folded average pooling matches PyTorch's."""

import numpy as np
import pytest
import torch

from quant.ir.graph import AveragePooling
from quant.ir.input import InputLayout
from quant.ir.layers import Dense
from quant.passes.fold_pooling import fold_pooling
from tests.quant.float_graphs import make_float_graph, make_float_layer


@pytest.mark.parametrize(
    ("kernel", "stride", "expected_pool"),
    [((1, 4), (2, 2), 2), ((2, 3), (1, 3), 1), ((1, 4), (3, 4), 4), ((2, 6), (2, 6), 2)],
)
def test_folded_layer_matches_torch_average_pooling(kernel, stride, expected_pool):
    rng = np.random.default_rng(0)
    x = rng.integers(0, 2, (8, 1, 4, 12)).astype(float)
    pooled = torch.nn.functional.avg_pool2d(torch.tensor(x), kernel, stride).flatten(1).numpy()
    pooling = AveragePooling((4, 12), kernel, stride)
    assert pooling.output_size == pooled.shape[1]
    layer = make_float_layer(Dense, rng.normal(size=(3, pooling.output_size)))
    graph = make_float_graph(InputLayout((1, 48)), layer, poolings={0: pooling})
    folded = fold_pooling(graph)
    assert folded.layers[0].pool == expected_pool
    np.testing.assert_allclose(folded.run(x.reshape(8, 1, 48)).counts, pooled @ layer.weights.T)
    with pytest.raises(ValueError, match="not folded"):
        graph.run(x.reshape(8, 1, 48))
