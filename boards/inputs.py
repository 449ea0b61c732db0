"""Converts the driver's arguments to the integers that the link carries."""

from collections.abc import Iterable, Iterator

import numpy as np

from quant.golden import check_codes
from quant.ir.network import Network
from quant.ir.samples import Samples, convert_array, convert_levels
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

_PACKET_DTYPE = np.dtype("<i2")


def convert_codes(network: Network, codes: object) -> NumpyArray:
    """Return `codes` as one or more samples of integer codes, (samples, *layout.shape)."""
    array = convert_array(codes.codes if isinstance(codes, Samples) else codes, "codes")
    shape = network.layout.shape
    if array.dtype.kind in "iu" and array.size and array.shape[1:] == shape:
        check_codes(network, array)
        return array
    full_scale = network.about.input_full_scale
    levels = convert_levels(array, "codes", shape, network.sample_range, full_scale)
    return Samples("codes", levels).codes


def iter_packet_blocks(blocks: object, bin_count: int) -> Iterator[NumpyArray]:
    """Yield `blocks` as little-endian int16 arrays of (packets, `bin_count`, 2).

    `blocks` is one such array, or an iterable of such arrays or of single packets.
    """
    if hasattr(blocks, "shape") and len(blocks.shape) < 4:
        blocks = [blocks]
    if isinstance(blocks, str | bytes) or not isinstance(blocks, Iterable):
        raise UserError(f"blocks must be an iterable of arrays, not {type(blocks).__name__}")
    limits = np.iinfo(_PACKET_DTYPE)
    for index, item in enumerate(blocks):
        name = f"blocks[{index}]"
        block = convert_array(item, name)
        if block.shape == (bin_count, 2):
            block = block[None]
        if block.dtype.kind not in "iu" or block.shape[1:] != (bin_count, 2):
            raise UserError(
                f"packets must be int16 of shape (packets, {bin_count}, 2); "
                f"{name} is {block.dtype} of shape {block.shape}"
            )
        if block.size and not limits.min <= block.min() <= block.max() <= limits.max:
            raise UserError(f"{name} runs from {block.min()} to {block.max()}, outside int16")
        yield block.astype(_PACKET_DTYPE, copy=False)
