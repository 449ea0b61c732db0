"""A single-step convolution by bit-serial distributed arithmetic, with its tables in RAM."""

from typing import Any

from amaranth import Array, Cat, Const, EnableInserter, Module, Mux, Signal, signed
from amaranth.lib import stream, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.layers import Conv
from quant.packing.beats import get_input_bits
from quant.packing.weight_image import TableLayout
from rtl.folded.memory import MemoryShape, make_read_port
from rtl.lib.ram import Ram
from rtl.lib.stream import add_counter, add_delay
from rtl.lib.window import SlidingWindow
from spikegate.support.bits import round_up_to_power_of_two

_LOOKUP_LATENCY = 1 + Ram.latency  # the address register, then the RAM
_OUTPUT_LATENCY = _LOOKUP_LATENCY + 1  # then the accumulators


def count_position_cycles(layer: Conv, layout: TableLayout) -> int:
    """Return the cycles per position without stalls, including one for the output transfer."""
    return layout.count_lookups(layer) + _OUTPUT_LATENCY + 1


def compute_accumulator_bits(layer: Conv, layout: TableLayout, weight_bits: int) -> int:
    """Return the width that holds the sum of any entries over all tables and bit planes."""
    entry_count = layout.count_tables(layer) * 2 ** get_input_bits(layer)
    return layout.compute_entry_bits(weight_bits) + (entry_count - 1).bit_length()


def compute_table_shapes(
    layer: Conv, layout: TableLayout, weight_bits: int
) -> dict[str, MemoryShape]:
    """Return the RAM behind each read port of a `FoldedConvolution`, by port name."""
    group_count = layer.neuron_count // layout.lane_count
    input_bits = get_input_bits(layer)
    shapes = {
        "tables": MemoryShape(
            group_count * layout.compute_stride(layer) << layout.inputs_per_lookup,
            layout.lane_count * layout.compute_entry_bits(weight_bits),
        )
    }
    if input_bits > 1:
        depth = group_count * round_up_to_power_of_two(input_bits)
        shapes["remainders"] = MemoryShape(depth, layout.lane_count)
    return shapes


class FoldedConvolution(wiring.Component):
    """Computes the spikes of a convolution with one table lookup per cycle.

    One bit plane of `layout.inputs_per_lookup` inputs addresses the sums of their weights for
    `layout.lane_count` neurons; `quant.packing.weight_image` defines the contents. Bit planes are
    processed most significant first, and the accumulators double between them.

    Parameters:
        layer: Supplies the shape only, not the weights.
        layout: The neurons and inputs per lookup.
        weight_bits: The width of a weight.

    Ports:
        i (in, stream of input bits x `layer.channel_count`): All channels of one position.
        o (out, stream of `layer.neuron_count`): The spikes of one position.
        tables, remainders (out): Read ports of `compute_table_shapes`. `remainders` exists only
            for multi-bit input.

    Rate: One position per `count_position_cycles` cycles.
    Latency: The same, from the transfer that completes the position's window.
    Stalls: `i` stalls during the lookups. They start only after the previous output transfer.
    """

    def __init__(self, layer: Conv, layout: TableLayout, weight_bits: int) -> None:
        self.layer = layer
        self.layout = layout
        self.weight_bits = weight_bits
        shapes = compute_table_shapes(layer, layout, weight_bits)
        super().__init__(
            {
                "i": In(stream.Signature(get_input_bits(layer) * layer.channel_count)),
                "o": Out(stream.Signature(layer.neuron_count)),
                **{name: Out(make_read_port(shape)) for name, shape in shapes.items()},
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        layer = self.layer
        lane_count = self.layout.lane_count
        inputs_per_lookup = self.layout.inputs_per_lookup
        input_bits = get_input_bits(layer)
        table_count = self.layout.count_tables(layer)
        window = SlidingWindow(len(self.i.payload), layer.kernel, layer.length, buffered=False)
        m.submodules.window = EnableInserter(self.i.ready)(window)
        m.d.comb += [window.i.valid.eq(self.i.valid), window.i.payload.eq(self.i.payload)]

        output_pending = Signal()  # a position's spikes are in the pipeline or on `o`
        lookup = window.o.valid & ~output_pending
        table, last_table = add_counter(m, lookup, table_count, "table")
        plane, last_plane = add_counter(m, lookup & last_table, input_bits, "plane")
        group_done = lookup & last_table & last_plane
        group, last_group = add_counter(m, group_done, layer.neuron_count // lane_count, "group")
        position_done = group_done & last_group
        m.d.comb += self.i.ready.eq(~window.o.valid | position_done)

        padded_window = Cat(window.o.payload, Const(0, inputs_per_lookup * input_bits))
        msb_first_inputs = [
            padded_window[index * input_bits : (index + 1) * input_bits][::-1]
            for index in range(inputs_per_lookup * table_count)
        ]
        entry_index = Cat(
            Array(msb_first_inputs[offset::inputs_per_lookup])[table].bit_select(plane, 1)
            for offset in range(inputs_per_lookup)
        )
        m.d.sync += self.tables.address.eq(Cat(entry_index, table, group))
        remainders = Const(0, lane_count)
        if input_bits > 1:
            m.d.sync += self.remainders.address.eq(Cat(plane, group))
            remainders = self.remainders.data

        first_table = add_delay(m, table == 0, _LOOKUP_LATENCY)
        first_plane = add_delay(m, plane == 0, _LOOKUP_LATENCY)
        entry_bits = self.layout.compute_entry_bits(self.weight_bits)
        accumulator_bits = compute_accumulator_bits(layer, self.layout, self.weight_bits)
        spikes = []
        for lane in range(lane_count):
            accumulator = Signal(signed(accumulator_bits), reset_less=True)
            doubled = Cat(remainders[lane], Mux(first_plane, 0, accumulator)).as_signed()
            entry = self.tables.data.word_select(lane, entry_bits).as_signed()
            m.d.sync += accumulator.eq(Mux(first_table, doubled, accumulator) + entry)
            spikes.append(~accumulator[-1])
        with m.If(add_delay(m, group_done, _OUTPUT_LATENCY)):
            m.d.sync += self.o.payload.eq(Cat(self.o.payload[lane_count:], spikes))

        with m.If(self.o.valid & self.o.ready):
            m.d.sync += [self.o.valid.eq(0), output_pending.eq(0)]
        with m.If(position_done):
            m.d.sync += output_pending.eq(1)
        with m.If(add_delay(m, position_done, _OUTPUT_LATENCY)):
            m.d.sync += self.o.valid.eq(1)
        return m
