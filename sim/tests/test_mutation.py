"""Keeps the classic faults of the mutation check, which takes too long to run here, applicable."""

import ast

import pytest

from sim.tests.mutation import CLASSIC_FAULTS, ROOT, is_clock_fault


@pytest.mark.parametrize("name", CLASSIC_FAULTS)
def test_classic_fault_applies_to_the_source(name):
    fault = CLASSIC_FAULTS[name]
    unmodified = ast.unparse(ast.parse((ROOT / fault.relative_path).read_text()))
    mutant = fault.generate_source()
    assert mutant != unmodified
    compile(mutant, fault.relative_path, "exec")


@pytest.mark.parametrize(
    ("port", "expected"), [("CLK", True), ("WR_CLK", True), ("SRST", False), ("D", False)]
)
def test_clock_faults_are_recognized(port, expected):
    command = f"mutate -mode const1 -cell CLK -port {port} -portbit 0"
    assert is_clock_fault(command) == expected
