"""Opens the arrays of .npy and .npz files without loading them."""

import math
from contextlib import ExitStack
from functools import cache
from pathlib import Path
from typing import IO

import numpy as np
from numpy.lib.npyio import NpzFile

from sensing.packets import PacketReader, read_npy_header, release_pages
from sensing.stored_arrays import Slices, StoredArray
from spikegate.support.arrays import NumpyArray

# A smaller archive member is loaded entirely, which verifies its CRC before any packet is used.
_MIN_STREAMED_BYTES = 16 << 20


def open_npy(path: Path) -> StoredArray:
    mapped = np.load(path, mmap_mode="r")

    def read_block(slices: Slices) -> NumpyArray:
        release_pages(mapped)  # those of the previous block
        return np.asarray(mapped[slices])

    return StoredArray(mapped.shape, mapped.dtype, read_block)


def open_variables(path: Path, resources: ExitStack) -> dict[str, StoredArray]:
    """Return the arrays of an .npz file by name."""
    archive = resources.enter_context(np.load(path))
    return {
        name.removesuffix(".npy"): _open_member(archive, name, resources)
        for name in archive.zip.namelist()
        if name.endswith(".npy")
    }


def _open_member(archive: NpzFile, name: str, resources: ExitStack) -> StoredArray:
    zip_file = archive.zip
    assert zip_file is not None
    with zip_file.open(name) as member:
        shape, is_fortran_order, dtype = read_npy_header(member)
        data_offset = member.tell()
    if is_fortran_order or not shape or math.prod(shape) * dtype.itemsize < _MIN_STREAMED_BYTES:
        load_array = cache(lambda: archive[name])
        return StoredArray(shape, dtype, lambda slices: np.asarray(load_array()[slices]))

    @cache
    def open_stream(index: int, stream_shape: tuple[int, ...]) -> PacketReader:
        offset = data_offset + index * math.prod(stream_shape) * dtype.itemsize
        member = resources.enter_context(zip_file.open(name))
        return _stream_packets(member, offset, stream_shape, dtype)

    def read_block(slices: Slices) -> NumpyArray:
        if len(slices) < 2:
            return open_stream(0, shape)[slices[0] if slices else slice(None)]
        # Each antenna has its own stream, so that consecutive blocks need no backward seek.
        antenna_slice, packet_slice = slices
        indices = range(shape[0])[antenna_slice]
        return np.stack([open_stream(index, shape[1:])[packet_slice] for index in indices])

    return StoredArray(shape, dtype, read_block)


def _stream_packets(
    member: IO[bytes], data_offset: int, shape: tuple[int, ...], dtype: np.dtype
) -> PacketReader:
    """Read an array that starts at byte `data_offset` of an archive member.

    Seeking backwards decompresses from the start, so overlapping reads reuse the previous block.
    """
    packet_bytes = math.prod(shape[1:]) * dtype.itemsize
    block = np.empty((0, *shape[1:]), dtype)
    block_start = 0

    def read_packets(start: int, stop: int) -> NumpyArray:
        nonlocal block, block_start
        block = block[start - block_start :] if start >= block_start else block[:0]
        block_start = start
        if (missing_count := stop - start - len(block)) > 0:
            member.seek(data_offset + (start + len(block)) * packet_bytes)
            values = np.frombuffer(member.read(missing_count * packet_bytes), dtype)
            block = np.concatenate([block, values.reshape(missing_count, *shape[1:])])
        return block[: stop - start]

    return PacketReader(shape, dtype, read_packets)
