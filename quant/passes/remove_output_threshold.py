"""Removes a threshold that cannot affect a membrane readout."""

from dataclasses import replace

import numpy as np

from quant.ir.graph import FloatGraph
from quant.ir.layers import Readout, Reset


def remove_output_threshold(graph: FloatGraph) -> FloatGraph:
    """Return `graph` with a last layer of threshold 0 and no reset, if that is equivalent.

    It is equivalent for a membrane readout without recurrence, if the layer has no reset or can
    never reach its threshold. The threshold shares the weights' scale, so a large one would cost
    them resolution.
    """
    layer = graph.layers[-1]
    if graph.readout is not Readout.MEMBRANE or layer.recurrent is not None:
        return graph
    max_input = max(map(abs, layer.column_range))
    max_current = np.abs(layer.weights).sum(axis=1) * max_input + np.abs(layer.bias)
    max_gain = layer.step_count if layer.synaptic_leak is None else layer.step_count**2
    if layer.reset is not Reset.NONE and (max_gain * max_current > layer.threshold).any():
        return graph
    layer = replace(layer, reset=Reset.NONE, threshold=np.zeros(layer.neuron_count))
    return replace(graph, layers=(*graph.layers[:-1], layer))
