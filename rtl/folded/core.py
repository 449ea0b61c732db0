"""The folded core, which runs any network of one shape."""

from typing import Any

from amaranth import Module, Signal
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.network import Network
from quant.packing.beats import count_beat_bits, count_input_beats
from quant.packing.weight_image import Folding, build_memory_images
from rtl.folded.classifier import FoldedClassifier
from rtl.folded.conv import FoldedConvolution, compute_table_shapes
from rtl.folded.memory import MemoryShape
from rtl.folded.weight_store import WeightStore
from rtl.layers.readout import ReadoutUnit
from rtl.lib.deserializer import ByteDeserializer
from rtl.lib.stream import add_counter, make_always_ready_stream
from rtl.plan import split_layers
from spikegate.support.bits import BYTE_BITS


def compute_store_shapes(network: Network, folding: Folding) -> dict[str, MemoryShape]:
    """Return the RAMs of the `WeightStore`, with the names and order of `build_memory_images`.

    Raise a UserError if the weights of `network` exceed the widths of `folding`.
    """
    images = build_memory_images(network, folding)
    conv_layers, _ = split_layers(network)
    shapes = {}
    for index, (layer, layout) in enumerate(zip(conv_layers, folding.tables, strict=True)):
        for name, shape in compute_table_shapes(layer, layout, folding.conv_bits).items():
            shapes[f"{name}{index}"] = shape
    for name in ("weights", "parameters"):
        depth = len(images[name].values)
        shapes[name] = MemoryShape(depth, sum(images[name].widths), single_port=name == "weights")
    return shapes


class FoldedCore(wiring.Component):
    """A core whose weights the host loads, and which reads them back before each result.

    Parameters:
        network: Supplies the shape only; the Verilog does not depend on the weights.
        folding: The weight widths and the table layout of each convolution.

    Ports:
        i (in, stream of 8): After reset, the bytes of `build_weight_image`; then the samples.
        o (out, stream of `result_layout`): One result per sample.
        checksum (out, stream of 32): The CRC-32 of the weight RAMs, valid in the cycle of the
            transfer on `o`.
        spikes<n> (out, per layer), membranes<n>, added<n> (out, per dense layer): Probes.

    Rate: One sample at a time.
    Latency: Depends on the spike rates; see `rtl.folded.cost.estimate_folded_latency`.
    Stalls: Every stage has backpressure. `i` stalls from a sample's last byte until the transfer
        of its result.
    """

    def __init__(self, network: Network, folding: Folding) -> None:
        conv_layers, dense_layers = split_layers(network, folded=True)
        shapes = compute_store_shapes(network, folding)
        self._store = WeightStore(shapes)
        self._deserializer = ByteDeserializer(count_beat_bits(network))
        self._convolutions = [
            FoldedConvolution(layer, layout, folding.conv_bits)
            for layer, layout in zip(conv_layers, folding.tables, strict=True)
        ]
        beat_bits = conv_layers[-1].neuron_count if conv_layers else count_beat_bits(network)
        self._classifier = FoldedClassifier(
            dense_layers, beat_bits, shapes["weights"], shapes["parameters"]
        )
        self._readout = ReadoutUnit(
            network.classes, network.step_count, network.count_range, network.warmup_step_count
        )
        self._bytes_per_sample = count_input_beats(network) * self._deserializer.byte_count
        self._probes = {f"spikes{index}": conv.o for index, conv in enumerate(self._convolutions)}
        for name in ("spikes", "membranes", "added"):
            for index, probe in enumerate(getattr(self._classifier, name), len(conv_layers)):
                self._probes[f"{name}{index}"] = probe
        super().__init__(
            {
                "i": In(stream.Signature(BYTE_BITS)),
                "o": Out(stream.Signature(self._readout.o.payload.shape())),
                "checksum": Out(make_always_ready_stream(len(self._store.checksum))),
                **{
                    name: Out(make_always_ready_stream(len(probe.payload)))
                    for name, probe in self._probes.items()
                },
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.weight_store = store = self._store
        m.submodules.deserializer = deserializer = self._deserializer
        stages: dict[str, wiring.Component] = {
            f"conv{index}": conv for index, conv in enumerate(self._convolutions)
        }
        stages |= {"dense": self._classifier, "readout": self._readout}
        source = deserializer.o
        for name, stage in stages.items():
            m.submodules[name] = stage
            wiring.connect(m, source, stage.i)
            source = stage.o
        for name in store.shapes:
            # A numeric suffix is the index of the convolution that reads the RAM.
            port_name = name.rstrip("0123456789")
            reader = stages.get(f"conv{name.removeprefix(port_name)}", self._classifier)
            wiring.connect(m, getattr(reader, port_name), getattr(store, name))
        for name, probe in self._probes.items():
            port = getattr(self, name)
            m.d.comb += [port.valid.eq(probe.valid & probe.ready), port.payload.eq(probe.payload)]

        # The next sample is blocked until the readback has finished and the result is transferred.
        result = self._readout.o
        sample_received = Signal()
        readback_started = Signal()
        input_enable = ~sample_received & ~store.busy
        _, last_byte = add_counter(
            m, deserializer.i.valid & deserializer.i.ready, self._bytes_per_sample, "byte"
        )
        m.d.comb += [
            store.i.payload.eq(self.i.payload),
            deserializer.i.payload.eq(self.i.payload),
            store.i.valid.eq(self.i.valid),
            deserializer.i.valid.eq(self.i.valid & input_enable),
            self.i.ready.eq(store.i.ready | deserializer.i.ready & input_enable),
            store.start_readback.eq(result.valid & ~readback_started),
            self.o.valid.eq(readback_started & ~store.busy),
            self.o.payload.eq(result.payload),
            result.ready.eq(self.o.valid & self.o.ready),
            self.checksum.valid.eq(result.ready),
            self.checksum.payload.eq(store.checksum),
        ]
        with m.If(deserializer.i.valid & deserializer.i.ready & last_byte):
            m.d.sync += sample_received.eq(1)
        with m.If(store.start_readback):
            m.d.sync += readback_started.eq(1)
        with m.If(result.ready):
            m.d.sync += [sample_received.eq(0), readback_started.eq(0)]
        return m
