"""Worst-case bounds on a layer's sums and membranes. All widths in gateware come from here."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from quant.ir.interpreter import apply_leak, multiply_fixed_point
from quant.ir.layers import Layer, Reset
from spikegate.support.arrays import NumpyArray

# With this limit the golden model's products fit int64, and its sums float64, exactly.
MAX_MEMBRANE_BITS = 40


@dataclass(frozen=True)
class Interval:
    """Inclusive bounds, `low` and `high`, with one pair per neuron."""

    low: NumpyArray
    high: NumpyArray

    @property
    def range(self) -> range:
        """One range for all neurons. It includes 0, the reset value, and needs at least 1 bit."""
        low = min(0, int(self.low.min()))
        return range(low, max(int(low == 0), int(self.high.max())) + 1)

    @property
    def bits(self) -> int:
        """The width of `range` in two's complement."""
        return max((~self.range.start).bit_length(), (self.range.stop - 1).bit_length()) + 1


def compute_weight_bounds(layer: Layer) -> Interval:
    return Interval(layer.all_weights.min(axis=1), layer.all_weights.max(axis=1))


def compute_sum_bounds(layer: Layer) -> Interval:
    """Return bounds on the weighted sum. Inputs may be 0, so they also bound any partial sum."""
    products = np.stack([layer.weights * input_bound for input_bound in layer.column_range])
    if layer.recurrent is not None:
        products = np.dstack([products, np.stack([0 * layer.recurrent, layer.recurrent])])
    return Interval(products.min(axis=0).sum(axis=1), products.max(axis=0).sum(axis=1))


def compute_current_bounds(layer: Layer) -> Interval:
    """Return bounds on the input current of a membrane, over all steps."""
    bounds = np.array(list(_iter_current_bounds(layer)))
    return Interval(bounds[:, 0].min(axis=0), bounds[:, 1].max(axis=0))


def _iter_current_bounds(layer: Layer) -> Iterator[NumpyArray]:
    """Yield the bounds on the input current in each step, as an array of shape (2, neurons)."""
    sums = compute_sum_bounds(layer)
    bounds = input_bounds = np.stack([sums.low, sums.high]) + layer.bias
    for _ in range(layer.step_count):
        yield bounds
        if layer.synaptic_leak is not None:
            bounds = (
                multiply_fixed_point(bounds, layer.synaptic_leak, layer.leak_shift) + input_bounds
            )


def compute_membrane_bounds(layer: Layer) -> Interval:
    """Return bounds on the membrane potential over all steps, both as compared and as stored.

    The update is monotonic on each side of the threshold, so its extrema lie at the endpoints of
    the two intervals into which the threshold splits the previous step's bounds. The iteration
    stops early once the bounds exceed `MAX_MEMBRANE_BITS`.
    """
    threshold = layer.threshold
    low = high = overall_low = overall_high = np.zeros_like(threshold)
    for min_current, max_current in _iter_current_bounds(layer):
        below = apply_leak(
            layer, np.stack([np.minimum(low, threshold), np.minimum(high, threshold)])
        )
        above = apply_leak(layer, np.stack([np.maximum(low, threshold + 1), high]))
        if layer.reset is Reset.SUBTRACT:
            above = above - threshold
        elif layer.reset is Reset.ZERO:
            above = np.zeros_like(above)
        bounds = np.concatenate([below, np.where(high > threshold, above, below)])
        low = bounds.min(axis=0) + min_current
        next_high = bounds.max(axis=0) + max_current
        if layer.reset is Reset.SKIP:
            low = np.minimum(low, 0)
            next_high = np.maximum(next_high, 0)
        if not layer.reset_delay and layer.reset is not Reset.NONE:
            # An immediate reset lowers a potential to zero at most. If the potential was above
            # the threshold and does not spike again, the subtracted threshold is added back.
            low = np.minimum(low, 0)
            next_high = np.where(high > threshold, np.maximum(next_high, 2 * threshold), next_high)
        high = next_high
        overall_low = np.minimum(overall_low, low)
        overall_high = np.maximum(overall_high, high)
        peak = max(overall_high.max(), -overall_low.min(), max_current.max(), -min_current.min())
        if peak >> MAX_MEMBRANE_BITS:
            return Interval(
                np.minimum(overall_low, min_current), np.maximum(overall_high, max_current)
            )
    return Interval(overall_low, overall_high)


def count_memory_bits(layer: Layer) -> tuple[int, int]:
    """Return the total bits of the weights, and of the potentials stored between steps."""
    state_count = 0 if layer.is_stateless else int(np.prod(layer.output_shape[1:]))
    weight_bits = layer.all_weights.size * compute_weight_bounds(layer).bits
    return weight_bits, state_count * compute_membrane_bounds(layer).bits
