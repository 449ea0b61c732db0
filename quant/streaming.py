"""The golden model for overlapping samples, which does the stateless work once per window."""

import math

import numpy as np

from quant.ir import interpreter
from quant.ir.layers import Dense
from quant.ir.network import Network
from sensing.framing import FrameBuffer
from spikegate.support.arrays import NumpyArray
from spikegate.support.blas import limit_blas_threads

_BATCH_VALUES = 1 << 20  # currents of the widest layer per batch of samples


class StreamingModel:
    """Computes the counts of `golden.run` for samples that start every `sample_hop` windows.

    The encoder and the currents of the layer after it depend on one window only, so they are
    buffered. Each sample starts from zero membranes, so everything after that runs per sample.
    """

    def __init__(self, network: Network, sample_hop: int) -> None:
        self._network = network
        self._encoder, self._layers = interpreter.split_encoder(network.layers)
        window_count = network.layout.shape[1]
        self._buffer = FrameBuffer(window_count, sample_hop)
        first_layer = self._layers[0]
        # The input vector of a dense layer can span windows. Then its input is buffered instead.
        self._buffers_currents = not isinstance(first_layer, Dense) or not (
            first_layer.input_size
            // window_count
            % (first_layer.input_count * first_layer.interleave)
        )
        sample_size = max(math.prod(layer.output_shape) for layer in self._layers)
        self._batch_window_count = sample_hop * max(1, _BATCH_VALUES // sample_size)

    def push(self, window_codes: NumpyArray) -> NumpyArray:
        """Return the counts, (samples, classes), of the samples that `window_codes` completes.

        `window_codes` is (windows, channels, rows, packets).
        """
        counts = [np.empty((0, self._network.classes), np.int64)]
        for start in range(0, len(window_codes), self._batch_window_count):
            with limit_blas_threads():
                windows = self._encode_windows(
                    window_codes[start : start + self._batch_window_count]
                )
                if len(samples := self._buffer.push_frames(windows)):
                    counts.append(self._compute_counts(samples))
        return np.concatenate(counts)

    def _encode_windows(self, window_codes: NumpyArray) -> NumpyArray:
        stream = self._network.layout.flatten_samples(window_codes[:, :, None])
        stream = interpreter.run_encoder(self._encoder, stream)
        if self._buffers_currents:
            stream = interpreter.compute_currents(self._layers[0], stream)
        return stream.reshape(len(window_codes), -1)

    def _compute_counts(self, samples: NumpyArray) -> NumpyArray:
        currents = samples.copy()
        if not self._buffers_currents:
            currents = interpreter.compute_currents(self._layers[0], currents)
        return interpreter.run_neurons(self._layers, currents, self._network.readout)
