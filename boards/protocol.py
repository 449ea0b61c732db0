"""The frames between host and board. docs/protocol.md specifies their sequence.

A frame is a kind, a number, a body and a CRC-16, escaped and terminated as in SLIP (RFC 1055).
Each body has one field table here, shared by the host's decoder and the gateware's transmitter.
"""

import binascii
from dataclasses import dataclass
from enum import IntEnum
from typing import Self

from boards.frame_layout import Field, FrameLayout
from quant.events import Detection
from quant.golden import Result
from quant.ir.front_end import compute_front_end_fingerprint
from quant.ir.layers import Dense, Readout
from quant.ir.network import FINGERPRINT_BYTES, Network
from quant.packing.weight_image import Folding
from spikegate.support.errors import UserError

VERSION = 1
BAUD = 3_000_000

END = 0xC0
ESCAPE = 0xDB
ESCAPED = {END: 0xDC, ESCAPE: 0xDD}
HEADER_BYTES = 2  # kind and number
CRC_BYTES = 2
CREDIT_BYTES = 2
CYCLE_COUNT_BYTES = 4
CHECKSUM_BYTES = 4
COUNTER_BYTES = 4
DETECTOR_COUNTER_BYTES = 2
MAX_BODY_BYTES = 256
SEQUENCE_MODULUS = 256  # of frame numbers
CREDIT_MODULUS = 256**CREDIT_BYTES
DETECTOR_COUNTER_MODULUS = 256**DETECTOR_COUNTER_BYTES


class FrameKind(IntEnum):
    HELLO = 0x01  # resets the core, the receive buffer and all counters
    DATA = 0x02  # input bytes
    POLL = 0x03  # requests the status and the last result again
    IDENTITY = 0x81
    STATUS = 0x82
    RESULT = 0x83


class InputSource(IntEnum):
    """The input that a board accepts."""

    SAMPLES = 0  # prepared samples, in DATA frames
    UART = 1  # raw packets, in DATA frames
    SPI = 2  # raw packets, on the SPI pins


STATUS_LAYOUT = FrameLayout(
    (
        Field("credit", CREDIT_BYTES),
        Field("connected"),  # whether a HELLO has arrived since the last reset
    )
)
RESULT_FLAGS = ("undecided", "idle", "gap")  # the bits of a result's `flags` field, from bit 0


def make_identity_layout(folding_byte_count: int) -> FrameLayout:
    """Return the IDENTITY body. `folding_byte_count` is 0 unless the core is folded."""
    return FrameLayout(
        (
            Field("version"),
            Field("fingerprint", length=FINGERPRINT_BYTES),
            Field("capacity", CREDIT_BYTES),
            Field("row_count"),
            Field("source"),
            Field("folding", length=folding_byte_count),
        )
    )


def make_result_layout(network: Network, *, has_front_end: bool) -> FrameLayout:
    """Return the RESULT body for `network`, on a board with or without the front end."""
    signed = network.readout is Readout.MEMBRANE
    fields = [
        Field("winner"),
        Field("flags"),
        Field("cycle_count", CYCLE_COUNT_BYTES),
        Field("checksum", CHECKSUM_BYTES),
        Field("counts", network.count_bytes, network.classes, signed),
    ]
    if has_front_end:
        dense_layer_count = sum(isinstance(layer, Dense) for layer in network.layers)
        fields += [
            Field("total_cycle_count", COUNTER_BYTES),
            Field("dropped_word_count", COUNTER_BYTES),
            Field("event_counts", COUNTER_BYTES, dense_layer_count),
        ]
    if has_front_end and network.about.event_rule:
        # Every frame repeats the last event, so that it survives the loss of its own frame.
        fields += [
            Field("result_count", DETECTOR_COUNTER_BYTES),
            Field("detection_count", DETECTOR_COUNTER_BYTES),
            Field("detection_age", DETECTOR_COUNTER_BYTES),
            Field("detection_winner"),
            Field("detection_flags"),
            Field("detection_counts", network.count_bytes, network.classes, signed),
        ]
    return FrameLayout(tuple(fields))


def unwrap_counter(wrapped_value: int, total: int, modulus: int) -> int:
    """Return `total` advanced to `wrapped_value` modulo `modulus`, or `total` if that is stale."""
    increment = (wrapped_value - total) % modulus
    return total + increment if increment < modulus // 2 else total


