"""The transmit path of the link: IDENTITY, STATUS and RESULT frames."""

from collections.abc import Mapping
from typing import Any

from amaranth import Array, Cat, Const, Module, Signal, Value
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from boards.frame_layout import FrameLayout
from boards.protocol import (
    CREDIT_MODULUS,
    RESULT_FLAGS,
    SEQUENCE_MODULUS,
    STATUS_LAYOUT,
    FrameKind,
)
from rtl.interfaces.link.framing import TX_BEAT
from spikegate.support.bits import BYTE_BITS

# The inputs that the `LinkReceiver` ports of the same names drive.
SESSION_PORTS = {
    "hello": In(1),
    "poll": In(1),
    "status_request": In(1),
    "connected": In(1),
    "hello_number": In(range(SEQUENCE_MODULUS)),
    "expected_number": In(range(SEQUENCE_MODULUS)),
    "credit": In(range(CREDIT_MODULUS)),
}
_CORE_FIELDS = ("winner", "flags", "counts")  # the fields of a RESULT that come from `i`
_COUNT_FIELD = "result_count"  # optional; the frame's number is its low byte


def pack_flags(result: data.View) -> Value:
    """Return the `RESULT_FLAGS` of `result` as a frame's field. A flag that it lacks is 0."""
    members = result.shape().members
    return Cat(result[name] if name in members else Const(0, 1) for name in RESULT_FLAGS)


class LinkTransmitter(wiring.Component):
    """Serializes a frame for each request of the `LinkReceiver`, and for each result.

    The priority is IDENTITY, then STATUS, then RESULT.

    Parameters:
        result_shape: The payload of the core's output.
        result_layout: The field table of a RESULT body.
        identity: The encoded IDENTITY body.

    Ports:
        i (in, stream of `result_shape`): Results from the core.
        o (out, stream of `TX_BEAT`): To the `Framer`.
        last_result (out, `result_shape`), has_result (out, 1): The last result, valid until the
            next result or HELLO.
        `SESSION_PORTS` (in): See `LinkReceiver`.
        One input for each field of `result_layout` that `i` does not supply, except
            `result_count`, with the name and width of the field. It must be constant from one
            result to the next.

    Rate: One byte per 2 cycles, and 1 idle cycle between frames.
    Latency: 3 cycles from a request or a result to the first byte, when idle.
    Stalls: `i` stalls while a frame is pending or in transmission. Repeated requests of one kind
        merge meanwhile, so backpressure on `o` loses nothing.
    """

    def __init__(
        self, result_shape: data.StructLayout, result_layout: FrameLayout, identity: bytes
    ) -> None:
        assert set(result_shape.members) <= {*_CORE_FIELDS, *RESULT_FLAGS}, result_shape
        self.result_layout = result_layout
        self.identity = identity
        self._field_ports = {}
        self._result_number_bits = BYTE_BITS
        for field in result_layout.fields:
            width = BYTE_BITS * field.byte_count
            if field.name == _COUNT_FIELD:
                self._result_number_bits = width
            elif field.name not in _CORE_FIELDS:
                shape = width if field.length is None else data.ArrayLayout(width, field.length)
                self._field_ports[field.name] = In(shape)
        super().__init__(
            {
                "i": In(stream.Signature(result_shape)),
                "o": Out(stream.Signature(TX_BEAT)),
                "last_result": Out(result_shape),
                "has_result": Out(1),
                **SESSION_PORTS,
                **self._field_ports,
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        result_number = Signal(self._result_number_bits)
        latched_credit = Signal.like(self.credit)  # so that its two bytes are consistent
        status = {"credit": latched_credit, "connected": self.connected}
        # Each frame's number and body, in order of priority.
        frames = {
            FrameKind.IDENTITY: [self.hello_number, *self.identity],
            FrameKind.STATUS: [self.expected_number, *_serialize_body(STATUS_LAYOUT, status)],
            FrameKind.RESULT: [
                result_number,
                *_serialize_body(self.result_layout, self._get_result_fields(result_number)),
            ],
        }
        pending = {kind: Signal(name=f"{kind.name.lower()}_pending") for kind in frames}
        beats: list[Value] = []
        start_indices = {}
        for kind, content in frames.items():
            start_indices[kind] = len(beats)
            beats += [
                Cat(_resize_to_byte(value), index == len(content))
                for index, value in enumerate([int(kind), *content])
            ]
        beat_index = Signal(range(len(beats)))

        with m.FSM():
            with m.State("IDLE"):
                m.d.sync += latched_credit.eq(self.credit)
                for kind in reversed(frames):
                    with m.If(pending[kind]):
                        m.d.sync += beat_index.eq(start_indices[kind])
                        m.next = "FETCH"
                for priority, kind in enumerate(frames):
                    with m.If(~Cat(list(pending.values())[:priority]).any()):
                        m.d.sync += pending[kind].eq(0)
                m.d.comb += self.i.ready.eq(~Cat(pending.values()).any())
            with m.State("FETCH"):
                m.d.sync += self.o.payload.eq(Array(beats)[beat_index])
                m.d.sync += beat_index.eq(beat_index + 1)
                m.next = "SEND"
            with m.State("SEND"):
                m.d.comb += self.o.valid.eq(1)
                with m.If(self.o.ready & self.o.payload.last):
                    m.next = "IDLE"
                with m.Elif(self.o.ready):
                    m.next = "FETCH"
            # Recovers from the unused encoding of the 2-bit state register.
            with m.State("ILLEGAL"):
                m.next = "IDLE"

        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [self.last_result.eq(self.i.payload), self.has_result.eq(1)]
            m.d.sync += [result_number.eq(result_number + 1), pending[FrameKind.RESULT].eq(1)]
        with m.If(self.status_request):
            m.d.sync += pending[FrameKind.STATUS].eq(1)
        with m.If(self.poll & self.has_result):
            m.d.sync += pending[FrameKind.RESULT].eq(1)
        with m.If(self.hello):
            m.d.sync += [pending[FrameKind.IDENTITY].eq(1), pending[FrameKind.RESULT].eq(0)]
            m.d.sync += [result_number.eq(0), self.has_result.eq(0)]
        return m

    def _get_result_fields(self, result_number: Value) -> dict[str, Any]:
        """Return the value of each field of `result_layout`."""
        result = self.last_result
        return {
            _COUNT_FIELD: result_number,
            "winner": result.winner,
            "flags": pack_flags(result),
            "counts": result.counts,
            **{name: getattr(self, name) for name in self._field_ports},
        }


def _serialize_body(layout: FrameLayout, values: Mapping[str, Any]) -> list[Value]:
    """Return one value per byte of `layout.encode(values)`, with that byte in its low bits."""
    return [
        value.shift_right(BYTE_BITS * index)
        for field, value in layout.flatten_values(values)
        for index in range(field.byte_count)
    ]


def _resize_to_byte(value: Value | int) -> Value:
    """Truncate `value` to 8 bits, or extend it according to its signedness."""
    return (Const(0, BYTE_BITS) | value)[:BYTE_BITS]
