"""Unbounded proofs that the link's blocks recover from any register contents without a reset.

Each proof must also reach its covers, and fail on an injected bug.
"""

from itertools import accumulate

import pytest
from amaranth import Array, Cat, Module, Mux, ResetSignal
from amaranth.lib import wiring
from amaranth.lib.wiring import In, Out

from boards.frame_layout import Field, FrameLayout
from boards.protocol import HEADER_BYTES, STATUS_LAYOUT, Frame, FrameKind
from rtl.interfaces.link import framing, receiver, transmitter
from rtl.layers.readout import make_result_shape
from sim.tests.formal.prover import Proof, ProofCase

pytestmark = pytest.mark.slow


class ReceivePath(wiring.Component):
    """A `Deframer` and `link_receiver`, connected as in `LinkEndpoint`."""

    def __init__(self, link_receiver):
        self.deframer = framing.Deframer()
        self.receiver = link_receiver
        super().__init__(
            {"i": In(self.deframer.i.signature.flip()), "o": Out(self.receiver.o.signature)}
        )

    def elaborate(self, platform):
        m = Module()
        m.submodules.deframer = self.deframer
        m.submodules.receiver = self.receiver
        wiring.connect(m, wiring.flipped(self.i), self.deframer.i)
        wiring.connect(m, self.deframer.o, self.receiver.i)
        wiring.connect(m, self.receiver.o, wiring.flipped(self.o))
        return m


def prove_two_hellos_reset_the_receive_path(module):
    """The initial state may corrupt the first HELLO. The driver repeats it until it is answered."""
    link_receiver = module.LinkReceiver(16, 7)
    dut = ReceivePath(link_receiver)
    wire_bytes = [*Frame(FrameKind.HELLO, 9).encode()] * 2
    cycle_limit = 4 * len(wire_bytes) + 2
    proof = Proof(dut, cycle_limit + 2, arbitrary_initial_state=True, cover_depth=cycle_limit + 1)
    internal_names = {
        "deframer": ("delay_valid", "escaped", "byte_valid", "frame_end"),
        "receiver": ("header_valid", "commit", "discard"),
        "receiver.buffer": (
            "write_pointer",
            "read_pointer",
            "commit_pointer",
            "read_valid",
            "o__valid",
        ),
    }
    activity = Cat(
        *(proof[f"{path}.{name}"] for path, names in internal_names.items() for name in names),
        *proof.find_signals("receiver.i__valid"),
        dut.deframer.o.valid,
        link_receiver.hello,
        link_receiver.poll,
        link_receiver.status_request,
        link_receiver.o.valid,
    )
    session_started = (
        link_receiver.connected
        & (link_receiver.hello_number == 9)
        & (link_receiver.expected_number == 0)
        & (link_receiver.credit == link_receiver.capacity)
    )
    idle = ~activity.any() & (proof["receiver.deserializer.byte_select"] == 1)
    cycle = proof.assert_idle_within(session_started & idle, cycle_limit)
    proof.add_assumption(dut.i.valid == ((cycle[:2] == 0) & (cycle < 4 * len(wire_bytes))))
    proof.add_assumption(dut.i.payload == Array(wire_bytes)[cycle >> 2])
    return proof


def prove_transmitter_becomes_idle(module):
    """Without new requests, a ranking function decreases in every cycle without a stall."""
    identity = b"\0"
    layout = FrameLayout(
        (Field("winner"), Field("flags"), Field("counts", length=2), Field("checksum", 4, 3))
    )
    dut = module.LinkTransmitter(make_result_shape(2, range(2)), layout, identity)
    proof = Proof(dut, 6, arbitrary_initial_state=True)
    frame_lengths = {
        "identity": HEADER_BYTES + len(identity),
        "status": HEADER_BYTES + STATUS_LAYOUT.byte_count,
        "result": HEADER_BYTES + layout.byte_count,
    }
    requests = Cat(ResetSignal(), dut.hello, dut.poll, dut.status_request, dut.i.valid)
    proof.add_assumption(~requests.any())

    pending_rank = sum(
        proof[f"{kind}_pending"] * 4 * length for kind, length in frame_lengths.items()
    )
    # An index beyond the last frame wraps around, and stops at the end of the first frame.
    index_count = 2 ** len(proof["beat_index"])
    end_indices = [*accumulate(frame_lengths.values()), index_count + frame_lengths["identity"]]
    remaining_count = Array(
        min(end for end in end_indices if end > index) - index for index in range(index_count)
    )[proof["beat_index"]]
    idle_state = proof["fsm_state"] == 0
    fetch_state = proof["fsm_state"] == 1
    frame_rank = Mux(
        dut.o.valid,
        Mux(dut.o.payload.last, 1, 2 * remaining_count + 1),
        Mux(fetch_state, 2 * remaining_count, 1),
    )
    rank = pending_rank + Mux(idle_state, 0, frame_rank)
    previous_rank = proof.add_register(9, rank)
    started = proof.add_register(1, 1)
    stalled = proof.add_register(1, dut.o.valid & ~dut.o.ready)
    proof.add_assertion(
        Mux(stalled | (previous_rank == 0), rank == previous_rank, rank < previous_rank), started
    )
    proof.add_assertion(dut.i.ready & ~dut.o.valid, rank == 0)
    proof.add_cover(started & (previous_rank != 0) & (rank == 0))
    return proof


def prove_framer_becomes_idle(module):
    dut = module.Framer()
    cycle_limit = 24
    proof = Proof(dut, cycle_limit + 2, arbitrary_initial_state=True, cover_depth=cycle_limit + 1)
    proof.add_assumption(dut.o.ready & ~dut.i.valid)
    proof.assert_idle_within(dut.i.ready & ~dut.o.valid, cycle_limit)
    return proof


CASES = {
    "receiver": ProofCase(
        prove_two_hellos_reset_the_receive_path,
        receiver,
        "ResetInserter(self.hello)(deserializer)",
        "deserializer",
    ),
    "transmitter": ProofCase(
        prove_transmitter_becomes_idle,
        transmitter,
        'with m.State("ILLEGAL"): m.next = "IDLE"',
        'with m.State("ILLEGAL"): pass',
    ),
    "framer": ProofCase(
        prove_framer_becomes_idle,
        framing,
        'with m.State("ILLEGAL"): m.next = "LOAD"',
        'with m.State("ILLEGAL"): pass',
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_properties_hold_and_covers_are_reachable(name, tmp_path):
    CASES[name].assert_proved(tmp_path)


@pytest.mark.parametrize("name", CASES)
def test_injected_bug_is_detected(name, tmp_path):
    CASES[name].assert_bug_detected(tmp_path)
