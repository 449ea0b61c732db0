"""Receives raw packets over SPI."""

from typing import Any

from amaranth import Cat, Module, Mux, Signal
from amaranth.lib import cdc, wiring
from amaranth.lib.wiring import In, Out

from rtl.frontend.packet_buffer import SENSOR_WORD
from rtl.lib.stream import add_counter, make_always_ready_stream
from spikegate.support.bits import BYTE_BITS

PINS = ("sck", "copi", "cs_n")
MIN_CYCLES_PER_BIT = 5


class SpiTarget(wiring.Component):
    """An SPI target in mode 0, most significant bit first.

    One transaction (`cs_n` low) is one packet: an 8-bit sequence number, then `bin_count` words,
    least significant byte first. Every packet is output as `bin_count` words. If it is too short,
    too long or out of sequence, at least its last word has `gap` set.

    Parameters:
        bin_count: Words per packet.

    Ports:
        sck, copi, cs_n: In, 1 bit each, asynchronous.
        o: Out, always-ready stream of `SENSOR_WORD`.

    Rate: At most one bit per `MIN_CYCLES_PER_BIT` cycles.
    Latency: 4 cycles from the last `sck` edge of a word. The last word of a packet follows the
        rising edge of `cs_n`, since its `gap` depends on the packet's length.
    Stalls: None.
    """

    def __init__(self, bin_count: int) -> None:
        self.bin_count = bin_count
        super().__init__(
            {**{name: In(1) for name in PINS}, "o": Out(make_always_ready_stream(SENSOR_WORD))}
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        synchronized_pins = Signal(len(PINS))
        sck, copi, cs_n = synchronized_pins
        pins = Cat(getattr(self, name) for name in PINS)
        m.submodules.synchronizer = cdc.FFSynchronizer(pins, synchronized_pins)
        word_bits = len(self.o.payload.parts.as_value())
        shift_register = Signal(word_bits)
        bit_count = Signal(range(word_bits))
        armed = Signal()  # set once `cs_n` is high, since a reset may end inside a packet
        previous_sck = Signal()
        in_packet = Signal()
        header_done = Signal()
        m.d.sync += [previous_sck.eq(sck), armed.eq(armed | cs_n)]

        header_valid = Signal()
        word_valid = Signal()
        m.d.sync += [header_valid.eq(0), word_valid.eq(0)]
        with m.If(armed & ~cs_n & sck & ~previous_sck):
            m.d.sync += [
                shift_register.eq(Cat(copi, shift_register)),
                bit_count.eq(bit_count + 1),
                in_packet.eq(1),
                word_valid.eq(bit_count.all()),
            ]
            with m.If(~header_done & (bit_count == BYTE_BITS - 1)):
                m.d.sync += [header_done.eq(1), header_valid.eq(1), bit_count.eq(0)]

        expected_sequence = Signal(BYTE_BITS)
        sequence_known = Signal()
        packet_error = Signal()
        last_word_pending = Signal()
        flushing = Signal()  # sends the last word, or all those that a short packet lacks
        send = Signal()
        _, last_bin = add_counter(m, send, self.bin_count, "bin")
        m.d.sync += self.o.valid.eq(send)
        with m.If(header_valid):
            m.d.sync += [expected_sequence.eq(shift_register + 1), sequence_known.eq(1)]
            sequence_mismatch = shift_register[:BYTE_BITS] != expected_sequence
            m.d.sync += packet_error.eq(sequence_known & sequence_mismatch)
        with m.If(word_valid & (last_word_pending | flushing)):
            m.d.sync += packet_error.eq(1)
        with m.Elif(word_valid):
            byte_swapped = Cat(
                shift_register[start : start + BYTE_BITS]
                for start in reversed(range(0, word_bits, BYTE_BITS))
            )
            m.d.sync += [self.o.payload.parts.eq(byte_swapped), self.o.payload.gap.eq(packet_error)]
            m.d.sync += last_word_pending.eq(last_bin)
            m.d.comb += send.eq(~last_bin)

        with m.If(flushing):
            m.d.comb += send.eq(1)
            m.d.sync += flushing.eq(~last_bin)
        with m.If(cs_n & in_packet & ~word_valid):
            m.d.sync += [
                self.o.payload.gap.eq(
                    packet_error | ~last_word_pending | bit_count.any() | flushing
                ),
                flushing.eq(Mux(flushing, ~last_bin, 1)),
                last_word_pending.eq(0),
                packet_error.eq(0),
                in_packet.eq(0),
                header_done.eq(0),
                bit_count.eq(0),
            ]
        return m
