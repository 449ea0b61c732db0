"""Folds batch normalization into the weights and the bias of the layer that it follows."""

from dataclasses import replace

import numpy as np

from quant.ir.graph import FloatGraph


def fold_batch_norm(graph: FloatGraph) -> FloatGraph:
    """Return `graph` with every entry of `graph.batch_norms` folded into its layer."""
    if not graph.batch_norms:
        return graph
    layers = list(graph.layers)
    for index, batch_norm in graph.batch_norms.items():
        layer = layers[index]
        gain = batch_norm.weight / np.sqrt(batch_norm.variance + batch_norm.epsilon)
        layers[index] = replace(
            layer,
            weights=layer.weights * gain[:, None],
            bias=(layer.bias - batch_norm.mean) * gain + batch_norm.bias,
        )
    return replace(graph, layers=tuple(layers), batch_norms={})
