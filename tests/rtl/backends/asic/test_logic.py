import itertools

import pytest

from rtl.backends.asic.logic import evaluate_expression, parse_expression


@pytest.mark.parametrize(
    ("text", "expected_function"),
    [
        ("A+B*C", lambda a, b, c: a | b & c),
        ("A B'+!C", lambda a, b, c: a & (not b) | (not c)),
        ("A&B^C", lambda a, b, c: a & (b ^ c)),
        ("!(A|B)(C+0)", lambda a, b, c: (not a | b) & c),
    ],
)
def test_expressions_follow_liberty_precedence(text, expected_function):
    for values in itertools.product((0, 1), repeat=3):
        pins = dict(zip("ABC", values, strict=True)) | {"0": 0}
        assert evaluate_expression(parse_expression(text), pins) & 1 == expected_function(*values)
