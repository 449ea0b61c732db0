"""The weight image of a folded core: the contents of its RAMs, and the bytes that load them."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from quant.ir.layers import Conv, Dense, Layer
from quant.ir.network import Network
from quant.ir.ranges import Interval, compute_sum_bounds, compute_weight_bounds
from quant.packing.beats import get_input_bits
from spikegate.support.arrays import NumpyArray
from spikegate.support.bits import BYTE_BITS, round_up_to_power_of_two
from spikegate.support.errors import UserError

PARAMETER_EXTRA_BITS = 9  # by which a bias or a threshold may be wider than the weights


@dataclass(frozen=True)
class TableLayout:
    """The look-up tables of a bit-serial convolution.

    One look-up returns the partial sums of `lane_count` neurons over one bit plane of
    `inputs_per_lookup` inputs.
    """

    lane_count: int
    inputs_per_lookup: int

    def count_tables(self, layer: Conv) -> int:
        return -(-layer.column_count // self.inputs_per_lookup)

    def count_lookups(self, layer: Conv) -> int:
        """Return the look-ups per position."""
        return (
            layer.neuron_count // self.lane_count * get_input_bits(layer) * self.count_tables(layer)
        )

    def compute_entry_bits(self, weight_bits: int) -> int:
        """Return the width of a sum of `inputs_per_lookup` weights plus an equally large offset."""
        return ((self.inputs_per_lookup << weight_bits) + 1).bit_length() + 1

    def compute_stride(self, layer: Conv) -> int:
        """Return the tables per group of neurons, padded so that addresses need no multiplier."""
        table_count = self.count_tables(layer)
        return (
            table_count
            if self.lane_count == layer.neuron_count
            else round_up_to_power_of_two(table_count)
        )


@dataclass(frozen=True)
class Folding:
    """The parameters of a folded core, beyond the network's shape, that fix its weight image."""

    conv_bits: int
    dense_bits: int
    tables: tuple[TableLayout, ...]  # for each convolution

    def encode(self) -> bytes:
        sizes = (
            size for table in self.tables for size in (table.lane_count, table.inputs_per_lookup)
        )
        return bytes([self.conv_bits, self.dense_bits, *sizes])

    @classmethod
    def decode(cls, data: bytes) -> Self:
        return cls(data[0], data[1], tuple(map(TableLayout, data[2::2], data[3::2], strict=True)))


