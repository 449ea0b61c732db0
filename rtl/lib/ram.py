"""The wrapper through which every memory is instantiated."""

import re
from collections.abc import Sequence
from typing import Any

from amaranth import Const, Module, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

_BLOCK_RAM_BITS = 16_384
_BYTE_WIDE_BLOCK_RAM_DEPTH = 2048
# Verilog attributes of a single-port memory, and of a memory without initial contents.
SINGLE_PORT_ATTRIBUTE = "spikegate_bulk"
_UNINITIALIZED_ATTRIBUTE = "spikegate_uninitialized"


class Ram(wiring.Component):
    """A memory with one read port and, unless it is a ROM, one write port.

    A read is undefined if the word was never written, if it is being written in the same cycle,
    or if `read_request` is low. A platform may supply the storage through `add_memory`.

    Parameters:
        shape: Shape of a word.
        depth: Number of words.
        contents: The words of a ROM, which has no write ports.
        single_port: The caller drives both addresses with the same value, so that the memory can
            be mapped to a large, slow single-port macro. No read occurs during a write.

    Ports:
        address: In, `range(depth)`. Read address.
        data: Out, `shape`. Read data.
        enable: In, 1 bit, default 1. Clock enable of the read pipeline.
        read_request: In, 1 bit, default 1. When low, an ASIC saves the energy of the read.
        write: In, 1 bit. Write enable.
        write_address: In, `range(depth)`.
        write_data: In, `shape`.

    Rate: One read and one write per cycle.
    Latency: `latency` cycles in which `enable` is high. The second stage is a flip-flop, because
        the clock-to-output delay of a block RAM takes most of a cycle.
    Stalls: `data` and the read in flight are held while `enable` is low. Writes never stall.
    """

    latency = 2

    def __init__(
        self,
        shape: ShapeLike,
        depth: int,
        contents: Sequence[Any] | None = None,
        *,
        single_port: bool = False,
    ) -> None:
        self.shape = shape
        self.depth = depth
        self.single_port = single_port
        self.words = contents and [Const.cast(shape.const(word)).value for word in contents]
        ports = {"address": In(range(depth)), "data": Out(shape)}
        ports |= {"enable": In(1, init=1), "read_request": In(1, init=1)}
        if contents is None:
            ports |= {"write": In(1), "write_address": In(range(depth)), "write_data": In(shape)}
        super().__init__(ports)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        output = Signal(self.shape, reset_less=True)
        m.d.comb += self.data.eq(output)
        output_bits = Value.cast(output)
        read_data = None
        if hasattr(platform, "add_memory"):
            read_data = platform.add_memory(m, self, self.enable & self.read_request)
        if read_data is None:
            self._add_inferred_memories(m, output_bits)
            return m
        read_valid = Signal(reset_less=True)
        with m.If(self.enable):
            m.d.sync += read_valid.eq(self.read_request)
        with m.If(self.enable & read_valid):
            m.d.sync += output_bits.eq(read_data)
        return m

    def _add_inferred_memories(self, m: Module, output_bits: Value) -> None:
        # Synthesis would map a deep memory to blocks behind a multiplexer, which misses timing.
        # It is therefore split by bit into slices that each fit in one block.
        if self.single_port or self.depth <= _BYTE_WIDE_BLOCK_RAM_DEPTH:
            slice_width = len(output_bits)
        else:
            slice_width = max(1, _BLOCK_RAM_BITS // self.depth)
        attributes = {"no_rw_check": 1}
        if self.single_port:
            attributes[SINGLE_PORT_ATTRIBUTE] = 1
        if self.words is None:
            attributes[_UNINITIALIZED_ATTRIBUTE] = 1
        for start in range(0, len(output_bits), slice_width):
            output_slice = output_bits[start : start + slice_width]
            m.submodules[f"from_bit{start}"] = storage = memory.Memory(
                shape=len(output_slice),
                depth=self.depth,
                init=[(word >> start) % 2 ** len(output_slice) for word in self.words or []],
                attrs=attributes,
            )
            if self.words is None:
                write_port = storage.write_port()
                m.d.comb += [
                    write_port.en.eq(self.write),
                    write_port.addr.eq(self.write_address),
                    write_port.data.eq(Value.cast(self.write_data)[start:]),
                ]
            read_port = storage.read_port()
            read_enable = self.enable & ~self.write if self.single_port else self.enable
            m.d.comb += [read_port.en.eq(read_enable), read_port.addr.eq(self.address)]
            with m.If(self.enable):
                m.d.sync += output_slice.eq(read_port.data)


def remove_initial_contents(verilog: str) -> str:
    """Remove the `initial` block of each writable memory from `verilog`.

    Amaranth initializes every RAM with zeros, which SPRAM cannot do and which would hide reads of
    unwritten words.
    """
    declaration = rf"\(\* {_UNINITIALIZED_ATTRIBUTE} [^;]*;\n"
    return re.sub(rf"({declaration}) *initial begin\n(?:.*;\n)* *end\n", r"\1", verilog)
