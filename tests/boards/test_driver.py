"""The driver against a scripted board. An empty read stands for 0.1 s, so no test waits."""

from collections import Counter, deque
from dataclasses import replace
from itertools import count
from unittest.mock import Mock

import numpy as np
import pytest
import torch

from boards import protocol, transport
from boards.driver import Driver
from boards.protocol import END, Frame, FrameKind, Identity, InputSource
from boards.transport import MAX_RETRIES
from quant.ir.event_rule import EventRule
from quant.ir.front_end import get_front_end_config
from quant.packing.beats import pack_beats
from sim.verification import generate_test_packets, generate_test_samples
from spikegate.support.errors import UserError
from tests.networks import make_sensing_network

NETWORK = make_sensing_network()
CODES = generate_test_samples(NETWORK)[:2]
FRONT_END = get_front_end_config(NETWORK)
PACKETS = generate_test_packets(FRONT_END, 1)
CAPACITY = 8191


def make_detector(sample_hop=1, **rule_parameters):
    network = make_sensing_network(sample_hop=sample_hop)
    return replace(network, about=replace(network.about, event_rule=EventRule(**rule_parameters)))


class MockBoard:
    """A port whose board sends a result `result_delay` polls after each complete sample.

    Each of its frames arrives after `latency` empty reads.
    """

    in_waiting = 0

    def __init__(self, source=InputSource.SAMPLES, result_delay=0, latency=0, network=NETWORK):
        self.network = network
        self.source = source
        self.result_delay = result_delay
        self.latency = latency
        self.ignored_kinds = ()
        self.drops_data = False
        self.frame_counts = Counter()
        self.timeout_count = 0
        self.pending_frames = deque()

    def count_samples(self):
        if self.source is InputSource.SAMPLES:
            return len(self.data) // pack_beats(NETWORK, CODES[:1]).size
        return get_front_end_config(self.network).count_samples(len(self.data) // PACKETS[0].nbytes)

    def read(self, size=1):
        if self.pending_frames and self.pending_frames[0][0] <= self.timeout_count:
            return self.pending_frames.popleft()[1].encode()
        self.timeout_count += 1
        return b""

    def write(self, data):
        for frame in filter(None, map(Frame.decode, data.split(bytes([END])))):
            self.frame_counts[frame.kind] += 1
            if frame.kind not in self.ignored_kinds:
                self.process_frame(frame)

    def send_frame(self, *fields):
        self.pending_frames.append((self.timeout_count + self.latency, Frame(*fields)))

    def process_frame(self, frame):
        if frame.kind == FrameKind.HELLO:
            self.data = b""
            self.next_number = self.result_count = self.poll_count = 0
            identity = Identity.from_network(self.network, CAPACITY, 1, self.source, None)
            self.send_frame(FrameKind.IDENTITY, frame.number, identity.encode())
        elif frame.kind == FrameKind.POLL:
            self.poll_count += 1
        elif frame.number == self.next_number and not self.drops_data:
            self.data += frame.body
            self.next_number += 1
            self.poll_count = 0
        status = protocol.STATUS_LAYOUT.encode(
            {"credit": CAPACITY + len(self.data), "connected": True}
        )
        self.send_frame(FrameKind.STATUS, self.next_number, status)
        while self.count_samples() > self.result_count and self.poll_count >= self.result_delay:
            self.result_count += 1
            has_front_end = self.source is not InputSource.SAMPLES
            layout = protocol.make_result_layout(self.network, has_front_end=has_front_end)
            values = layout.decode(bytes(layout.byte_count)) | {"result_count": self.result_count}
            self.send_frame(FrameKind.RESULT, self.result_count, layout.encode(values))


@pytest.mark.parametrize("delays", [{"result_delay": 250}, {"latency": 15}])
def test_waits_for_a_slow_board(delays):
    board = MockBoard(**delays)
    assert [reply.sequence for reply in Driver(board, NETWORK).classify(CODES)] == [0, 1]
    assert board.data == pack_beats(NETWORK, CODES).tobytes()


def test_does_not_retransmit_while_acknowledgements_are_in_flight():
    board = MockBoard()
    driver = Driver(board, NETWORK)
    board.pending_frames.clear()
    board.latency = 15
    next(driver.classify(CODES))
    assert board.frame_counts[FrameKind.DATA] == board.next_number


def test_silent_board_times_out_and_the_next_call_recovers():
    board = MockBoard()
    driver = Driver(board, NETWORK)
    board.ignored_kinds = tuple(FrameKind)
    with pytest.raises(UserError, match="stopped answering"):
        next(driver.classify(CODES))
    assert board.timeout_count == MAX_RETRIES + 1
    board.ignored_kinds = ()
    assert len(list(driver.classify(CODES))) == 2


def test_board_that_never_sends_a_result_times_out():
    board = MockBoard(result_delay=np.inf)
    with pytest.raises(
        UserError, match="answers polls, but its core has made no progress for 30 s"
    ):
        next(Driver(board, NETWORK).classify(CODES))


def test_board_that_drops_all_data_times_out():
    board = MockBoard()
    board.drops_data = True
    with pytest.raises(UserError, match="dropped the same data"):
        next(Driver(board, NETWORK).classify(CODES))
    assert board.timeout_count == MAX_RETRIES + 1


def test_slow_stream_of_invalid_bytes_times_out(monkeypatch):
    board = MockBoard()
    ticks = count()
    monkeypatch.setattr(board, "read", lambda size: b"$")
    monkeypatch.setattr(transport, "time", Mock(monotonic=lambda: next(ticks) * 0.09))
    with pytest.raises(UserError, match="not in spikegate's protocol"):
        Driver(board, NETWORK)
    assert next(ticks) < 300


def test_malformed_frame_is_a_user_error():
    board = MockBoard()
    driver = Driver(board, NETWORK)
    board.send_frame(FrameKind.RESULT, 1, b"\0")
    with pytest.raises(UserError, match="malformed frame"):
        next(driver.classify(CODES))


@pytest.mark.parametrize(
    "convert",
    [
        torch.tensor,
        np.ndarray.tolist,
        list,
        np.int64,
        lambda codes: torch.tensor(codes / 255, requires_grad=True),
    ],
)
def test_classify_accepts_array_types(convert):
    board = MockBoard()
    assert len(list(Driver(board, NETWORK).classify(convert(CODES)))) == 2
    assert board.data == pack_beats(NETWORK, CODES).tobytes()


@pytest.mark.parametrize(
    "codes", [CODES[:0], [], None, "x.npz", [[1], [1, 2]], CODES + 0.5, CODES.astype(int) - 300, 7]
)
def test_classify_rejects_invalid_input(codes):
    with pytest.raises(UserError):
        Driver(MockBoard(), NETWORK).classify(codes)


@pytest.mark.parametrize(
    "blocks",
    [
        PACKETS,
        PACKETS.tolist(),
        torch.tensor(PACKETS),
        [PACKETS.astype(">i2")],
        [PACKETS[:3].tolist(), PACKETS[:0], torch.tensor(PACKETS[3:]).long()],
    ],
)
def test_stream_accepts_array_types(blocks):
    board = MockBoard(InputSource.UART)
    assert len(list(Driver(board, NETWORK).stream(blocks))) == 1
    assert board.data == PACKETS.astype("<i2").tobytes()


@pytest.mark.parametrize(
    "blocks",
    [
        *([], None, 7, "x.npy", [None], [[[1], [1, 2]]], np.int16(3), np.array(3)),
        *([PACKETS[:3]], [PACKETS[:, :1]], [PACKETS + 0.5], [PACKETS.astype(int) + 70_000]),
    ],
)
def test_stream_rejects_invalid_input(blocks):
    with pytest.raises(UserError):
        list(Driver(MockBoard(InputSource.UART), NETWORK).stream(blocks))


def test_detector_stream_needs_one_round_trip_for_many_samples():
    network = make_detector()
    board = MockBoard(InputSource.UART, latency=1, network=network)
    packets = generate_test_packets(get_front_end_config(network), 300)
    replies = Driver(board, network).stream(packets)
    assert [reply.sequence for reply in replies] == list(range(300))
    assert board.data == packets.tobytes()
    assert board.timeout_count < 15


def test_detector_stream_yields_a_blocks_replies_before_reading_the_next():
    network = make_detector()
    packets = generate_test_packets(get_front_end_config(network), 9)
    blocks = iter(np.split(packets, [get_front_end_config(network).count_packets(3) + 1]))
    replies = Driver(MockBoard(InputSource.UART, network=network), network).stream(blocks)
    assert [next(replies).sequence for _ in range(3)] == [0, 1, 2]
    assert next(blocks, None) is not None


@pytest.mark.parametrize(
    "network", [NETWORK, make_detector(sample_hop=2), make_detector(refractory_length=1)]
)
def test_detector_with_another_hop_or_rule_is_rejected(network):
    with pytest.raises(UserError, match="the board holds network"):
        Driver(MockBoard(InputSource.UART, network=make_detector()), network)
