import pytest
from amaranth import Const, Signal, signed
from amaranth.hdl import Module
from amaranth.sim import Simulator
from hypothesis import given
from hypothesis import strategies as st

from rtl.lib.pipeline import Datapath, make_term


@given(
    st.integers(-256, 255), st.integers(0, 3), st.sampled_from([1, -1]), st.integers(-3000, 3000)
)
def test_is_greater_than_matches_integer_comparison(value, shift, sign, arbitrary_constant):
    term = make_term(Const(value, signed(9)), range(-256, 256)).shift_left(shift, sign)
    number = sign * value << shift

    async def check_comparisons(context):
        for constant in (arbitrary_constant, number - 1, number, number + 1):
            assert context.get(term.is_greater_than(constant)) == (number > constant)

    simulator = Simulator(Module())
    simulator.add_testbench(check_comparisons)
    simulator.run()


@pytest.mark.parametrize("factor", [7, -7, 45, -91, 255])
def test_adder_tree_multiplies_with_the_exact_range(factor):
    values = range(-8, 8)
    operand = Signal(values)
    datapath = Datapath()
    product = datapath.build_adder_tree(make_term(operand, values).multiply_constant(factor))
    assert len(product.value_range) == abs(factor) * (len(values) - 1) + 1

    async def check_products(context):
        for cycle in range(len(values) + product.cycle):
            if cycle >= product.cycle:
                assert context.get(product.scaled_value) == factor * values[cycle - product.cycle]
            context.set(operand, values[cycle % len(values)])
            await context.tick()

    simulator = Simulator(datapath)
    simulator.add_clock(1e-6)
    simulator.add_testbench(check_products)
    simulator.run()
