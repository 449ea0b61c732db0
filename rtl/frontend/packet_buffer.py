"""A ring buffer of the most recent packets."""

from typing import Any

from amaranth import Cat, Module, Signal, signed
from amaranth.lib import data, stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.ram import Ram
from rtl.lib.stream import add_counter
from sensing.fixed_point import COMPONENT_BITS, FrontEndConfig
from spikegate.support.bits import round_up_to_power_of_two

# The real and imaginary parts of one range bin of one packet. `gap` marks a placeholder for a
# lost word.
SENSOR_WORD = data.StructLayout({"parts": data.ArrayLayout(signed(COMPONENT_BITS), 2), "gap": 1})


def get_buffer_depth(config: FrontEndConfig) -> int:
    """Return the depth in packets: one window, plus those that arrive while it is processed."""
    return round_up_to_power_of_two(config.packet_count + config.window_hop + 2)


class PacketRingBuffer(wiring.Component):
    """Stores packets, and gives random access to the current window.

    Parameters:
        config: Supplies `bin_count`, `packet_count` (per window) and `hop`.

    Ports:
        i: In, stream of `SENSOR_WORD`: each packet's words in bin order.
        window_valid: Out, 1 bit. All packets of the current window are stored.
        advance: In, 1 bit. Moves the window by `hop` packets; `window_valid` follows in 2 cycles.
        bin: In, `range(bin_count)`. Read address.
        packet: In, `range(packet_count)`. Read address, relative to the start of the window.
        word: Out, `SENSOR_WORD`. Read data, defined while `window_valid` is high.

    Rate: One write and one read per cycle.
    Latency: `latency` cycles from `bin` and `packet` to `word`.
    Stalls: `i.ready` is low while the buffer is full.
    """

    latency = 1 + Ram.latency

    def __init__(self, config: FrontEndConfig) -> None:
        self.config = config
        super().__init__(
            {
                "i": In(stream.Signature(SENSOR_WORD)),
                "window_valid": Out(1),
                "advance": In(1),
                "bin": In(range(config.bin_count)),
                "packet": In(range(config.packet_count)),
                "word": Out(SENSOR_WORD),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        config = self.config
        depth = get_buffer_depth(config)
        m.submodules.ram = ram = Ram(SENSOR_WORD, depth << len(self.bin))
        transfer = self.i.valid & self.i.ready
        write_bin, last_bin = add_counter(m, transfer, config.bin_count, "write_bin")
        write_packet = Signal(range(depth))
        window_start = Signal(range(depth))
        # Complete packets from `window_start` on. It is negative while packets are skipped.
        level = Signal(range(-config.window_hop, depth + 1))
        with m.If(transfer & last_bin):
            m.d.sync += write_packet.eq(write_packet + 1)
        with m.If(self.advance):
            m.d.sync += window_start.eq(window_start + config.window_hop)
            m.d.sync += level.eq(level - config.window_hop + (transfer & last_bin))
        with m.Elif(transfer & last_bin):
            m.d.sync += level.eq(level + 1)
        m.d.sync += [
            self.i.ready.eq(level < depth - 1),
            self.window_valid.eq(level >= config.packet_count),
            ram.write.eq(transfer),
            ram.write_address.eq(Cat(write_bin, write_packet)),
            ram.write_data.eq(self.i.payload),
            ram.address.eq(Cat(self.bin, window_start + self.packet)),
        ]
        m.d.comb += self.word.eq(ram.data)
        return m
