"""Estimates the static component of each range bin, on which the clamp is centred."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from sensing.fixed_point import MAX_CLUTTER_SHIFT
from sensing.packets import Packets
from sensing.settings import PreprocessingConfig
from spikegate.support.arrays import NumpyArray

_READ_VALUES = 1 << 20  # complex values that are read at a time


def estimate_clutter(cir: Packets, settings: PreprocessingConfig) -> NumpyArray:
    """Return the mean of each used bin's finite values in `cir`: (real and imaginary, bins)."""
    block_size = max(1, _READ_VALUES // cir.shape[1])
    sums = counts = np.zeros(1)
    for start in range(0, len(cir), block_size):
        block = cir[start : start + block_size][:, settings.first_bin : settings.stop_bin]
        if block.dtype != np.complex64 or block.strides[1] != block.itemsize:
            block = block.astype(np.complex64, order="C")
        values = block.view(np.float32)
        with np.errstate(invalid="ignore"):
            block_sums = values.sum(axis=0, dtype=np.float64)
        if np.isfinite(block_sums).all():
            counts = counts + len(values)
        else:
            is_finite = np.isfinite(values)
            block_sums = values.sum(axis=0, dtype=np.float64, where=is_finite)
            counts = counts + is_finite.sum(axis=0)
        sums = sums + block_sums
    return (sums / counts.clip(min=1)).astype(np.float32).reshape(-1, 2).T


class ClutterTracker:
    """A causal estimate: the front end's moving average of the window means, in floating point.

    A window in which a component is not finite leaves the estimate of that component unchanged.
    """

    def __init__(self, settings: PreprocessingConfig) -> None:
        self._settings = settings
        self._estimate: NumpyArray = np.zeros(())
        self._update_counts: NumpyArray = np.zeros((), np.int64)

    def update(self, cir: NumpyArray) -> NumpyArray:
        """Return the estimate at each window of `cir`: (real and imaginary, bins, windows)."""
        settings = self._settings
        used_cir = cir[:, settings.first_bin : settings.stop_bin].T
        components = np.array([used_cir.real, used_cir.imag], np.float32, order="C")
        windows = sliding_window_view(components, settings.packets, axis=-1)
        with np.errstate(invalid="ignore"):
            means = windows[:, :, :: settings.window_hop].mean(axis=-1, dtype=np.float64)
        is_finite = np.isfinite(means)
        means[~is_finite] = 0
        counts = self._update_counts + is_finite.cumsum(axis=-1)
        weights = is_finite * 0.5 ** (np.frexp(counts)[1] - 1).clip(0, MAX_CLUTTER_SHIFT)
        self._update_counts = counts[..., -1:].copy()
        estimates = np.empty(means.shape, np.float32)
        for index in range(means.shape[-1]):
            error = means[..., index] - self._estimate
            self._estimate = self._estimate + weights[..., index] * error
            estimates[..., index] = self._estimate
        return estimates
