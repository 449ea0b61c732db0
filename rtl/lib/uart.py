"""A UART with 8 data bits, no parity and 1 stop bit."""

from typing import Any

from amaranth import Cat, Module, Signal
from amaranth.lib import cdc, stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.stream import add_counter, make_always_ready_stream
from spikegate.support.bits import BYTE_BITS

_FRAME_BITS = BYTE_BITS + 2  # including the start bit and the stop bit


class UartReceiver(wiring.Component):
    """Synchronizes `pin` and samples each bit at its center.

    A start bit that ends before its center is ignored. A byte without a stop bit is dropped.

    Parameters:
        cycles_per_bit: Bit period in cycles.

    Ports:
        pin: In, 1 bit, asynchronous. High when idle.
        o: Out, always-ready stream of 8 bits.

    Rate: One byte per 10 bit periods.
    Latency: About 3 cycles from the center of the stop bit.
    Stalls: None; `o.valid` is high for one cycle.
    """

    def __init__(self, cycles_per_bit: int) -> None:
        self.cycles_per_bit = cycles_per_bit
        super().__init__({"pin": In(1, init=1), "o": Out(make_always_ready_stream(BYTE_BITS))})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        line = Signal(init=1)
        previous_line = Signal(init=1)
        busy = Signal()
        m.submodules.synchronizer = cdc.FFSynchronizer(self.pin, line, init=1)
        timer = Signal(range(self.cycles_per_bit))
        bit_index = Signal(range(_FRAME_BITS))
        m.d.sync += [previous_line.eq(line), timer.eq(timer - 1), self.o.valid.eq(0)]
        with m.If(~busy):
            m.d.sync += [busy.eq(previous_line & ~line), bit_index.eq(0)]
            m.d.sync += timer.eq((self.cycles_per_bit - 1) // 2 - 1)
        with m.Elif(timer == 0):
            m.d.sync += [timer.eq(self.cycles_per_bit - 1), bit_index.eq(bit_index + 1)]
            with m.If(bit_index == 0):
                m.d.sync += busy.eq(~line)
            with m.Elif(bit_index == _FRAME_BITS - 1):
                m.d.sync += [busy.eq(0), self.o.valid.eq(line)]
            with m.Else():
                m.d.sync += self.o.payload.eq(Cat(self.o.payload[1:], line))
        return m


class UartTransmitter(wiring.Component):
    """Serializes bytes, least significant bit first.

    Parameters:
        cycles_per_bit: Bit period in cycles.

    Ports:
        i: In, stream of 8 bits.
        pin: Out, 1 bit, registered. High when idle.

    Rate: One byte per 10 bit periods plus 1 cycle.
    Latency: 1 cycle to the start bit.
    Stalls: `i.ready` is low until the stop bit has ended.
    """

    def __init__(self, cycles_per_bit: int) -> None:
        self.cycles_per_bit = cycles_per_bit
        super().__init__({"i": In(stream.Signature(BYTE_BITS)), "pin": Out(1, init=1)})

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        busy = Signal()
        shift_register = Signal(BYTE_BITS)
        _, bit_done = add_counter(m, busy, self.cycles_per_bit, "timer")
        _, is_stop_bit = add_counter(m, bit_done, _FRAME_BITS, "bit_index")
        m.d.comb += self.i.ready.eq(~busy)
        with m.If(~busy):  # so that a single-event upset cannot leave the line low
            m.d.sync += self.pin.eq(1)
        with m.If(self.i.valid & self.i.ready):
            m.d.sync += [busy.eq(1), self.pin.eq(0), shift_register.eq(self.i.payload)]
        with m.If(bit_done):
            m.d.sync += busy.eq(~is_stop_bit)
            m.d.sync += Cat(self.pin, shift_register).eq(Cat(shift_register, 1))
        return m
