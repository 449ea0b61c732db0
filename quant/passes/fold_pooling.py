"""Folds average pooling into the weights of the dense layer that it feeds."""

import math
from dataclasses import replace

import numpy as np

from quant.ir.graph import AveragePooling, FloatGraph, build_pooling_matrix
from quant.ir.layers import Dense


def fold_pooling(graph: FloatGraph) -> FloatGraph:
    """Return `graph` with every entry of `graph.poolings` folded into its layer.

    Average pooling is linear, so the layer can take spikes instead of their averages.
    """
    if not graph.poolings:
        return graph
    layers = list(graph.layers)
    for index, pooling in graph.poolings.items():
        layer = layers[index]
        assert isinstance(layer, Dense) and layer.pool == 1
        layers[index] = _fold_into_layer(layer, pooling)
    return replace(graph, layers=tuple(layers), poolings={})


def _fold_into_layer(layer: Dense, pooling: AveragePooling) -> Dense:
    row_matrix, packet_matrix = map(
        build_pooling_matrix, pooling.input_shape, pooling.kernel, pooling.stride, strict=True
    )
    # Adjacent packets that belong to the same pooling windows have equal weights, stored once.
    group_size = math.gcd(pooling.input_shape[1], pooling.kernel[1], pooling.stride[1])
    pool = group_size & -group_size  # `Dense.pool` must be a power of two
    channel_weights = layer.weights.reshape(layer.neuron_count, -1, layer.channel_count).mT
    weights = channel_weights.reshape(-1, pooling.output_size) @ np.kron(
        row_matrix, packet_matrix[:, ::pool]
    )
    weights = weights.reshape(layer.neuron_count, layer.channel_count, -1).mT
    return replace(layer, weights=weights.reshape(layer.neuron_count, -1), pool=pool)
