"""Delta thresholding: the fixed spike encoding that is the paper's baseline."""

import numpy as np

from spikegate.support.arrays import NumpyArray


def encode_delta_spikes(inputs: NumpyArray) -> NumpyArray:
    """Return +1, -1 or 0 for each first difference along a row of `inputs`, (..., rows, packets).

    The threshold is the differences' standard deviation, averaged over the window's rows. The
    first difference is repeated, so that the result has the shape of `inputs`.
    """
    differences = np.diff(inputs, axis=-1)
    differences = np.concatenate([differences[..., :1], differences], axis=-1)
    threshold = differences.std(axis=-1, ddof=1, keepdims=True).mean(axis=-2, keepdims=True)
    return (differences > threshold).astype(inputs.dtype) - (differences < -threshold)
