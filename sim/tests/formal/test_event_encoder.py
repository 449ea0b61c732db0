"""Proves that the address event encoder sends each set bit once, in ascending order."""

from functools import partial

import pytest
from amaranth import Array, Mux

from rtl.layers import event_encoder
from sim.tests.formal.prover import Proof, ProofCase, is_transfer

pytestmark = pytest.mark.slow

BEAT_COUNT = 3


def build_encoder_proof(module, width):
    input_count = BEAT_COUNT * width
    dut = module.AddressEventEncoder(input_count, width)
    proof = Proof(dut, 6)
    event = dut.o.payload
    event_mask = 1 << event.index
    input_beat = proof.add_register(
        2, lambda beat: Mux(beat == BEAT_COUNT - 1, 0, beat + 1), is_transfer(dut.i)
    )
    # At most two vectors are in flight, so the parity of its number identifies each.
    input_vector = proof.add_counter(1, is_transfer(dut.i) & (input_beat == BEAT_COUNT - 1))
    output_vector = proof.add_counter(1, is_transfer(dut.o) & event.last)
    unsent_spikes = Array(proof.add_register(input_count) for _ in range(2))
    input_mask = Array(dut.i.payload << beat * width for beat in range(BEAT_COUNT))[input_beat]
    for vector in range(2):
        sent = Mux(is_transfer(dut.o) & event.spike & (output_vector == vector), event_mask, 0)
        received = Mux(is_transfer(dut.i) & (input_vector == vector), input_mask, 0)
        proof.load_register(unsent_spikes[vector], unsent_spikes[vector] & ~sent | received)
    unsent = unsent_spikes[output_vector]
    vector_received = input_vector != output_vector
    last_event = dut.o.valid & event.last
    is_lowest_unsent = unsent & (2 * event_mask - 1) == event_mask
    proof.add_assertion(is_lowest_unsent, dut.o.valid & event.spike)
    proof.add_assertion(vector_received & (unsent == Mux(event.spike, event_mask, 0)), last_event)
    proof.add_assertion(~proof.has_held((unsent.any() | vector_received) & ~dut.o.valid, 1))
    proof.assert_stream_stable(dut.o)

    busy = proof["busy"]
    base_index = proof["base_index"]
    beat = proof["beat"]
    last_beat = proof["beat_last"]
    current_vector = output_vector ^ last_event
    proof.add_invariant((beat < BEAT_COUNT) & (base_index == beat * width))
    proof.add_invariant(last_beat == (beat == BEAT_COUNT - 1))
    proof.add_invariant(input_beat == Mux(busy & last_beat, 0, beat + busy))
    proof.add_invariant(input_vector == current_vector ^ (busy & last_beat))
    proof.add_invariant(beat == 0, last_event)
    proof.add_invariant(event.index < input_count, dut.o.valid)
    proof.add_invariant(
        event.spike & (event.index < base_index + busy * width), dut.o.valid & ~event.last
    )
    for vector in range(2):
        pending = Mux(busy & (current_vector == vector), proof["pending"] << base_index, 0)
        on_output = Mux(dut.o.valid & event.spike & (output_vector == vector), event_mask, 0)
        proof.add_invariant(unsent_spikes[vector] == pending | on_output)
        proof.add_invariant(pending & on_output == 0)
    for spike in range(2):
        proof.add_cover(is_transfer(dut.o) & event.last & (event.spike == spike) & output_vector)
    return proof


CASES = {
    "width 4": ProofCase(
        partial(build_encoder_proof, width=4),
        event_encoder,
        "pending[:index]",
        "pending[1:][:index]",
    ),
    "width 3": ProofCase(
        partial(build_encoder_proof, width=3),
        event_encoder,
        "base_index + bit_index",
        "base_index | bit_index",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_properties_hold_and_covers_are_reachable(name, tmp_path):
    CASES[name].assert_proved(tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_injected_bug_is_detected(name, tmp_path):
    CASES[name].assert_bug_detected(tmp_path)
