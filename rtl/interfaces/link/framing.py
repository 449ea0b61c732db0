"""The gateware counterpart of `boards.protocol.Frame`: SLIP escaping and the CRC."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import crc, data, stream, wiring
from amaranth.lib.wiring import In, Out

from boards.protocol import CRC_BYTES, END, ESCAPE, ESCAPED
from rtl.lib.stream import make_always_ready_stream
from spikegate.support.bits import BYTE_BITS

_CRC = crc.catalog.CRC16_GENIBUS(data_width=BYTE_BITS)

RX_BEAT = data.StructLayout({"byte": BYTE_BITS, "end": 1, "crc_ok": 1})
TX_BEAT = data.StructLayout({"byte": BYTE_BITS, "last": 1})


class Deframer(wiring.Component):
    """Removes SLIP escaping and checks the CRC. An END byte always returns it to idle.

    Ports:
        i (in, stream of 8): Bytes from the UART.
        o (out, stream of `RX_BEAT`): A frame's bytes without the CRC, then one beat with `end`
            set, on which `crc_ok` is valid. An empty frame produces no beat.

    Rate: One byte per cycle.
    Latency: 2 cycles from an END to the `end` beat. A frame byte is output 2 cycles after the
        second byte that follows it.
    Stalls: Neither stream has backpressure.
    """

    def __init__(self) -> None:
        super().__init__(
            {
                "i": In(make_always_ready_stream(BYTE_BITS)),
                "o": Out(make_always_ready_stream(RX_BEAT)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        escaped = Signal()
        byte = Signal(BYTE_BITS)
        byte_valid = Signal()
        frame_end = Signal()
        rx_data = self.i.payload
        m.d.sync += [
            byte.eq(Mux(escaped, Mux(rx_data == ESCAPED[END], END, ESCAPE), rx_data)),
            byte_valid.eq(self.i.valid & (rx_data != END) & (rx_data != ESCAPE)),
            frame_end.eq(self.i.valid & (rx_data == END)),
        ]
        with m.If(self.i.valid):
            m.d.sync += escaped.eq(rx_data == ESCAPE)

        m.submodules.checksum = checksum = _CRC.create()
        m.d.comb += [
            checksum.start.eq(frame_end),
            checksum.valid.eq(byte_valid),
            checksum.data.eq(byte),
        ]

        # Bytes are delayed by the length of the CRC, so that the CRC itself is never output.
        delay_data = Signal(BYTE_BITS * CRC_BYTES)
        delay_valid = Signal(CRC_BYTES)
        with m.If(byte_valid):
            m.d.sync += [delay_data.eq(Cat(byte, delay_data)), delay_valid.eq(Cat(1, delay_valid))]
        with m.If(frame_end):
            m.d.sync += delay_valid.eq(0)
        m.d.sync += [
            self.o.valid.eq(byte_valid & delay_valid[-1] | frame_end & delay_valid[0]),
            self.o.payload.byte.eq(delay_data[-BYTE_BITS:]),
            self.o.payload.end.eq(frame_end),
            self.o.payload.crc_ok.eq(checksum.match_detected),
        ]
        return m


class Framer(wiring.Component):
    """Appends the CRC to each frame, applies SLIP escaping, and terminates the frame with END.

    Ports:
        i (in, stream of `TX_BEAT`): A frame's bytes, with `last` set on the final one.
        o (out, stream of 8): Bytes for the UART.

    Rate: One input byte per 3 cycles, or per 5 if it is escaped.
    Latency: 3 cycles.
    Stalls: Backpressure on `o` propagates to `i`. `i` also stalls during the CRC and END.
    """

    def __init__(self) -> None:
        super().__init__(
            {"i": In(stream.Signature(TX_BEAT)), "o": Out(stream.Signature(BYTE_BITS))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.checksum = checksum = _CRC.create()
        byte = Signal(BYTE_BITS)
        trailer = Signal(CRC_BYTES + 1)  # one-hot index of the next byte after the body
        m.d.comb += checksum.data.eq(byte)

        with m.If(self.o.ready):
            m.d.sync += self.o.valid.eq(0)
        with m.FSM():
            with m.State("LOAD"):
                m.d.comb += self.i.ready.eq(trailer == 0)
                with m.If(self.i.valid & self.i.ready):
                    m.d.sync += [byte.eq(self.i.payload.byte), trailer.eq(self.i.payload.last)]
                    m.next = "UPDATE_CRC"
                with m.If(trailer[:CRC_BYTES].any()):
                    m.d.sync += byte.eq(
                        Mux(trailer[0], checksum.crc[BYTE_BITS:], checksum.crc[:BYTE_BITS])
                    )
                    m.d.sync += trailer.eq(trailer << 1)
                    m.next = "SEND"
                with m.If(trailer[-1] & ~self.o.valid):
                    m.d.comb += checksum.start.eq(1)
                    m.d.sync += [self.o.valid.eq(1), self.o.payload.eq(END), trailer.eq(0)]
            with m.State("UPDATE_CRC"):
                m.d.comb += checksum.valid.eq(1)
                m.next = "SEND"
            with m.State("SEND"), m.If(~self.o.valid):
                m.d.sync += self.o.valid.eq(1)
                with m.If(byte.matches(*ESCAPED)):
                    m.d.sync += self.o.payload.eq(ESCAPE)
                    m.d.sync += byte.eq(Mux(byte == END, ESCAPED[END], ESCAPED[ESCAPE]))
                with m.Else():
                    m.d.sync += self.o.payload.eq(byte)
                    m.next = "LOAD"
            # Recovers from the unused encoding of the 2-bit state register.
            with m.State("ILLEGAL"):
                m.next = "LOAD"
        return m
