"""A recording's packets and metadata, independent of the file format."""

import mmap
from collections.abc import Callable
from dataclasses import dataclass
from typing import IO

import numpy as np

from spikegate.support.arrays import NumpyArray

STATED_TOLERANCE = 0.01  # relative, between a stated rate or range and that of training


@dataclass(frozen=True)
class PacketReader:
    """Packets that stay in their file until they are sliced, as in `reader[start:stop]`."""

    shape: tuple[int, ...]
    dtype: np.dtype
    read_packets: Callable[[int, int], NumpyArray]

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, packet_slice: slice) -> NumpyArray:
        start, stop, _ = packet_slice.indices(len(self))
        if start >= stop:
            return np.empty((0, *self.shape[1:]), self.dtype)
        return self.read_packets(start, stop)


type Packets = NumpyArray | PacketReader


@dataclass(frozen=True)
class Gap:
    """An interval without packets that precedes packet `packet_index`."""

    packet_index: int
    seconds: float


@dataclass(frozen=True)
class Recording[P: Packets]:
    """A complex channel impulse response `cir`, (packets, range bins), and the file's metadata.

    With several antennas, the columns of `cir` are in the order of `interleave_antennas`.
    """

    cir: P
    packet_rate: float | None = None  # Hz
    range_start: float | None = None  # metres
    range_step: float | None = None  # metres
    is_disc: bool = False
    session_starts: tuple[int, ...] = (0,)  # the index of each session's first packet
    gaps: tuple[Gap, ...] = ()
    rate_tolerance: float = STATED_TOLERANCE
    antenna_count: int = 1  # those in `cir`, not those in the file

    @property
    def bins_per_antenna(self) -> int:
        return self.cir.shape[1] // self.antenna_count


def select_packets(packets: Packets, start: int, stop: int) -> PacketReader:
    """Return packets `start` up to `stop` without reading them."""

    def read_packets(relative_start: int, relative_stop: int) -> NumpyArray:
        return packets[start + relative_start : start + relative_stop]

    return PacketReader((stop - start, *packets.shape[1:]), packets.dtype, read_packets)


def interleave_antennas(cir: NumpyArray) -> NumpyArray:
    """Convert (antennas, packets, bins) to (packets, columns): column = bin * antennas + antenna.

    In this order, a range of bins of every antenna is one range of columns.
    """
    return np.ascontiguousarray(np.moveaxis(cir, 0, -1)).reshape(cir.shape[1], -1)


def release_pages(array: NumpyArray) -> None:
    """If `array` is a read-only file mapping, remove its pages from the resident set."""
    while isinstance(array.base, np.ndarray):
        array = array.base
    is_read_only = isinstance(array, np.memmap) and array.mode == "r"
    mapping: object = array.base
    if is_read_only and isinstance(mapping, mmap.mmap) and hasattr(mmap, "MADV_DONTNEED"):
        mapping.madvise(mmap.MADV_DONTNEED)


def get_complex_dtype(stored_dtype: np.dtype) -> np.dtype:
    """Return the dtype that `convert_to_complex` converts `stored_dtype` to."""
    return (
        np.result_type(stored_dtype["real"], np.complex64) if stored_dtype.names else stored_dtype
    )


def convert_to_complex(values: NumpyArray) -> NumpyArray:
    """Convert the (real, imag) records in which HDF5 files store complex numbers."""
    if not values.dtype.names:
        return values
    complex_values = np.empty(values.shape, get_complex_dtype(values.dtype))
    complex_values.real = values["real"]
    complex_values.imag = values["imag"]
    return complex_values


def read_npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], bool, np.dtype]:
    """Return the shape, whether the order is Fortran's, and the dtype of an open .npy file."""
    if np.lib.format.read_magic(file) == (1, 0):
        return np.lib.format.read_array_header_1_0(file)
    return np.lib.format.read_array_header_2_0(file)
