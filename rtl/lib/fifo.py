"""A FIFO on `Ram`, with every output registered."""

from typing import Any, NamedTuple

from amaranth import Cat, Module, Signal, Value
from amaranth.hdl import ShapeLike
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out
from amaranth.utils import ceil_log2

from rtl.lib.ram import Ram


class QueueGeometry(NamedTuple):
    """The RAMs of `queue_count` identical FIFOs: `depth` words of `width` bits each."""

    depth: int
    width: int
    queue_count: int


class Fifo(wiring.Component):
    """A first-in, first-out queue.

    Amaranth's FIFOs have no almost-full flag and no transactions, and drive logic directly from
    the slow output of a block RAM.

    Parameters:
        shape: Shape of a word.
        capacity: Minimum number of words stored. The RAM has `compute_depth(capacity)` words.
        almost_full_margin: If nonzero, adds `has_space`.
        transactions: Adds `commit` and `discard`.

    Ports:
        i: In, stream of `shape`.
        o: Out, stream of `shape`.
        has_space: Out, 1 bit. While high, `almost_full_margin` more words fit, so a source that
            cannot stall may have that many in flight.
        commit: In, 1 bit. Makes the words written so far readable; no word reaches `o` before.
        discard: In, 1 bit. Drops the words written since the last commit. Neither `commit` nor
            `discard` may be high in the cycle of a write.

    Rate: One word per cycle.
    Latency: `latency` cycles.
    Stalls: `o` holds its word until it is accepted. `i.ready` is low while the RAM is full.
    """

    latency = Ram.latency + 1

    def __init__(
        self,
        shape: ShapeLike,
        capacity: int,
        *,
        almost_full_margin: int = 0,
        transactions: bool = False,
    ) -> None:
        self.shape = shape
        self.almost_full_margin = almost_full_margin
        self.transactions = transactions
        self.depth = self.compute_depth(capacity)
        ports = {"i": In(stream.Signature(shape)), "o": Out(stream.Signature(shape))}
        if almost_full_margin:
            ports["has_space"] = Out(1)
        if transactions:
            ports |= {"commit": In(1), "discard": In(1)}
        super().__init__(ports)

    @staticmethod
    def compute_depth(capacity: int) -> int:
        """Return the RAM depth, in words, of a FIFO that stores at least `capacity` words."""
        return 1 << ceil_log2(capacity + 1)

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.ram = ram = Ram(self.shape, self.depth)
        write_pointer = Signal(range(2 * self.depth))
        read_pointer = Signal(range(2 * self.depth))
        level = Signal(range(2 * self.depth))

        m.d.comb += [
            ram.write.eq(self.i.valid & self.i.ready),
            ram.write_address.eq(write_pointer),
            ram.write_data.eq(self.i.payload),
        ]
        with m.If(ram.write):
            m.d.sync += write_pointer.eq(write_pointer + 1)
        # Both flags are registered, so they allow for one more word written in the meantime.
        m.d.sync += self.i.ready.eq(level < self.depth - 1)
        if self.almost_full_margin:
            m.d.sync += self.has_space.eq(level < self.depth - 1 - self.almost_full_margin)

        readable = level.any()
        if self.transactions:
            commit_pointer = Signal.like(write_pointer)
            with m.If(self.commit):
                m.d.sync += commit_pointer.eq(write_pointer)
            with m.Elif(self.discard):
                m.d.sync += write_pointer.eq(commit_pointer)
            m.d.comb += level.eq(write_pointer - read_pointer)
            readable = read_pointer != commit_pointer

        connect_read_stream(m, ram, self.o, read_pointer, readable)
        read_enable = ram.enable & readable
        with m.If(read_enable):
            m.d.sync += read_pointer.eq(read_pointer + 1)
        if not self.transactions:
            # The pointers are placed next to the RAM, so their difference would miss timing.
            with m.If(ram.write != read_enable):
                m.d.sync += level.eq(level + Cat(1, read_enable).as_signed())
        return m


def connect_read_stream(
    m: Module, ram: Ram, output: stream.Interface, address: Value, read_request: Value
) -> None:
    """Send the word at `address` to `output` if `read_request` is high.

    A request is accepted in the cycles in which `ram.enable` is high.
    """
    read_valid = Signal()
    m.d.comb += [
        ram.address.eq(address),
        ram.enable.eq(~output.valid | output.ready),
        output.payload.eq(ram.data),
        ram.read_request.eq(read_request),
    ]
    with m.If(ram.enable):
        m.d.sync += [read_valid.eq(read_request), output.valid.eq(read_valid)]
