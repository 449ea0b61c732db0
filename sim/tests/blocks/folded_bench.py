"""Connects a block of the folded core to preloaded memories, in place of the `WeightStore`."""

from amaranth import Module, Signal
from amaranth.lib import memory, wiring
from amaranth.lib.wiring import In, Out

from rtl.lib.ram import Ram


class PreloadedBlock(wiring.Component):
    """The streams `i` and `o` of `block`. `images` maps each read port to a `MemoryImage`."""

    def __init__(self, block, images):
        self.block = block
        self.images = images
        super().__init__({"i": In(block.i.signature.flip()), "o": Out(block.o.signature)})

    def elaborate(self, platform):
        m = Module()
        m.submodules.block = self.block
        wiring.connect(m, wiring.flipped(self.i), self.block.i)
        wiring.connect(m, self.block.o, wiring.flipped(self.o))
        for name, image in self.images.items():
            port = getattr(self.block, name)
            image_bytes = image.tobytes()
            words = [
                int.from_bytes(image_bytes[start : start + image.word_bytes], "big")
                for start in range(0, len(image_bytes), image.word_bytes)
            ]
            m.submodules[name] = rom = memory.Memory(
                shape=len(port.data), depth=len(words), init=words
            )
            read_port = rom.read_port(domain="comb")
            m.d.comb += read_port.addr.eq(port.address)
            read_data = read_port.data
            for _ in range(Ram.latency):
                delayed_data = Signal.like(read_data)
                m.d.sync += delayed_data.eq(read_data)
                read_data = delayed_data
            m.d.comb += port.data.eq(read_data)
        return m
