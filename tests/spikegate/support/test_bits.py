import numpy as np
import pytest

from spikegate.support.bits import count_signed_digits, list_divisors, round_up_to_power_of_two


@pytest.mark.parametrize(("value", "expected"), [(1, 1), (2, 2), (3, 4), (64, 64), (65, 128)])
def test_round_up_to_power_of_two(value, expected):
    assert round_up_to_power_of_two(value) == expected


@pytest.mark.parametrize(
    ("value", "expected"), [(1, [1]), (13, [1, 13]), (12, [1, 2, 3, 4, 6, 12])]
)
def test_list_divisors(value, expected):
    assert list_divisors(value) == expected


def count_digits_serially(value):
    digit_count = 0
    while value:
        if value % 2:
            value -= 2 - value % 4
            digit_count += 1
        value //= 2
    return digit_count


@pytest.mark.parametrize("dtype", [np.int16, np.int64])
def test_signed_digit_count_matches_serial_recoding(dtype):
    values = np.array([*range(-300, 301), -21_845, 32_767], dtype)
    expected = [count_digits_serially(value) for value in values.tolist()]
    assert count_signed_digits(values).tolist() == expected
