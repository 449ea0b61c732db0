"""Selects the full scale: the value, in the user's units, that the largest code represents."""

import math
from dataclasses import replace

import numpy as np

from quant.ir.graph import FloatGraph
from quant.ir.layers import BINARY_RANGE, CODE_RANGE, SIGNED_RANGE
from quant.ir.samples import Samples
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

_HEADROOM = 1.5  # of the full scale over the largest value seen, before rounding up


def infer_input_coding(values: NumpyArray) -> tuple[tuple[int, int], float]:
    """Return the range of codes and the full scale for input like `values`."""
    for low, high in (BINARY_RANGE, SIGNED_RANGE):
        if np.isin(values, range(low, high + 1)).all():
            return (low, high), 1.0
    minimum, maximum = values.min(), values.max()
    if minimum < 0:
        raise UserError(
            f"the example runs from {minimum:g} to {maximum:g}; of negative values, "
            "only spikes of -1 are supported"
        )
    if maximum <= 1:
        return CODE_RANGE, 1.0
    if (values % 1).any():
        return CODE_RANGE, _select_full_scale(maximum)
    if maximum > CODE_RANGE[1]:
        raise UserError(
            f"the example holds integers up to {maximum:g}; the limit is {CODE_RANGE[1]}"
        )
    return CODE_RANGE, float(CODE_RANGE[1])  # each integer maps to the equal code


def reduce_full_scale(
    graph: FloatGraph, samples: Samples, min_gained_bits: int
) -> tuple[FloatGraph, Samples] | None:
    """Return `graph` and `samples` with a full scale, a power of 2, that fits `samples`.

    Return None if that gives them fewer than `min_gained_bits` of additional resolution.
    """
    first_layer = graph.layers[0]
    levels = samples.levels
    if graph.layout.is_windowed or first_layer.input_range != CODE_RANGE or not (levels % 1).any():
        return None
    factor = _select_full_scale(levels.max() / CODE_RANGE[1])
    if factor > 2.0**-min_gained_bits:
        return None
    layers = (replace(first_layer, weights=first_layer.weights * factor), *graph.layers[1:])
    about = replace(graph.about, input_full_scale=graph.about.input_full_scale * factor)
    return replace(graph, layers=layers, about=about), replace(samples, levels=levels / factor)


def _select_full_scale(peak: float) -> float:
    return 2.0 ** math.ceil(math.log2(_HEADROOM * peak))
