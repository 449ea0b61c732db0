"""The RAMs that the host loads, and the checksum of their contents."""

from collections.abc import Mapping
from typing import Any

from amaranth import Array, Cat, Const, Module, Mux, Signal
from amaranth.lib import crc, stream, wiring
from amaranth.lib.wiring import In, Out

from rtl.folded.memory import MemoryShape, make_read_port
from rtl.lib.ram import Ram
from spikegate.support.bits import BYTE_BITS

_CHECKSUM = crc.catalog.CRC32_ISO_HDLC
_CYCLES_PER_BYTE = Ram.latency + 2


def count_readback_cycles(shapes: Mapping[str, MemoryShape]) -> int:
    """Return the cycles for which a `WeightStore` of `shapes` is busy after `start_readback`."""
    byte_count = sum(shape.depth * _count_word_bytes(shape) for shape in shapes.values())
    return byte_count * _CYCLES_PER_BYTE


def _count_word_bytes(shape: MemoryShape) -> int:
    return -(-shape.width // BYTE_BITS)


class WeightStore(wiring.Component):
    """RAMs that are loaded from a byte stream after reset, and can be read back into a CRC-32.

    Parameters:
        shapes: Each RAM by name, in the order of loading.

    Ports:
        i (in, stream of 8): The weight image. Each word is whole bytes, most significant first.
        start_readback (in, 1): A strobe that starts computing `checksum`.
        loading (out, 1): High from reset until the last byte is stored.
        busy (out, 1): High during loading and readback. The read ports are then undefined.
        checksum (out, 32): Valid from the end of a readback until the next one starts.
        One `make_read_port` (in) for each entry of `shapes`, with its name.

    Rate: One byte per 4 cycles for loading and readback; one word per cycle on each read port.
    Latency: `Ram.latency` cycles for a read, and `count_readback_cycles` for a readback.
    Stalls: Loading waits for `i`. `i.ready` stays low once the RAMs are loaded.
    """

    def __init__(self, shapes: Mapping[str, MemoryShape]) -> None:
        self.shapes = shapes
        super().__init__(
            {
                "i": In(stream.Signature(BYTE_BITS)),
                "start_readback": In(1),
                "loading": Out(1, init=1),
                "busy": Out(1, init=1),
                "checksum": Out(_CHECKSUM.crc_width),
                **{name: In(make_read_port(shape)) for name, shape in shapes.items()},
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        byte_counts = [_count_word_bytes(shape) for shape in self.shapes.values()]
        depths = [shape.depth for shape in self.shapes.values()]
        ram_index = Signal(range(len(self.shapes)))
        address = Signal(range(max(depths)))
        byte_index = Signal(range(max(byte_counts)))
        write_word = Signal(BYTE_BITS * max(byte_counts), reset_less=True)
        read_byte = Signal(BYTE_BITS, reset_less=True)

        phase = Signal(_CYCLES_PER_BYTE, init=1)  # one-hot
        m.d.comb += self.i.ready.eq(self.loading & phase[0])
        with m.If(self.busy & (~self.i.ready | self.i.valid)):
            m.d.sync += phase.eq(phase.rotate_left(1))
        with m.If(self.i.ready & self.i.valid):
            m.d.sync += write_word.eq(Cat(self.i.payload, write_word))

        for index, (name, shape) in enumerate(self.shapes.items()):
            port = getattr(self, name)
            m.submodules[name] = ram = Ram(shape.width, shape.depth, single_port=shape.single_port)
            m.d.comb += [
                ram.address.eq(Mux(self.busy, address, port.address)),
                ram.write_address.eq(ram.address),
                ram.write_data.eq(write_word),
                port.data.eq(ram.data),
            ]
            # Every byte causes a write; the last write of a word stores its complete value.
            m.d.sync += ram.write.eq(self.i.ready & self.i.valid & (ram_index == index))
            with m.If(ram_index == index):
                word_bytes = [
                    ram.data[BYTE_BITS * lane : BYTE_BITS * (lane + 1)]
                    for lane in reversed(range(byte_counts[index]))
                ]
                m.d.sync += read_byte.eq(Array(word_bytes)[byte_index])

        last_byte = Signal()
        last_word = Signal()
        last_byte_indices = Array(Const(byte_count - 1) for byte_count in byte_counts)
        last_addresses = Array(Const(depth - 1) for depth in depths)
        m.d.sync += last_byte.eq(byte_index == last_byte_indices[ram_index])
        m.d.sync += last_word.eq(address == last_addresses[ram_index])
        with m.If(phase[-1]):
            m.d.sync += byte_index.eq(Mux(last_byte, 0, byte_index + 1))
            with m.If(last_byte):
                m.d.sync += address.eq(Mux(last_word, 0, address + 1))
            with m.If(last_byte & last_word):
                m.d.sync += ram_index.eq(ram_index + 1)
                with m.If(ram_index == len(self.shapes) - 1):
                    m.d.sync += [ram_index.eq(0), self.loading.eq(0), self.busy.eq(0)]
        with m.If(self.start_readback):
            m.d.sync += self.busy.eq(1)

        m.submodules.crc = crc_unit = _CHECKSUM(data_width=BYTE_BITS).create()
        m.d.comb += [
            crc_unit.start.eq(self.start_readback),
            crc_unit.valid.eq(phase[-1] & ~self.loading),
            crc_unit.data.eq(read_byte),
            self.checksum.eq(crc_unit.crc),
        ]
        return m
