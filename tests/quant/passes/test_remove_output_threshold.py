"""The output threshold is removed only where it cannot affect the result."""

import numpy as np
import pytest

from quant.ir.input import InputLayout
from quant.ir.layers import Dense, Readout, Reset
from quant.passes.remove_output_threshold import remove_output_threshold
from tests.quant.float_graphs import make_float_graph, make_float_layer


def make_graph(threshold, readout=Readout.MEMBRANE, **fields):
    """Return one neuron whose potential grows by up to 2 in each of 5 steps."""
    defaults = {"leak": np.ones(1), "reset": Reset.SUBTRACT, "step_count": 5}
    layer = make_float_layer(Dense, [[1, 1]], threshold=np.array([threshold]), **defaults | fields)
    return make_float_graph(InputLayout((5, 2)), layer, readout=readout)


@pytest.mark.parametrize("graph", [make_graph(10.0), make_graph(1.0, reset=Reset.NONE)])
def test_threshold_without_effect_is_removed(graph):
    result = remove_output_threshold(graph)
    assert result.layers[0].threshold == 0
    assert result.layers[0].reset is Reset.NONE
    x = np.ones((1, 5, 2))
    np.testing.assert_array_equal(result.run(x).counts, graph.run(x).counts)


@pytest.mark.parametrize(
    "graph",
    [
        make_graph(7.0),
        make_graph(10.0, synaptic_leak=np.ones(1)),
        make_graph(1.0, reset=Reset.NONE, recurrent=np.ones((1, 1))),
        make_graph(100.0, Readout.SPIKE_COUNT),
    ],
    ids=["reachable", "reachable by synaptic current", "recurrent", "spike count"],
)
def test_threshold_with_possible_effect_is_retained(graph):
    assert remove_output_threshold(graph) is graph
