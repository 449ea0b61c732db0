"""Input activity of each layer, and the synaptic operations that it causes."""

import numpy as np

from quant import golden
from quant.ir.interpreter import extract_columns, iter_batch_slices
from quant.ir.layers import Conv
from quant.ir.network import Network
from spikegate.support.arrays import NumpyArray


def measure_input_rates(
    network: Network, codes: NumpyArray, *, count_set_bits: bool = False
) -> list[float]:
    """Return the fraction of each layer's inputs that are nonzero on `codes`.

    With `count_set_bits`, the first layer's entry is the mean number of set bits per input instead.
    """
    active_counts = np.zeros(len(network.layers))
    for batch in iter_batch_slices(len(codes), network.layers):
        spikes = golden.run(network, codes[batch], spikes=True).spikes
        input_stream = network.layout.flatten_samples(codes[batch])
        active_counts[0] += (
            np.bitwise_count(input_stream).sum()
            if count_set_bits
            else np.count_nonzero(input_stream)
        )
        active_counts[1:] += [
            np.count_nonzero(values) for values in spikes[:-1] if values is not None
        ]
    return (active_counts / len(codes) / [layer.input_size for layer in network.layers]).tolist()


def measure_pooled_counts(network: Network, codes: NumpyArray, layer_index: int) -> NumpyArray:
    """Return the pooled input of the hidden layer at `layer_index`, as (vectors, columns)."""
    spikes = golden.run(network, codes, spikes=[layer_index - 1]).spikes[layer_index - 1]
    assert spikes is not None
    return extract_columns(network.layers[layer_index], spikes, np.int64)


def get_encoding_sparsity(network: Network, rates: list[float]) -> float:
    """Return the fraction of zeros in the first dense layer's input, from the input `rates`."""
    return 1 - rates[sum(isinstance(layer, Conv) for layer in network.layers)]


def count_synaptic_operations(network: Network, rates: list[float] | None = None) -> list[float]:
    """Return each layer's synaptic operations per sample.

    One operation is one nonzero input reaching one neuron. With the input `rates`, the result
    counts performed operations; without, dense-equivalent ones.
    """
    return [
        rate
        * layer.input_size
        * layer.neuron_count
        * (layer.kernel if isinstance(layer, Conv) else 1)
        for layer, rate in zip(network.layers, rates or [1.0] * len(network.layers), strict=True)
    ]
