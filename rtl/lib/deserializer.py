"""Assembles bytes into wider beats."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from spikegate.support.bits import BYTE_BITS


class ByteDeserializer(wiring.Component):
    """Assembles `size` bytes, least significant first, into one beat.

    Parameters:
        width: Width of an output beat in bits. Surplus bits of the last byte are dropped.

    Ports:
        i: In, stream of 8 bits.
        o: Out, stream of `width` bits.

    Rate: One beat per `size` + 1 cycles.
    Latency: 1 cycle from the last byte.
    Stalls: `i.ready` is low while `o.valid` is high.
    """

    def __init__(self, width: int) -> None:
        self.byte_count = -(-width // BYTE_BITS)
        super().__init__({"i": In(stream.Signature(BYTE_BITS)), "o": Out(stream.Signature(width))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        shift_register = Signal(self.byte_count * BYTE_BITS, reset_less=True)
        byte_select = Signal(self.byte_count, init=1)  # one-hot index of the next byte
        m.d.comb += [self.i.ready.eq(~self.o.valid), self.o.payload.eq(shift_register)]
        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [
                shift_register.eq(Cat(shift_register[BYTE_BITS:], self.i.payload)),
                self.o.valid.eq(byte_select[-1]),
                byte_select.eq(byte_select.rotate_left(1)),
            ]
        return m
