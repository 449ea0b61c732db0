import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from rtl.lib.cse import eliminate_common_subexpressions, encode_signed_digits


@given(st.integers(-(2**20), 2**20))
def test_signed_digits_sum_to_the_value_and_are_not_adjacent(value):
    digits = encode_signed_digits(value)
    assert sum(sign << shift for shift, sign in digits) == value
    assert (np.diff([shift for shift, _ in digits]) > 1).all()


@given(
    arrays(
        np.int64, array_shapes(min_dims=2, max_dims=2, max_side=7), elements=st.integers(-300, 300)
    )
)
def test_adder_graph_computes_the_matrix(matrix):
    pairs, rows = eliminate_common_subexpressions(matrix)
    nodes = list(np.eye(matrix.shape[1], dtype=np.int64))

    def sum_digits(digits):
        terms = (digit.sign * (nodes[digit.node] << digit.shift) for digit in digits)
        return sum(terms, np.zeros_like(nodes[0]))

    for pair in pairs:
        nodes.append(sum_digits(pair))
    np.testing.assert_array_equal([sum_digits(row) for row in rows], matrix)


def test_elimination_halves_the_adder_count():
    matrix = np.random.default_rng(0).integers(-31, 32, (64, 6))
    digit_count = sum(len(encode_signed_digits(weight)) for weight in matrix.ravel().tolist())
    unshared_adder_count = digit_count - len(matrix)
    pairs, rows = eliminate_common_subexpressions(matrix)
    assert len(pairs) + sum(len(row) - 1 for row in rows) < 0.55 * unshared_adder_count
