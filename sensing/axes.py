"""Interprets the axes of a stored array: antennas, packets, range bins and I/Q."""

import math

import numpy as np

from sensing.packets import (
    PacketReader,
    Recording,
    convert_to_complex,
    get_complex_dtype,
    interleave_antennas,
)
from sensing.selection import ALL_ANTENNAS, Antenna
from sensing.stored_arrays import StoredArray
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError, check_byte_count

_AXES = "(packets, range bins) or (antennas, packets, range bins)"
# A longer first axis is taken for misplaced packets, unless the range bin axis is longer still.
_MAX_TYPICAL_ANTENNA_COUNT = 64


def get_complex_shape(array: StoredArray) -> tuple[int, ...] | None:
    """Return the shape without an I/Q axis, or None if `array` does not hold complex values."""
    if array.is_complex:
        return array.shape
    return array.shape[:-1] if array.is_real and array.shape[-1:] == (2,) else None


def open_array(
    array: StoredArray,
    antenna: Antenna | None,
    default_antenna: Antenna | None,
    *,
    is_disc: bool = False,
) -> Recording[PacketReader]:
    """Return `antenna` of `array`. `default_antenna` applies only if `array` has several."""
    shape = _require_complex_shape(array)
    if not is_disc:
        _check_axis_order(array, shape)
    check_byte_count(math.prod(array.shape) * array.dtype.itemsize)
    dtype = get_complex_dtype(array.dtype) if array.is_complex else _get_pair_dtype(array.dtype)

    def read_complex(*slices: slice) -> NumpyArray:
        values = array.read(slices)
        return convert_to_complex(values) if array.is_complex else _join_pairs(values)

    stored_count = shape[0] if len(shape) == 3 else 1
    if antenna is None:
        antenna = default_antenna if stored_count > 1 else 0
    antennas = _select_antennas(array, stored_count, antenna)

    def read_packets(start: int, stop: int) -> NumpyArray:
        if len(shape) == 2:
            return read_complex(slice(start, stop))
        antenna_slice = slice(antennas.start, antennas.stop)
        return interleave_antennas(read_complex(antenna_slice, slice(start, stop)))

    *_, packet_count, bin_count = shape
    cir = PacketReader((packet_count, bin_count * len(antennas)), dtype, read_packets)
    return Recording(cir, is_disc=is_disc, antenna_count=len(antennas))


def _require_complex_shape(array: StoredArray) -> tuple[int, ...]:
    shape = get_complex_shape(array)
    if shape is None:
        advice = ""
        if array.is_real and len(array.shape) > 2 and 2 in array.shape:
            advice = f"; if axis {array.shape.index(2)} holds I and Q, move it to the end"
        raise UserError(
            f"is {array}, and a recording must be complex, "
            f"or have I/Q pairs on a last axis of length 2{advice}"
        )
    if len(shape) not in (2, 3) or 0 in shape[:-2]:
        suffix = "" if array.is_complex else ", followed by the I/Q axis"
        raise UserError(f"is {array}, and a recording is {_AXES}{suffix}")
    return shape


def _check_axis_order(array: StoredArray, shape: tuple[int, ...]) -> None:
    """Refuse a first axis that is too long to hold antennas, or that may hold I and Q."""
    if len(shape) == 2:
        if array.is_real and shape[0] == 2:
            raise UserError(
                f"is {array}, so either its first or its last axis may hold I and Q; "
                "store it as (packets, range bins, 2)"
            )
        return
    antenna_count, packet_count, bin_count = shape
    if antenna_count > min(max(packet_count, 1), max(bin_count, _MAX_TYPICAL_ANTENNA_COUNT)):
        raise UserError(
            f"is {array}, which would be {antenna_count} antennas, {packet_count} packets and "
            f"{bin_count} range bins; transpose it to (antennas, packets, range bins)"
        )


def _select_antennas(array: StoredArray, stored_count: int, antenna: Antenna | None) -> range:
    if antenna == ALL_ANTENNAS:
        return range(stored_count)
    if antenna is not None and antenna < stored_count:
        return range(antenna, antenna + 1)
    if stored_count == 1:
        raise UserError(f"has no antenna {antenna}: it holds one, whose index is 0")
    problem = f"holds {stored_count} antennas" if antenna is None else f"has no antenna {antenna}"
    raise UserError(
        f"{problem}, being {array}; with --antenna, or that column of a clip list, "
        f"choose 0 to {stored_count - 1}, or {ALL_ANTENNAS}"
    )


def _get_pair_dtype(component_dtype: np.dtype) -> np.dtype:
    return np.result_type(component_dtype, np.complex64)


def _join_pairs(pairs: NumpyArray) -> NumpyArray:
    """Convert the last axis, (I, Q), to complex values."""
    dtype = _get_pair_dtype(pairs.dtype)
    return np.ascontiguousarray(pairs, np.finfo(dtype).dtype).view(dtype)[..., 0]
