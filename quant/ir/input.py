"""The layout of a sample, and its conversion to the first layer's input stream."""

from dataclasses import dataclass

import numpy as np

from quant.ir.layers import CODE_RANGE, Layer
from sensing.delta import encode_delta_spikes
from spikegate.support.arrays import NumpyArray


@dataclass(frozen=True)
class InputLayout:
    """The mapping from a stored sample to the first layer's input stream.

    `shape` is (steps, inputs) or (channels, windows, rows, packets). In the second form, `rows`
    holds the indices of the rows that are read. With `planar`, the channels of a window follow each
    other instead of being interleaved. With `delta`, samples are codes, and the stream holds their
    delta-encoded spikes.
    """

    shape: tuple[int, ...]
    rows: tuple[int, ...] = ()
    planar: bool = False
    delta: bool = False

    def get_sample_range(self, first_layer: Layer) -> tuple[int, int]:
        return CODE_RANGE if self.delta else first_layer.input_range

    @property
    def is_windowed(self) -> bool:
        return len(self.shape) == 4

    def flatten_samples(self, samples: NumpyArray) -> NumpyArray:
        """Convert `samples` from (samples, *shape) to (samples, values), in stream order."""
        if self.delta:
            normalized = samples.astype(np.float32) / CODE_RANGE[1]
            samples = encode_delta_spikes(normalized).astype(np.int8)
        if self.is_windowed:
            channels = [plane[:, :, self.rows] for plane in samples.swapaxes(0, 1)]
            samples = np.stack(channels, axis=2 if self.planar else -1)
        return samples.reshape(len(samples), -1)
