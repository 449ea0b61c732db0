"""Rows without weights are removed, and the result is unchanged."""

import numpy as np
import pytest

from quant.ir.input import InputLayout
from quant.ir.layers import Conv, Dense
from quant.passes.remove_dead_rows import remove_dead_rows
from tests.quant.float_graphs import make_float_graph, make_float_layer


@pytest.mark.parametrize(
    ("row_mask", "expected_rows"),
    [([1, 0, 1], (0, 3)), ([0, 1, 0], (2,)), ([1, 1, 1], (0, 2, 3)), ([0, 0, 0], (0,))],
)
def test_rows_with_zero_weights_are_removed(row_mask, expected_rows):
    rng = np.random.default_rng(0)
    layout = InputLayout((1, 2, 4, 5), rows=(0, 2, 3))
    conv = make_float_layer(Conv, [[1, -2, 1]], kernel=3, length=5, state_set_count=6)
    weights = rng.normal(size=(2, 15)) * np.repeat(row_mask, 5)
    graph = make_float_graph(layout, conv, make_float_layer(Dense, weights, step_count=2))
    result = remove_dead_rows(graph)
    assert result.layout.rows == expected_rows
    assert result.layers[0].state_set_count == 2 * len(expected_rows)
    x = rng.random((4, *layout.shape))
    np.testing.assert_allclose(result.run(x).counts, graph.run(x).counts)


def test_vector_input_is_unchanged():
    graph = make_float_graph(InputLayout((1, 2)), make_float_layer(Dense, [[1, 0]]))
    assert remove_dead_rows(graph) is graph
