"""Removes the rows of a window that do not affect the result."""

from dataclasses import replace

import numpy as np

from quant.ir.graph import FloatGraph
from quant.ir.layers import Dense


def remove_dead_rows(graph: FloatGraph) -> FloatGraph:
    """Return `graph` without the rows whose weights in the first dense layer are all zero.

    Convolutions process each row independently, so they lose those rows too. At least one row
    remains. A layout that is not windowed has no rows.
    """
    if not graph.layout.is_windowed:
        return graph
    rows = graph.layout.rows
    first_dense, *later_layers = graph.layers[len(graph.encoder) :]
    assert isinstance(first_dense, Dense)
    weights = first_dense.weights.reshape(first_dense.neuron_count, len(rows), -1)
    live_indices = np.flatnonzero(weights.any(axis=(0, 2))).tolist() or [0]
    if len(live_indices) == len(rows):
        return graph
    encoder = (
        replace(conv, state_set_count=conv.state_set_count // len(rows) * len(live_indices))
        for conv in graph.encoder
    )
    live_weights = weights[:, live_indices].reshape(first_dense.neuron_count, -1)
    return replace(
        graph,
        layout=replace(graph.layout, rows=tuple(rows[index] for index in live_indices)),
        layers=(*encoder, replace(first_dense, weights=live_weights), *later_layers),
    )
