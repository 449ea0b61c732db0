"""Proves that the membrane of a `NeuronArray` never overflows."""

from dataclasses import replace
from functools import partial

import pytest
from amaranth import Cat, Mux, signed

from quant.ir.layers import Dense, Reset
from quant.ir.ranges import compute_membrane_bounds, compute_sum_bounds
from rtl.unrolled import neurons
from rtl.unrolled.neuron_lane import get_neuron_format
from sim.tests.formal.prover import Proof, ProofCase
from tests.networks import make_layer

pytestmark = pytest.mark.slow


def build_overflow_proof(module, reset, leak):
    """The membrane equals that of a model that has far more bits than it can need."""
    bias, threshold, leak_shift, step_count = 1, 4, 3, 4
    settings = {"leak_shift": leak_shift, "step_count": step_count, "reset": reset}
    layer = make_layer(Dense, "d", [[9, -20]], bias, threshold, leak, **settings)
    dut = module.NeuronArray(layer, 1)
    proof = Proof(dut, 2 * dut.latency + 4, cover_depth=5 * dut.latency + 8)
    weighted_sum = dut.i.payload[0]
    sum_range = compute_sum_bounds(layer).range
    proof.add_assumption((weighted_sum >= sum_range[0]) & (weighted_sum <= sum_range[-1]))
    delayed_valid = [dut.i.valid]
    for _ in range(dut.latency):
        delayed_valid.append(proof.add_register(1, delayed_valid[-1]))
    output_valid = delayed_valid[-1]
    busy = Cat(delayed_valid[1:]).any()
    proof.add_assumption(~(dut.i.valid & busy))

    step = proof.add_counter(2, dut.i.valid)
    membrane = proof.add_register(signed(12))
    previous = Mux(step == 0, 0, membrane)
    above = previous > threshold
    retained = Mux(above, 0, previous) if reset is Reset.ZERO else previous
    rounding = 1 << leak_shift - 1
    updated = (retained * leak + rounding >> leak_shift) + weighted_sum + bias
    if reset is Reset.SUBTRACT:
        updated = updated - Mux(above, threshold, 0)
    proof.load_register(membrane, updated, dut.i.valid)
    proof.add_assertion(dut.membranes.valid == output_valid)
    proof.add_assertion(dut.membranes.payload[0] == membrane, output_valid)

    state = get_neuron_format(layer).state_layout(proof["state.word0"])
    proof.add_invariant((proof["step"] == step) & (proof["step_last"] == (step == step_count - 1)))
    proof.add_invariant(proof["first_step"] == (step == 0))
    state_matches = (state.membrane == membrane) & (state.above == (membrane > threshold))
    proof.add_invariant(state_matches, ~busy & (step != 0))
    for completed_count in range(1, step_count + 1):
        bounds = compute_membrane_bounds(replace(layer, step_count=completed_count)).range
        in_bounds = (membrane >= bounds[0]) & (membrane <= bounds[-1])
        proof.add_invariant(in_bounds, step == completed_count % step_count)
    proof.add_cover(output_valid & (membrane == bounds[0]))
    proof.add_cover(output_valid & dut.o.payload)
    return proof


# The injected bug truncates the stored membrane to 6 bits.
CASES = {
    reset.value: ProofCase(
        partial(build_overflow_proof, reset=reset, leak=leak),
        neurons,
        "state.write_data[lane][name].eq(value)",
        "state.write_data[lane][name].eq(value[:6].as_signed())",
    )
    for reset, leak in [(Reset.SUBTRACT, 7), (Reset.ZERO, 7), (Reset.NONE, 8)]
}


@pytest.mark.parametrize("reset", CASES)
def test_membrane_never_overflows(reset, tmp_path):
    CASES[reset].assert_proved(tmp_path)


@pytest.mark.parametrize("reset", CASES)
def test_injected_bug_is_detected(reset, tmp_path):
    CASES[reset].assert_bug_detected(tmp_path)
