"""The receive path of the link: frame validation, the receive buffer and credit."""

from typing import Any

from amaranth import Cat, Module, ResetInserter, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import exact_log2

from boards.protocol import (
    CREDIT_MODULUS,
    HEADER_BYTES,
    SEQUENCE_MODULUS,
    FrameKind,
    get_body_size,
)
from rtl.interfaces.link.framing import RX_BEAT
from rtl.lib.deserializer import ByteDeserializer
from rtl.lib.fifo import Fifo
from rtl.lib.stream import make_always_ready_stream
from spikegate.support.bits import BYTE_BITS


class LinkReceiver(wiring.Component):
    """Decodes the host's frames, and buffers the bodies of DATA frames as input beats.

    A body is committed only after the first HELLO, and only if its CRC is correct and its number
    equals `expected_number`. Any other frame is dropped.

    Parameters:
        beat_bits: The width of an output beat.
        capacity: The size of the receive buffer in bytes, one less than a power of two.

    Ports:
        i (in, stream of `RX_BEAT`): From the `Deframer`.
        o (out, stream of `beat_bits`): Committed bytes, least significant byte first.
        hello, poll (out, 1): One-cycle strobes for a valid frame of that kind.
        status_request (out, 1): A one-cycle strobe after every frame, and after every
            `get_body_size(capacity)` bytes that leave the buffer.
        connected (out, 1): A HELLO has arrived since reset.
        hello_number (out, 8): The number of the last HELLO.
        expected_number (out, 8): The number of the next DATA frame.
        credit (out, 16): `capacity` plus the bytes that have left the buffer since the HELLO.

    Rate: The link supplies at most one byte per 4 cycles. An output beat takes one cycle per
        byte, plus one.
    Latency: The strobes follow the `end` beat by 1 cycle. A body is output only after its frame.
    Stalls: `i` has no backpressure. Backpressure on `o` withholds credit; a frame that overflows
        the buffer is dropped.
    """

    def __init__(self, beat_bits: int, capacity: int) -> None:
        self.beat_bits = beat_bits
        self.capacity = capacity
        super().__init__(
            {
                "i": In(make_always_ready_stream(RX_BEAT)),
                "o": Out(stream.Signature(beat_bits)),
                "hello": Out(1),
                "poll": Out(1),
                "status_request": Out(1),
                "connected": Out(1),
                "hello_number": Out(range(SEQUENCE_MODULUS)),
                "expected_number": Out(range(SEQUENCE_MODULUS)),
                "credit": Out(range(CREDIT_MODULUS), init=capacity),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        buffer = Fifo(BYTE_BITS, self.capacity, transactions=True)
        m.submodules.buffer = ResetInserter(self.hello)(buffer)
        self._add_frame_decoder(m, buffer)
        self._add_deserializer(m, buffer)
        with m.If(self.hello):
            m.d.sync += [
                self.connected.eq(1),
                self.expected_number.eq(0),
                self.credit.eq(self.capacity),
            ]
        return m

    def _add_frame_decoder(self, m: Module, buffer: Fifo) -> None:
        beat = self.i.payload
        is_kind = {
            kind: Signal(name=f"is_{kind.name.lower()}")
            for kind in (FrameKind.HELLO, FrameKind.DATA, FrameKind.POLL)
        }
        frame_number = Signal(BYTE_BITS)
        store_body = Signal()
        header_valid = Signal(HEADER_BYTES)  # bit 0: the kind has arrived; bit 1: the number
        strobes = [
            self.hello,
            self.poll,
            self.status_request,
            buffer.commit,
            buffer.discard,
            buffer.i.valid,
        ]
        m.d.sync += [strobe.eq(0) for strobe in strobes]
        m.d.sync += buffer.i.payload.eq(beat.byte)
        with m.If(buffer.i.valid & ~buffer.i.ready):
            m.d.sync += store_body.eq(0)
        with m.If(self.i.valid & beat.end):
            frame_valid = beat.crc_ok & header_valid[1]
            accept = frame_valid & store_body & (buffer.i.ready | ~buffer.i.valid)
            m.d.sync += [
                header_valid.eq(0),
                self.status_request.eq(1),
                self.hello.eq(frame_valid & is_kind[FrameKind.HELLO]),
                self.poll.eq(frame_valid & is_kind[FrameKind.POLL]),
                buffer.commit.eq(accept),
                buffer.discard.eq(~accept),
            ]
        with m.Elif(self.i.valid):
            m.d.sync += header_valid.eq(Cat(1, header_valid))
            with m.If(~header_valid[0]):
                m.d.sync += [flag.eq(beat.byte == kind) for kind, flag in is_kind.items()]
            with m.Elif(~header_valid[1]):
                m.d.sync += frame_number.eq(beat.byte)
                m.d.sync += store_body.eq(
                    self.connected & is_kind[FrameKind.DATA] & (beat.byte == self.expected_number)
                )
            with m.Else():
                m.d.sync += buffer.i.valid.eq(store_body)
        with m.If(buffer.commit):
            m.d.sync += self.expected_number.eq(self.expected_number + 1)
        with m.If(self.hello):
            m.d.sync += self.hello_number.eq(frame_number)

    def _add_deserializer(self, m: Module, buffer: Fifo) -> None:
        deserializer = ByteDeserializer(self.beat_bits)
        m.submodules.deserializer = ResetInserter(self.hello)(deserializer)
        wiring.connect(m, buffer.o, deserializer.i)
        wiring.connect(m, deserializer.o, wiring.flipped(self.o))
        with m.If(buffer.o.valid & buffer.o.ready):
            m.d.sync += self.credit.eq(self.credit + 1)
            with m.If(self.credit[: exact_log2(get_body_size(self.capacity))].all()):
                m.d.sync += self.status_request.eq(1)
