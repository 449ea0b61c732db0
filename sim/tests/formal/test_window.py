"""Proves that each input position is the center of exactly one window."""

import pytest

from rtl.lib import window
from sim.tests.formal.prover import Proof, ProofCase, subtract_wrapping

pytestmark = pytest.mark.slow


def build_window_proof(module):
    dut = module.SlidingWindow(2, 5, 3, buffered=False)
    proof = Proof(dut, 7)
    input_count = proof.add_counter(3, dut.i.valid)
    output_count = proof.add_counter(3, dut.o.valid)
    positions = proof.add_history(8, input_count, dut.i.payload, dut.i.valid)
    is_centered = dut.o.payload[dut.radius] == positions[output_count]
    proof.add_assertion((input_count != output_count) & is_centered, dut.o.valid)
    is_flushed = proof.has_held(proof["between_rows"] & ~dut.i.valid, dut.latency)
    proof.add_assertion(input_count == output_count, is_flushed)

    in_flight_count = dut.o.valid
    newer_taps = proof.find_signals("tap")[dut.radius + 1 :]
    for tap_valid, tap in zip(proof["tap_valid"][1:], newer_taps, strict=True):
        proof.add_invariant(tap == positions[(output_count + in_flight_count)[:3]], tap_valid)
        in_flight_count = in_flight_count + tap_valid
    proof.add_invariant(subtract_wrapping(input_count, output_count) == in_flight_count)
    proof.add_cover(dut.o.valid & (output_count == 2 * dut.row_length) & (dut.o.payload[0] == 0))
    return proof


CASE = ProofCase(build_window_proof, window, "add_delay(m, shift_enable, 1)", "1")


def test_properties_hold_and_covers_are_reachable(tmp_path):
    CASE.assert_proved(tmp_path)


def test_injected_bug_is_detected(tmp_path):
    CASE.assert_bug_detected(tmp_path)
