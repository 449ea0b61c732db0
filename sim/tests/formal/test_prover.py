import pytest

from sim.tests.formal.prover import mutate_source


def test_mutation_ignores_comments_docstrings_and_formatting():
    source = '"""a + b"""\nx = (\n    a  # a + b\n    +b\n) * 2\n'
    assert mutate_source(source, "a + b", "a - b") == '"""a + b"""\nx = (a - b) * 2'


def test_mutation_replaces_a_compound_statement():
    source = "if a:\n    with b:\n        c = 'd'\n"
    assert mutate_source(source, 'with b: c = "d"', "pass") == "if a:\n    pass"


@pytest.mark.parametrize("source", ["x = a - b  # a + b", "x = (a + b) * (a + b)"])
def test_mutation_requires_exactly_one_match(source):
    with pytest.raises(AssertionError, match="once"):
        mutate_source(source, "a + b", "a")
