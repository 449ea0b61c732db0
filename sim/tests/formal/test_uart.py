"""Proves that the UART returns to idle from any register state, without a reset."""

import pytest
from amaranth import Cat

from rtl.lib import uart
from sim.tests.formal.prover import Proof, ProofCase

pytestmark = pytest.mark.slow

CYCLES_PER_BIT = 4
RECOVERY_CYCLES = 72


def make_recovery_proof(dut):
    return Proof(
        dut, RECOVERY_CYCLES + 2, arbitrary_initial_state=True, cover_depth=RECOVERY_CYCLES + 1
    )


def build_receiver_proof(module):
    dut = module.UartReceiver(CYCLES_PER_BIT)
    proof = make_recovery_proof(dut)
    proof.add_assumption(dut.pin)
    line_registers = ["previous_line", "synchronizer.stage0", "synchronizer.stage1"]
    line_idle = Cat(proof[path] for path in line_registers).all()
    proof.assert_idle_within(line_idle & ~proof["busy"] & ~dut.o.valid, RECOVERY_CYCLES)
    return proof


def build_transmitter_proof(module):
    dut = module.UartTransmitter(CYCLES_PER_BIT)
    proof = make_recovery_proof(dut)
    proof.add_assumption(~dut.i.valid)
    proof.assert_idle_within(dut.i.ready & dut.pin & ~proof["timer_last"], RECOVERY_CYCLES)
    return proof


CASES = {
    "receiver": ProofCase(build_receiver_proof, uart, "previous_line & ~line", "previous_line"),
    "transmitter": ProofCase(
        build_transmitter_proof, uart, "m.d.sync += busy.eq(~is_stop_bit)", "pass"
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_properties_hold_and_covers_are_reachable(name, tmp_path):
    CASES[name].assert_proved(tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_injected_bug_is_detected(name, tmp_path):
    CASES[name].assert_bug_detected(tmp_path)
