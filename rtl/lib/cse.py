"""Common subexpression elimination for multiplication by a constant matrix."""

from collections import Counter
from itertools import combinations
from typing import NamedTuple

from spikegate.support.arrays import NumpyArray


class Digit(NamedTuple):
    """The value `sign * (node << shift)`. Nodes are the inputs, followed by the shared sums."""

    node: int
    shift: int
    sign: int


type Pair = tuple[Digit, Digit]


def encode_signed_digits(value: int) -> list[tuple[int, int]]:
    """Return the canonical signed digits of `value` as (shift, sign), least significant first."""
    digits = []
    shift = 0
    while value:
        if value & 1:
            sign = 2 - (value & 3)
            digits.append((shift, sign))
            value -= sign
        value >>= 1
        shift += 1
    return digits


def eliminate_common_subexpressions(matrix: NumpyArray) -> tuple[list[Pair], list[list[Digit]]]:
    """Return the shared sums of two digits each, and the digits of each row of `matrix`.

    The algorithm is greedy: the most frequent pair of digits becomes a node, until no pair occurs
    twice.
    """
    rows = [
        [
            Digit(node, *digit)
            for node, weight in enumerate(row)
            for digit in encode_signed_digits(weight)
        ]
        for row in matrix.tolist()
    ]
    row_counts = [_count_pairs(row) for row in rows]
    total_counts: Counter[Pair] = Counter()
    for counts in row_counts:
        total_counts.update(counts)
    shared_sums: list[Pair] = []
    while total_counts:
        best_pair = max(total_counts, key=total_counts.__getitem__)
        if total_counts[best_pair] < 2:
            break
        node = matrix.shape[1] + len(shared_sums)
        shared_sums.append(best_pair)
        for index, counts in enumerate(row_counts):
            if best_pair in counts:
                rows[index] = _substitute_pair(rows[index], best_pair, node)
                row_counts[index] = _count_pairs(rows[index])
                total_counts.subtract(counts)
                total_counts.update(row_counts[index])
        total_counts = +total_counts  # drops the pairs that no longer occur
    return shared_sums, rows


def _normalize_pair(first: Digit, second: Digit) -> Pair:
    """Return the pair with its common shift and the sign of `first` factored out."""
    shift = min(first.shift, second.shift)
    return (
        Digit(first.node, first.shift - shift, 1),
        Digit(second.node, second.shift - shift, first.sign * second.sign),
    )


def _count_pairs(row: list[Digit]) -> Counter[Pair]:
    return Counter(_normalize_pair(*pair) for pair in combinations(sorted(row), 2))


def _substitute_pair(row: list[Digit], pair: Pair, node: int) -> list[Digit]:
    digits = set(row)
    for first, second in combinations(sorted(row), 2):
        if first in digits and second in digits and _normalize_pair(first, second) == pair:
            digits -= {first, second}
            digits.add(Digit(node, min(first.shift, second.shift), first.sign))
    return sorted(digits)
