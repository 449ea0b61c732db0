"""Proves that a FIFO preserves order, makes progress and honours `has_space`."""

from functools import partial

import pytest

from rtl.lib import fifo
from sim.tests.formal.prover import Proof, ProofCase, is_transfer, subtract_wrapping

pytestmark = pytest.mark.slow


def build_fifo_proof(module, transactions):
    dut = module.Fifo(2, 3, almost_full_margin=1, transactions=transactions)
    proof = Proof(dut, 10)
    history_depth = 2 * dut.depth
    read_pointer = proof["read_pointer"]
    level = proof["level"]
    read_valid = proof["read_valid"]

    input_count = proof.add_counter(3, is_transfer(dut.i))
    output_count = proof.add_counter(3, is_transfer(dut.o))
    words = proof.add_history(history_depth, input_count, dut.i.payload, is_transfer(dut.i))
    committed_count = input_count
    if transactions:
        proof.add_assumption(~(is_transfer(dut.i) & (dut.commit | dut.discard)))
        committed_count = proof.add_register(3, input_count, dut.commit)
        proof.load_register(input_count, committed_count, dut.discard & ~dut.commit)
        proof.add_invariant(committed_count == proof["commit_pointer"])
        proof.add_invariant(subtract_wrapping(committed_count, read_pointer) <= level)
        proof.add_cover(dut.discard & (input_count != committed_count) & dut.o.valid)
    has_word = committed_count != output_count
    proof.add_assertion(has_word & (dut.o.payload == words[output_count]), dut.o.valid)
    proof.add_assertion(~proof.has_held(has_word & ~dut.o.valid, dut.latency))
    proof.assert_stream_stable(dut.o)
    space_reserved = proof.add_register(1)
    proof.load_register(space_reserved, (dut.has_space | space_reserved) & ~is_transfer(dut.i))
    proof.add_assertion(dut.i.ready, dut.has_space | space_reserved)

    proof.add_invariant(proof["write_pointer"] == input_count)
    proof.add_invariant(subtract_wrapping(read_pointer, output_count) == read_valid + dut.o.valid)
    proof.add_invariant(level == subtract_wrapping(input_count, read_pointer))
    proof.add_invariant(level + dut.i.ready <= dut.depth)
    proof.add_invariant(level < dut.depth - 1, space_reserved)
    last_read = words[subtract_wrapping(read_pointer, 1)]
    proof.add_invariant(proof["ram.read_valid"] & (proof["ram.read_data"] == last_read), read_valid)
    for index in range(history_depth):
        is_stored = (index - read_pointer)[:3] < level
        proof.add_invariant(proof[f"ram.word{index % dut.depth}"] == words[index], is_stored)
    proof.add_cover((level == dut.depth) & dut.o.valid)
    proof.add_cover((output_count == history_depth - 1) & is_transfer(dut.o))
    return proof


CASES = {
    "plain": ProofCase(
        partial(build_fifo_proof, transactions=False),
        fifo,
        "level < self.depth - 1",
        "level < self.depth",
    ),
    "transactions": ProofCase(
        partial(build_fifo_proof, transactions=True),
        fifo,
        "read_pointer != commit_pointer",
        "read_pointer != write_pointer",
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_properties_hold_and_covers_are_reachable(name, tmp_path):
    CASES[name].assert_proved(tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_injected_bug_is_detected(name, tmp_path):
    CASES[name].assert_bug_detected(tmp_path)
