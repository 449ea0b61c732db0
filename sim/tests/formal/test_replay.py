"""Proves that `EventReplayBuffer` repeats each vector, in order and without loss."""

import pytest
from amaranth import Array, Mux

from rtl.unrolled import replay
from sim.tests.formal.prover import Proof, ProofCase, is_transfer, subtract_wrapping

pytestmark = pytest.mark.slow


def build_replay_proof(module):
    dut = module.EventReplayBuffer(2, 3)
    proof = Proof(dut, 7)
    event = dut.o.payload.shape()
    input_count = proof.add_counter(3, is_transfer(dut.i))
    events = proof.add_history(8, input_count, dut.i.payload, is_transfer(dut.i))
    vector_end = proof.add_register(3, input_count + 1, is_transfer(dut.i) & dut.i.payload.last)
    partial_length = subtract_wrapping(input_count, vector_end)
    proof.add_assumption(dut.i.payload.last | (partial_length < dut.input_count - 1))

    # A model of the next event, delayed by two registers that load unless the output stalls.
    advance = ~dut.o.valid | dut.o.ready
    replaying = proof["replaying"]
    start = proof.add_register(3)
    cursor = proof.add_register(3)
    repetition = proof.add_register(2)
    read = replaying & advance
    last_event = read & event(events[cursor]).last
    last_repetition = repetition == dut.repeat_count - 1
    proof.load_register(cursor, Mux(last_event & ~last_repetition, start, cursor + 1), read)
    proof.load_register(repetition, Mux(last_repetition, 0, repetition + 1), last_event)
    proof.load_register(start, cursor + 1, last_event & last_repetition)
    read_data = proof.add_register(event.size, events[cursor], advance)
    read_valid = proof.add_register(1, replaying, advance)
    proof.add_assertion(dut.o.valid == proof.add_register(1, read_valid, advance))
    expected = proof.add_register(event.size, read_data, advance)
    proof.add_assertion(dut.o.payload.as_value() == expected, dut.o.valid)
    proof.add_assertion(start != vector_end, replaying)
    proof.add_assertion(~proof.has_held((start != vector_end) & ~replaying, 1))
    proof.assert_stream_stable(dut.o)

    write_complete = proof["write_complete"]
    write_index = proof["write_index"]
    read_index = proof["read_index"]
    read_page = proof["read_page"]
    read_length = Mux(replaying, proof["last_index"] + 1, 0)
    write_length = Mux(write_complete, proof["next_last_index"] + 1, write_index)
    proof.add_invariant((proof["read_valid"] == read_valid) & (read_page != proof["write_page"]))
    proof.add_invariant((proof["repetition"] == repetition) & (repetition < dut.repeat_count))
    proof.add_invariant(proof["repetition_last"] == last_repetition)
    proof.add_invariant(subtract_wrapping(cursor, start) == read_index)
    proof.add_invariant(proof["ram.read_valid"] & (proof["ram.read_data"] == read_data), read_valid)
    proof.add_invariant(
        Mux(replaying, read_index <= proof["last_index"], (read_index == 0) & (repetition == 0))
    )
    proof.add_invariant(subtract_wrapping(input_count, start) == read_length + write_length)
    proof.add_invariant(partial_length == write_index)
    proof.add_invariant(write_index == 0, write_complete)
    words = Array(proof[f"ram.word{address}"] for address in range(2 * dut.input_count))
    pages = [
        (read_page, start, read_length, 1),
        (~read_page, start + read_length, write_length, write_complete),
    ]
    for page, base, length, is_complete in pages:
        for index in range(dut.input_count):
            word = words[page << 1 | index]
            last_matches = event(word).last == (is_complete & (length == index + 1))
            proof.add_invariant((word == events[(base + index)[:3]]) & last_matches, length > index)
    proof.add_cover(last_event & last_repetition & write_complete & (read_index == 1))
    return proof


CASE = ProofCase(build_replay_proof, replay, "last_event & last_repeat", "last_event")


def test_each_vector_is_repeated(tmp_path):
    CASE.assert_proved(tmp_path)


def test_injected_bug_is_detected(tmp_path):
    CASE.assert_bug_detected(tmp_path)