def get_body_size(capacity: int) -> int:
    """Return the bytes per DATA frame for a receive buffer of `capacity` bytes.

    The board also sends a STATUS frame each time that many bytes have left its buffer.
    """
    return min(MAX_BODY_BYTES, (capacity + 1) // 4)


@dataclass(frozen=True)
class Frame:
    kind: int
    number: int
    body: bytes = b""

    def encode(self) -> bytes:
        """Return the bytes on the wire, including the terminating END."""
        encoded = bytes([self.kind, self.number % SEQUENCE_MODULUS]) + self.body
        encoded += _compute_crc(encoded)
        for byte in (ESCAPE, END):
            encoded = encoded.replace(bytes([byte]), bytes([ESCAPE, ESCAPED[byte]]))
        return encoded + bytes([END])

    @classmethod
    def decode(cls, encoded: bytes) -> Self | None:
        """Return the frame in `encoded`, the bytes between two ENDs, or None if it is corrupt."""
        for byte in (END, ESCAPE):
            encoded = encoded.replace(bytes([ESCAPE, ESCAPED[byte]]), bytes([byte]))
        content = encoded[:-CRC_BYTES]
        if len(content) < HEADER_BYTES or _compute_crc(content) != encoded[-CRC_BYTES:]:
            return None
        return cls(content[0], content[1], content[HEADER_BYTES:])


@dataclass(frozen=True)
class Identity:
    """The body of an IDENTITY frame."""

    fingerprint: str
    capacity: int  # of the receive buffer in bytes, which is the initial credit
    row_count: int  # per input beat
    source: InputSource
    folding: Folding | None

    @classmethod
    def from_network(
        cls,
        network: Network,
        capacity: int,
        row_count: int,
        source: InputSource,
        folding: Folding | None,
    ) -> Self:
        """Return the identity whose fingerprint covers what the bitstream fixes of `network`."""
        fingerprint = network.shape_fingerprint if folding else network.fingerprint
        if source is not InputSource.SAMPLES:
            fingerprint = compute_front_end_fingerprint(network)
        return cls(fingerprint, capacity, row_count, source, folding)

    def encode(self) -> bytes:
        folding_bytes = self.folding.encode() if self.folding else b""
        return make_identity_layout(len(folding_bytes)).encode(
            {
                "version": VERSION,
                "fingerprint": bytes.fromhex(self.fingerprint),
                "capacity": self.capacity,
                "row_count": self.row_count,
                "source": self.source,
                "folding": folding_bytes,
            }
        )

    @classmethod
    def decode(cls, body: bytes) -> Self:
        # The version is checked first, because it determines the remaining fields.
        if body[0] != VERSION:
            raise UserError(
                f"the board uses protocol version {body[0]}, not {VERSION}; build it again"
            )
        folding_byte_count = max(0, len(body) - make_identity_layout(0).byte_count)
        values = make_identity_layout(folding_byte_count).decode(body)
        return cls(
            bytes(values["fingerprint"]).hex(),
            values["capacity"],
            values["row_count"],
            InputSource(values["source"]),
            Folding.decode(bytes(values["folding"])) if folding_byte_count else None,
        )


@dataclass(frozen=True)
class Counters:
    """Totals since the HELLO, modulo 2**32."""

    cycle_count: int
    dropped_word_count: int  # sensor words that were lost to overflow
    event_counts: tuple[int, ...]  # input events of each dense layer


@dataclass(frozen=True)
class Reply:
    """A decoded RESULT frame."""

    sequence: int  # from 0 at the HELLO
    result: Result
    idle: bool  # the front end detected no activity
    gap: bool  # part of the sample's input was lost, so `result` is invalid
    cycle_count: int | None  # the core's latency, from a board with a sample buffer
    checksum: int  # CRC-32 of a folded core's weights, otherwise 0
    counters: Counters | None  # from a board with the front end
    # A detector's event that no earlier reply held. Its triggering sample has the index
    # `sequence - detection_age - EventRule.lookahead`.
    detection: Detection | None = None
    detection_age: int = 0  # in samples; 0 unless the event's own frame was lost
    missed_detection_count: int = 0  # further events since the last reply, whose frames were lost


def _compute_crc(content: bytes) -> bytes:
    """Return the CRC-16/GENIBUS. Without its final inversion, an appended zero would be valid."""
    return (binascii.crc_hqx(content, 0xFFFF) ^ 0xFFFF).to_bytes(CRC_BYTES, "big")
