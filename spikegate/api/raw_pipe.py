"""Reads raw packets, in the front end's format, from standard input."""

import io
import sys
from collections.abc import Iterator

import numpy as np

from quant.ir.network import Network
from sensing.settings import PreprocessingConfig
from spikegate.api.raw_arrays import convert_packets
from spikegate.api.raw_inputs import RawSegment, count_packets, get_stream_settings
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

_NAME = "standard input"
_COMPONENT_DTYPE = np.dtype("<i2")
_MAX_READ_BYTES = 1 << 20


def open_standard_input(network: Network, limit: int | None, *, front_end: bool) -> RawSegment:
    """Return standard input as a segment that ends after `limit` samples."""
    settings = get_stream_settings(network, front_end)
    if sys.stdin is None or sys.stdin.isatty():
        state = "closed" if sys.stdin is None else "a terminal"
        raise UserError(f"{_NAME} is {state}; pipe packets to it: {_describe_format(settings)}")
    assert isinstance(sys.stdin.buffer, io.BufferedIOBase)
    max_packet_count = count_packets(settings, limit) if limit else sys.maxsize
    blocks = _iter_blocks(sys.stdin.buffer, settings, max_packet_count)
    return RawSegment(_NAME, blocks, is_continuous=network.about.event_rule is not None)


def _iter_blocks(
    pipe: io.BufferedIOBase, settings: PreprocessingConfig, max_packet_count: int
) -> Iterator[NumpyArray]:
    """Yield the complete packets of each read, without waiting for further ones."""
    packet_bytes = _count_packet_bytes(settings)
    pending = b""
    packet_count = 0
    while data := pipe.read1(_MAX_READ_BYTES):
        pending += data
        block_length = min(len(pending) // packet_bytes, max_packet_count - packet_count)
        words = np.frombuffer(pending[: block_length * packet_bytes], _COMPONENT_DTYPE)
        pending = pending[block_length * packet_bytes :]
        packet_count += block_length
        yield convert_packets(words.reshape(-1, settings.used_bin_count, 2), settings)
        if packet_count == max_packet_count:
            return
    if pending:
        raise UserError(
            f"{_NAME} ends {len(pending)} bytes into packet {packet_count}; "
            f"{_describe_format(settings)}"
        )
    if not packet_count:
        raise UserError(f"{_NAME} is empty; {_describe_format(settings)}")
    if packet_count < settings.packets_per_sample:
        raise UserError(
            f"{_NAME} has {packet_count} packets, and a sample takes {settings.packets_per_sample}"
        )


def _count_packet_bytes(settings: PreprocessingConfig) -> int:
    return 2 * _COMPONENT_DTYPE.itemsize * settings.used_bin_count


def _describe_format(settings: PreprocessingConfig) -> str:
    return (
        f"a packet is {_count_packet_bytes(settings)} bytes, with little-endian int16 I and Q "
        f"for each of {settings.used_bin_count} range bins"
    )
