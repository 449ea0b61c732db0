"""Proves that the deserializer outputs every byte once and in order."""

import pytest
from amaranth import Cat

from rtl.lib import deserializer
from sim.tests.formal.prover import Proof, ProofCase, is_transfer

pytestmark = pytest.mark.slow


def build_deserializer_proof(module):
    dut = module.ByteDeserializer(24)
    proof = Proof(dut, 4)
    byte_count = proof.add_counter(2, is_transfer(dut.i))
    proof.load_register(byte_count, 0, is_transfer(dut.o))
    input_bytes = proof.add_history(4, byte_count, dut.i.payload, is_transfer(dut.i))
    proof.add_assertion(
        (dut.o.valid == (byte_count == dut.byte_count)) & (dut.o.valid != dut.i.ready)
    )
    for count in range(dut.byte_count + 1):
        upper_bytes = dut.o.payload[8 * (dut.byte_count - count) :]
        expected = Cat(input_bytes[index] for index in range(count))
        proof.add_assertion(upper_bytes == expected, byte_count == count)
        proof.add_invariant(
            proof["byte_select"] == 1 << count % dut.byte_count, byte_count == count
        )
    proof.add_cover(is_transfer(dut.o) & (dut.o.payload == 0x010203))
    return proof


CASE = ProofCase(build_deserializer_proof, deserializer, "byte_select[-1]", "byte_select[-2]")


def test_properties_hold_and_covers_are_reachable(tmp_path):
    CASE.assert_proved(tmp_path)


def test_injected_bug_is_detected(tmp_path):
    CASE.assert_bug_detected(tmp_path)