@dataclass(frozen=True)
class MemoryImage:
    """One RAM's contents. The first field of a word is in its lowest bits."""

    values: NumpyArray  # (depth, fields)
    widths: tuple[int, ...]

    def tobytes(self) -> bytes:
        """Return each word padded to whole bytes, most significant byte first."""
        fields = zip(self.values.T, self.widths, strict=True)
        bits = np.hstack([field[:, None] >> np.arange(width) & 1 for field, width in fields])
        return np.packbits(bits, axis=1, bitorder="little")[:, ::-1].tobytes()

    @property
    def word_bytes(self) -> int:
        return -(-sum(self.widths) // BYTE_BITS)


def compute_required_weight_bits(layer: Layer) -> int:
    """Return the smallest weight width of a core that can load `layer`."""
    if isinstance(layer, Conv):  # its offset is clipped to the range of its sums
        return compute_weight_bounds(layer).bits
    parameters = np.concatenate([layer.bias, layer.threshold])
    return max(
        compute_weight_bounds(layer).bits,
        Interval(parameters, parameters).bits - PARAMETER_EXTRA_BITS,
    )


def build_weight_image(network: Network, folding: Folding) -> bytes:
    """Return the bytes that a folded core takes after a reset, before the first sample."""
    return b"".join(image.tobytes() for image in build_memory_images(network, folding).values())


def build_memory_images(network: Network, folding: Folding) -> dict[str, MemoryImage]:
    """Return each RAM's image by name, in load order. Refuse weights wider than `folding`'s."""
    for layer in network.layers:
        kind = "conv" if isinstance(layer, Conv) else "dense"
        required_bits = compute_required_weight_bits(layer)
        core_bits = getattr(folding, f"{kind}_bits")
        if required_bits > core_bits:
            raise UserError(
                f"{layer.name} needs weights of {required_bits} bits and the core has {core_bits}; "
                f"export it with --{kind}-bits {core_bits}, or build again"
            )
    images = {}
    convs = [layer for layer in network.layers if isinstance(layer, Conv)]
    for index, (conv, tables) in enumerate(zip(convs, folding.tables, strict=True)):
        images[f"tables{index}"], remainders = _build_table_images(conv, tables, folding.conv_bits)
        if get_input_bits(conv) > 1:
            images[f"remainders{index}"] = remainders
    dense_layers = [layer for layer in network.layers if isinstance(layer, Dense)]
    return images | _build_dense_images(dense_layers, folding.dense_bits)


def _build_table_images(
    layer: Conv, tables: TableLayout, weight_bits: int
) -> tuple[MemoryImage, MemoryImage]:
    """Return the look-up tables and the remainders of a convolution.

    The table entries summed over the bit planes, plus the remainder, are negative exactly when the
    neuron does not spike. A constant added to every entry of a table counts once per plane, so the
    tables absorb the neuron's offset (bias - threshold - 1), up to a remainder of one bit per
    plane.
    """
    table_count = tables.count_tables(layer)
    lane_count = tables.lane_count
    input_bits = get_input_bits(layer)
    sum_bounds = compute_sum_bounds(layer)
    offset = (layer.bias - layer.threshold - 1).clip(-sum_bounds.high - 1, -sum_bounds.low)
    table_offset, remainder = np.divmod(offset, 2**input_bits - 1)
    weights = np.pad(
        layer.weights, [(0, 0), (0, table_count * tables.inputs_per_lookup - layer.column_count)]
    )
    patterns = (
        np.arange(2**tables.inputs_per_lookup) >> np.arange(tables.inputs_per_lookup)[:, None] & 1
    )
    entries = weights.reshape(layer.neuron_count, table_count, -1) @ patterns
    entries += ((table_offset[:, None] + np.arange(table_count)) // table_count)[..., None]
    entries = np.pad(entries, [(0, 0), (0, tables.compute_stride(layer) - table_count), (0, 0)])
    remainder_bits = remainder[:, None] >> np.arange(input_bits)[::-1] & 1
    remainder_bits = np.pad(
        remainder_bits, [(0, 0), (0, round_up_to_power_of_two(input_bits) - input_bits)]
    )

    def pack_lanes(values: NumpyArray, width: int) -> MemoryImage:
        groups = values.reshape(layer.neuron_count // lane_count, lane_count, -1)
        return MemoryImage(groups.mT.reshape(-1, lane_count), (width,) * lane_count)

    return pack_lanes(entries, tables.compute_entry_bits(weight_bits)), pack_lanes(
        remainder_bits, 1
    )


def _build_dense_images(layers: list[Dense], weight_bits: int) -> dict[str, MemoryImage]:
    """Return the weights, by layer, column and neuron, and each bias, threshold and leak."""
    leak_shift = max(layer.leak_shift for layer in layers)
    padded = (
        np.pad(
            layer.weights,
            [(0, round_up_to_power_of_two(layer.neuron_count) - layer.neuron_count), (0, 0)],
        )
        for layer in layers
    )
    parameters = [
        np.column_stack([layer.bias, layer.threshold, layer.leak << leak_shift - layer.leak_shift])
        for layer in layers
    ]
    parameter_bits = weight_bits + PARAMETER_EXTRA_BITS
    return {
        "weights": MemoryImage(
            np.concatenate([weights.T.reshape(-1, 1) for weights in padded]), (weight_bits,)
        ),
        "parameters": MemoryImage(
            np.concatenate(parameters), (parameter_bits, parameter_bits - 1, leak_shift + 1)
        ),
    }
