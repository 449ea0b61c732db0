"""Rounds one float layer to integers."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from quant.ir.layers import BINARY_RANGE, Conv, Layer
from spikegate.support.arrays import NumpyArray
from spikegate.support.bits import count_signed_digits

_SCALE_COUNT = 256  # per neuron, from the largest that fits down to `_MIN_SCALE_RATIO` of it
_MIN_SCALE_RATIO = 0.2
_DIGIT_PENALTIES = (0, 0.5, 2)  # per signed digit of a weight, in squared quantization steps
_ERROR_PER_DIGIT = 0.12  # the error, in quantization steps, that is accepted to save one digit
_HEADROOM_BITS = 8  # how much wider than a weighted input a bias or a threshold may be
_DAMPING = 0.1  # regularizes the covariance, because real inputs differ from the fitted ones


@dataclass(frozen=True)
class InputStatistics:
    """The mean and the covariance of the values that multiply a layer's weights."""

    mean: NumpyArray
    covariance: NumpyArray

    @classmethod
    def from_columns(cls, columns: NumpyArray) -> Self:
        mean = columns.mean(axis=0)
        centred = columns - mean
        covariance = centred.T @ centred / len(columns)
        damping = _DAMPING * np.trace(covariance) / len(mean) or 1.0
        return cls(mean, covariance + damping * np.eye(len(mean)))


def round_layer(
    layer: Layer,
    statistics: InputStatistics,
    bits: int,
    leak_bits: int,
    *,
    shared_scale: bool = False,
) -> Layer:
    """Return `layer` with weights of at most `bits` bits and leaks of `leak_bits` fraction bits.

    A neuron's bias and threshold have the scale of its weights. A neuron outputs only spikes, so
    each has a separate scale, at no hardware cost. Pass `shared_scale` if the neurons' membrane
    potentials are compared with each other.
    """
    max_weight = 2 ** (bits - 1) - 1
    float_weights = layer.all_weights
    is_sign_test = (
        isinstance(layer, Conv) and layer.is_stateless and layer.input_range != BINARY_RANGE
    )
    parameter_magnitude = np.maximum(np.abs(layer.bias), layer.threshold) / 2**_HEADROOM_BITS
    if not is_sign_test:  # the headroom is above the largest product of a weight and an input
        parameter_magnitude = parameter_magnitude / layer.input_range[1]
    max_magnitude = np.maximum(np.abs(float_weights).max(axis=1), parameter_magnitude)
    if shared_scale:
        max_magnitude = np.full_like(max_magnitude, max_magnitude.max())
    scale = max_weight / np.where(max_magnitude > 0, max_magnitude, 1)
    if is_sign_test:
        weights, scale = _round_for_few_adders(
            float_weights, scale, statistics.covariance, max_weight
        )
    else:
        # The threshold is also subtracted, so the scale is lowered to make it an integer.
        integer_threshold = np.floor(scale * layer.threshold)
        scale = np.divide(
            integer_threshold,
            layer.threshold,
            out=scale,
            where=(integer_threshold > 0) & (not shared_scale),
        )
        weights = _round_with_feedback(
            scale[:, None] * float_weights, statistics.covariance, max_weight
        )
    bias = layer.bias - (weights / scale[:, None] - float_weights) @ statistics.mean
    threshold = np.rint(layer.threshold * scale)
    if layer.is_stateless and not shared_scale:
        # An integer sum exceeds a real value exactly when it exceeds the floor of that value.
        bias = threshold - np.floor((layer.threshold - bias) * scale)
    else:
        bias = np.rint(bias * scale)
    weights = weights.astype(np.int64)

    def quantize_leak(leak: NumpyArray) -> NumpyArray:
        return np.rint(leak * 2**leak_bits).astype(np.int64)

    return replace(
        layer,
        weights=weights[:, : layer.column_count],
        recurrent=None if layer.recurrent is None else weights[:, layer.column_count :],
        synaptic_leak=None if layer.synaptic_leak is None else quantize_leak(layer.synaptic_leak),
        bias=bias.astype(np.int64),
        threshold=threshold.astype(np.int64),
        leak=quantize_leak(layer.leak),
        leak_shift=leak_bits,
    )


def _round_for_few_adders(
    weights: NumpyArray, max_scales: NumpyArray, covariance: NumpyArray, max_weight: int
) -> tuple[NumpyArray, NumpyArray]:
    """Return rounded weights and their scales, for a layer built from shifts and adders.

    Such a neuron only tests on which side of a hyperplane its input lies, so only the direction of
    its weight vector matters. The selected candidate minimizes the angular error plus a cost for
    its signed digits.
    """
    scales = np.geomspace(1, _MIN_SCALE_RATIO, _SCALE_COUNT)[:, None] * max_scales
    scaled_weights = scales[..., None] * weights
    neighbors = (np.rint(scaled_weights)[..., None] + [0, -1, 1]).clip(-max_weight, max_weight)
    squared_errors = (neighbors - scaled_weights[..., None]) ** 2
    digit_counts = count_signed_digits(neighbors)
    choices = (
        (squared_errors + penalty * digit_counts).argmin(axis=-1, keepdims=True)
        for penalty in _DIGIT_PENALTIES
    )
    candidates = np.concatenate(
        [np.take_along_axis(neighbors, choice, axis=-1)[..., 0] for choice in choices]
    )

    def compute_inner_product(first: NumpyArray, second: NumpyArray) -> NumpyArray:
        return ((first @ covariance) * second).sum(axis=-1)

    projections = compute_inner_product(candidates, weights)
    squared_norms = compute_inner_product(weights, weights)
    is_aligned = projections > 0  # false where the weights are zero, or negligible beside the bias
    scales = np.divide(
        projections,
        squared_norms,
        out=np.tile(scales, (len(_DIGIT_PENALTIES), 1)),
        where=is_aligned,
    )
    squared_cosines = np.divide(
        projections**2,
        compute_inner_product(candidates, candidates) * squared_norms,
        out=0 * projections,
        where=is_aligned,
    )
    cost = count_signed_digits(candidates).sum(axis=-1) + np.log2(
        1 + np.abs(candidates).max(axis=-1)
    )
    errors = max_weight * np.sqrt((1 - squared_cosines).clip(min=0))
    best_indices = ((errors + _ERROR_PER_DIGIT * cost).argmin(axis=0), np.arange(len(weights)))
    return candidates[best_indices], scales[best_indices]


def _round_with_feedback(
    weights: NumpyArray, covariance: NumpyArray, max_weight: int
) -> NumpyArray:
    """Round one column at a time, and compensate its error in the later, correlated columns."""
    feedback = np.linalg.cholesky(np.linalg.inv(covariance)).T
    weights = weights.copy()
    for column, row in enumerate(feedback):
        rounded = np.rint(weights[..., column]).clip(-max_weight, max_weight)
        error = (weights[..., column] - rounded) / row[column]
        weights[..., column] = rounded
        weights[..., column + 1 :] -= error[..., None] * row[column + 1 :]
    return weights
