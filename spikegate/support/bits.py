"""Integer arithmetic on sizes and bit widths."""

import numpy as np

from spikegate.support.arrays import NumpyArray

BYTE_BITS = 8


def round_up_to_power_of_two(value: int) -> int:
    """Return the smallest power of two that is at least `value`, which must be positive."""
    return 1 << (value - 1).bit_length()


def list_divisors(value: int) -> list[int]:
    """Return the positive divisors of `value` in ascending order."""
    return [divisor for divisor in range(1, value + 1) if value % divisor == 0]


def count_signed_digits(values: NumpyArray) -> NumpyArray:
    """Return the number of non-zero digits in the canonical signed-digit form of each value."""
    magnitudes = np.abs(values).astype(np.int64)
    return np.bitwise_count(magnitudes ^ (3 * magnitudes))
