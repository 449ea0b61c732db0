"""One time step of a leaky integrate-and-fire neuron on a `Datapath`, for every layer kind."""

from typing import NamedTuple

import numpy as np
from amaranth import Const, Mux, Value
from amaranth.hdl import ValueLike

from quant.ir.interpreter import multiply_fixed_point
from quant.ir.layers import Layer, Reset
from quant.ir.ranges import Interval
from rtl.lib.pipeline import Datapath, Term, make_constant, make_term


class NeuronUpdate(NamedTuple):
    """The results of one time step, all valid in cycle `cycle` of the datapath."""

    spike: Value
    membrane: Value
    above_threshold: Value  # whether `membrane`, after any immediate reset, exceeds the threshold
    cycle: int


def apply_immediate_reset(
    layer: Layer, membrane: Value, spike: Value, was_above: ValueLike, threshold: ValueLike
) -> Value:
    """Return `membrane` after the reset of a `layer` without `reset_delay`.

    If the previous membrane `was_above` the threshold, `Reset.SUBTRACT` has already subtracted
    `threshold` once.
    """
    if layer.reset is Reset.ZERO:
        return Mux(spike, 0, membrane)
    if layer.reset is Reset.SUBTRACT_ONCE:
        return Mux(spike, membrane - threshold, membrane)
    if layer.reset is Reset.SUBTRACT:
        corrected = Mux(spike, membrane - threshold, membrane + threshold)
        return Mux(spike == was_above, membrane, corrected)
    return membrane


def build_neuron_update(
    datapath: Datapath,
    layer: Layer,
    membrane_range: range,
    currents: list[Term],
    threshold: Term,
    was_above: Term,
) -> NeuronUpdate:
    """Add one time step of a neuron of `layer` to `datapath`.

    `currents` are the terms to sum, including the leaked membrane. `was_above` is the previous
    step's `NeuronUpdate.above`.
    """

    def align_value(term: Term, time: int) -> Value:
        return datapath.align_term(term, time).value

    if layer.reset is Reset.SUBTRACT:
        reset_range = range(threshold.value_range.stop)
        reset_value = datapath.add_register(
            Mux(was_above.value, align_value(threshold, was_above.cycle), 0), reset_range
        )
        reset_term = make_term(reset_value, reset_range, was_above.cycle + 1).shift_left(0, -1)
        currents = [*currents, reset_term]
    total = datapath.build_adder_tree(currents)
    time = max(total.cycle, was_above.cycle)
    membrane = datapath.align_term(total, time).scaled_value
    if layer.reset is Reset.SKIP:
        membrane = Mux(align_value(was_above, time), 0, membrane)
    membrane = datapath.add_register(membrane, membrane_range)
    spike = datapath.add_register(membrane > align_value(threshold, time + 1))
    membrane = datapath.delay_value(membrane, 1)
    time += 2
    if layer.reset_delay:
        return NeuronUpdate(spike, membrane, spike, time)

    membrane = apply_immediate_reset(
        layer, membrane, spike, align_value(was_above, time), align_value(threshold, time)
    )
    membrane = datapath.add_register(membrane, membrane_range)
    above = datapath.add_register(membrane > align_value(threshold, time + 1))
    membrane = datapath.delay_value(membrane, 1)
    return NeuronUpdate(datapath.delay_value(spike, 2), membrane, above, time + 2)


def apply_leak(datapath: Datapath, previous: Term, leak: Term, shift: int) -> Term:
    """Return `previous * leak / 2**shift`: the exact shift-and-add product, rounded half up."""
    input_range = previous.value_range
    if isinstance(leak.value, Const):
        if leak.value.value == 1 << shift:
            return previous
        terms = previous.multiply_constant(leak.value.value)
    else:
        terms = []
        for bit_index, bit in enumerate(datapath.align_term(leak, previous.cycle).value):
            partial_product = datapath.add_register(Mux(bit, previous.value, 0), input_range)
            term = make_term(partial_product, input_range, previous.cycle + 1)
            terms.append(term.shift_left(bit_index))
    if shift:
        terms.append(make_constant(1).shift_left(shift - 1))
    product = datapath.build_adder_tree(terms)
    input_bounds = np.array([[input_range[0]], [input_range[-1]]])
    output_range = Interval(*multiply_fixed_point(input_bounds, leak.value_range[-1], shift)).range
    rounded = datapath.add_register(product.scaled_value >> shift, output_range)
    return make_term(rounded, output_range, product.cycle + 1)
