"""Small float graphs for the tests of the passes."""

import numpy as np

from quant.ir.graph import FloatGraph
from quant.ir.layers import Readout, Reset
from quant.ir.network import NetworkMetadata


def make_float_layer(kind, weights, **fields):
    """Return a layer of type `kind`. By default its membrane potential is its weighted sum."""
    zeros = np.zeros(len(weights))
    defaults = {"bias": zeros, "threshold": zeros, "leak": zeros, "reset": Reset.NONE}
    return kind(name="layer", weights=np.array(weights, float), **defaults | fields)


def make_float_graph(layout, *layers, readout=Readout.MEMBRANE, **fields):
    labels = tuple(map(str, range(layers[-1].neuron_count)))
    return FloatGraph(layout, layers, NetworkMetadata("a test", labels), readout, **fields)
