"""Packs samples into beats of the core's input port. The link transmits them unchanged."""

import numpy as np

from quant.ir.layers import SIGNED_RANGE, Conv, Layer
from quant.ir.network import Network
from spikegate.support.arrays import NumpyArray
from spikegate.support.bits import BYTE_BITS

# A wider beat would save few cycles, and lower the Fmax of the address-event encoder.
_MAX_SPIKE_BEAT_BITS = 16


def get_input_bits(layer: Layer) -> int:
    """Return the width of one input. A signed spike has 2 bits: bit 0 for +1, bit 1 for -1."""
    return 2 if layer.input_range == SIGNED_RANGE else layer.input_range[1].bit_length()


def count_beat_values(network: Network, row_count: int = 1) -> int:
    """Return the input values per beat.

    A convolution takes one position of `row_count` rows, for all of its steps. A dense layer takes
    the largest divisor of its input count that fits the beat.
    """
    first_layer = network.layers[0]
    if isinstance(first_layer, Conv):
        return row_count * first_layer.step_count * first_layer.channel_count
    input_bits = get_input_bits(first_layer)
    max_beat_bits = _MAX_SPIKE_BEAT_BITS if input_bits < BYTE_BITS else BYTE_BITS
    value_counts = range(1, max_beat_bits // input_bits + 1)
    return max(count for count in value_counts if first_layer.input_count % count == 0)


def count_beat_bits(network: Network, row_count: int = 1) -> int:
    return count_beat_values(network, row_count) * get_input_bits(network.layers[0])


def count_input_beats(network: Network, row_count: int = 1) -> int:
    """Return the beats per sample."""
    return network.layers[0].input_size // count_beat_values(network, row_count)


def pack_beats(network: Network, codes: NumpyArray, row_count: int = 1) -> NumpyArray:
    """Return `codes` as (samples, beats, bytes), little-endian, the first value lowest."""
    layer = network.layers[0]
    sample_count = len(codes)
    values = network.layout.flatten_samples(codes)
    if layer.input_range == SIGNED_RANGE:
        values = values % 3  # -1 becomes 0b10
    values = values.astype(np.uint8, copy=False)
    if isinstance(layer, Conv):
        shape = (sample_count, layer.step_count, -1, row_count, layer.length, layer.channel_count)
        values = values.reshape(shape).transpose(0, 2, 4, 3, 1, 5)
    values = values.reshape(sample_count, -1, count_beat_values(network, row_count))
    input_bits = get_input_bits(layer)
    if input_bits == BYTE_BITS:
        return values
    planes = np.unpackbits(values[..., None], axis=-1, count=input_bits, bitorder="little")
    return np.packbits(planes.reshape(*values.shape[:2], -1), axis=-1, bitorder="little")
