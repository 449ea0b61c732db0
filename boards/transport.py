"""The host's side of the link protocol: handshake, flow control, retransmission and timeouts."""

import secrets
import time
from collections import deque
from collections.abc import Callable
from enum import Enum, auto

from boards import protocol
from boards.port import READ_TIMEOUT_SECONDS, Port
from boards.protocol import (
    CREDIT_MODULUS,
    END,
    SEQUENCE_MODULUS,
    Frame,
    FrameKind,
    Identity,
    Reply,
    unwrap_counter,
)
from boards.reply_decoder import ReplyDecoder
from quant.ir.network import Network
from spikegate.support.errors import UserError

MAX_RETRIES = 20  # consecutive unanswered polls, or retransmissions without progress
# A device that keeps sending never causes a read timeout, so exceeding either limit counts as one.
_MAX_BYTES_WITHOUT_PROGRESS = 4096
_MAX_SECONDS_WITHOUT_FRAME = 0.5


class _Event(Enum):
    PROGRESS = auto()  # a frame was acknowledged, credit was granted, or a result arrived
    STATUS = auto()  # a status frame that reports no change
    DATA = auto()  # other bytes
    TIMEOUT = auto()


class Transport:
    """Delivers bytes to a board in order and within its credit, and collects its replies.

    After a read timeout it polls. It retransmits only when the answer shows that frames are
    missing, so a slow board is not flooded. Timeouts are counted in polls.
    After an error `synchronized` is false, and `perform_handshake` must be called.
    """

    def __init__(self, port: Port, network: Network) -> None:
        self._port = port
        self._network = network
        self._hello_number = secrets.randbelow(SEQUENCE_MODULUS)
        self._partial_frame = b""
        self._received_byte_count = 0  # since the last progress or timeout
        self._seconds_without_frame = 0.0  # spent in reads, since the last valid frame or timeout
        self._reset_state()

    def _reset_state(self) -> None:
        self.synchronized = False
        self.replies: deque[Reply] = deque()
        self._identity: Identity | None = None
        self._reply_decoder = ReplyDecoder(self._network)
        # Totals since the handshake. Frames carry their low bits.
        self._acknowledged_frame_count = 0
        self._delivered_byte_count = 0
        self._credit = 0

    @property
    def result_count(self) -> int:
        """The board's results since the handshake, including those whose frames were lost."""
        return self._reply_decoder.result_count

    def perform_handshake(self) -> Identity:
        """Reset the board's core and counters, and return its identity."""
        self._reset_state()
        # Retries repeat the number, so that an answer is accepted however late it arrives.
        self._hello_number = (self._hello_number + 1) % SEQUENCE_MODULUS
        received_data = False
        for _ in range(MAX_RETRIES + 1):
            self._write_control_frame(FrameKind.HELLO, self._hello_number)
            while self._receive() is not _Event.TIMEOUT:
                received_data = True
                if self._identity:
                    break
            if self._identity:
                self.synchronized = True
                return self._identity
        if received_data:
            raise UserError("the port answers, but not in spikegate's protocol; program the board")
        raise UserError("the board is silent; check its power, and program it")

    def send(self, data: bytes, busy_timeout: float, *, result_count: int = 0) -> None:
        """Send `data`, and return once it is acknowledged and there are `result_count` results.

        A board that answers polls may make no progress for `busy_timeout` seconds.
        """
        assert self._identity is not None
        body_size = protocol.get_body_size(self._identity.capacity)
        bodies = [data[start : start + body_size] for start in range(0, len(data), body_size)]
        first_number = self._acknowledged_frame_count
        end_number = first_number + len(bodies)
        next_number = first_number

        def transmit_frames(*, retransmit: bool) -> bool:
            """Write the frames that the credit allows, and return whether there were any."""
            nonlocal next_number
            if retransmit or next_number < self._acknowledged_frame_count:
                next_number = self._acknowledged_frame_count
            credit = self._credit - self._delivered_byte_count
            limit = end_number if credit >= len(data) else first_number + credit // body_size
            numbers = range(next_number, limit)
            if numbers:
                frames = (Frame(FrameKind.DATA, n, bodies[n - first_number]) for n in numbers)
                self._port.write(b"".join(frame.encode() for frame in frames))
                next_number = limit
            return bool(numbers)

        def is_complete() -> bool:
            is_acknowledged = self._acknowledged_frame_count >= end_number
            return is_acknowledged and self.result_count >= result_count

        self._wait_until(is_complete, transmit_frames, busy_timeout)
        self._delivered_byte_count += len(data)

    def wait_for_reply(self) -> None:
        """Return once `replies` is not empty. This waits as long as the board answers polls."""
        self._wait_until(lambda: bool(self.replies), lambda retransmit: False, float("inf"))

    def _wait_until(
        self,
        is_complete: Callable[[], bool],
        transmit_frames: Callable[..., bool],
        busy_timeout: float,
    ) -> None:
        self.synchronized = False
        unanswered_poll_count = 0
        stalled_poll_count = 0
        retransmission_count = 0
        while not is_complete():
            transmit_frames(retransmit=False)
            event = self._receive()
            if event is _Event.PROGRESS:
                unanswered_poll_count = stalled_poll_count = retransmission_count = 0
            elif event is _Event.STATUS and unanswered_poll_count:
                unanswered_poll_count = 0
                if not is_complete() and transmit_frames(retransmit=True):
                    retransmission_count += 1
                if retransmission_count > MAX_RETRIES:
                    raise UserError(
                        f"the board answers polls, but dropped the same data {MAX_RETRIES} times; "
                        "check its cable"
                    )
            elif event is _Event.TIMEOUT and not is_complete():
                if unanswered_poll_count >= MAX_RETRIES:
                    raise UserError(
                        "the board has stopped answering; check its cable and its power"
                    )
                if stalled_poll_count * READ_TIMEOUT_SECONDS >= busy_timeout:
                    raise UserError(
                        f"the board answers polls, but its core has made no progress for "
                        f"{busy_timeout:.0f} s, the limit for this network; program it again"
                    )
                unanswered_poll_count += 1
                stalled_poll_count += 1
                self._write_control_frame(FrameKind.POLL, 0)
        self.synchronized = True

    def _write_control_frame(self, kind: FrameKind, number: int) -> None:
        """The leading END terminates any partial frame in the board's receiver."""
        self._port.write(bytes([END]) + Frame(kind, number).encode())

    def _receive(self) -> _Event:
        """Read once from the port, and process the frames that are complete."""
        previous_totals = (self._acknowledged_frame_count, self._credit, self.result_count)
        start_time = time.monotonic()
        data = self._port.read(max(1, self._port.in_waiting))
        self._seconds_without_frame += time.monotonic() - start_time
        buffer = self._partial_frame[-_MAX_BYTES_WITHOUT_PROGRESS:] + data
        *encoded_frames, self._partial_frame = buffer.split(bytes([END]))
        frames = list(filter(None, map(Frame.decode, encoded_frames)))
        for frame in frames:
            self._seconds_without_frame = 0
            try:
                self._process_frame(frame)
            except (IndexError, ValueError) as error:
                raise UserError(
                    f"the board sent a malformed frame of kind {frame.kind:#04x}; program it again"
                ) from error
        self._received_byte_count += len(data)
        if previous_totals != (self._acknowledged_frame_count, self._credit, self.result_count):
            self._received_byte_count = 0
            return _Event.PROGRESS
        if (
            not data
            or self._received_byte_count > _MAX_BYTES_WITHOUT_PROGRESS
            or self._seconds_without_frame > _MAX_SECONDS_WITHOUT_FRAME
        ):
            self._received_byte_count = 0
            self._seconds_without_frame = 0
            return _Event.TIMEOUT
        return (
            _Event.STATUS
            if any(frame.kind == FrameKind.STATUS for frame in frames)
            else _Event.DATA
        )

    def _process_frame(self, frame: Frame) -> None:
        if (frame.kind, frame.number) == (FrameKind.IDENTITY, self._hello_number):
            # A repeated HELLO restarts the result numbers. It precedes every DATA frame.
            self._identity = Identity.decode(frame.body)
            self._credit = self._identity.capacity
            self._reply_decoder = ReplyDecoder(self._network)
            self.replies.clear()
        elif self._identity is None:
            return  # the frame belongs to an earlier session
        elif frame.kind == FrameKind.STATUS:
            status = protocol.STATUS_LAYOUT.decode(frame.body)
            if not status["connected"]:
                raise UserError("the board was reset while it was in use")
            self._acknowledged_frame_count = unwrap_counter(
                frame.number, self._acknowledged_frame_count, SEQUENCE_MODULUS
            )
            self._credit = unwrap_counter(status["credit"], self._credit, CREDIT_MODULUS)
        elif frame.kind == FrameKind.RESULT and (reply := self._reply_decoder.decode(frame)):
            self.replies.append(reply)
