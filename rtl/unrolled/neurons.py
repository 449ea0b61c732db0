"""The membrane update of a dense layer."""

from functools import lru_cache
from typing import Any

from amaranth import Module, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.layers import Dense
from rtl.cost import MemoryShape
from rtl.lib.pipeline import Datapath
from rtl.lib.ram import Ram
from rtl.lib.stream import add_counter, add_delay, make_always_ready_stream
from rtl.unrolled.neuron_lane import build_lane_update, compute_update_latency, get_neuron_format


def get_state_memory(layer: Dense, update_count: int) -> MemoryShape:
    """Return the RAM that holds the state of every neuron of every state set."""
    depth = layer.state_set_count * layer.neuron_count // update_count
    return MemoryShape(depth, update_count * get_neuron_format(layer).state_layout.size)


@lru_cache(maxsize=1024)
def get_parameter_memory(layer: Dense, update_count: int) -> MemoryShape:
    """Return the parameter ROM, without the constant fields, which synthesis removes."""
    neuron_format = get_neuron_format(layer)
    width = 0
    for lane in range(update_count):
        constants = neuron_format.find_constants(lane, update_count)
        fields = neuron_format.parameter_layout
        width += sum(field.width for name, field in fields if name not in constants)
    return MemoryShape(layer.neuron_count // update_count, width, is_rom=True)


class NeuronArray(wiring.Component):
    """Updates the membranes of a dense layer, which it stores in RAM, and outputs the spikes.

    In a sample's first step the stored state is replaced by zero, so samples are independent.

    Parameters:
        layer: The dense layer.
        update_count: Neurons that are updated per cycle.

    Ports:
        i: In, always-ready stream of `update_count` weighted sums, in the order step, state set,
            neuron.
        o: Out, always-ready stream of `update_count` spikes.
        membranes: Out, always-ready stream of `update_count` signed membranes, valid with `o`.

    Rate: One beat per cycle, but two sums for the same membrane must be more than `latency`
        cycles apart.
    Latency: `latency` cycles.
    Stalls: Cannot be stalled.
    """

    def __init__(self, layer: Dense, update_count: int) -> None:
        self.layer = layer
        self.update_count = update_count
        self.latency = compute_update_latency(layer, update_count)
        self._format = neuron_format = get_neuron_format(layer)
        sum_layout = data.ArrayLayout(neuron_format.sum_range, update_count)
        membrane_layout = data.ArrayLayout(signed(neuron_format.membrane_bounds.bits), update_count)
        super().__init__(
            {
                "i": In(make_always_ready_stream(sum_layout)),
                "o": Out(make_always_ready_stream(update_count)),
                "membranes": Out(make_always_ready_stream(membrane_layout)),
            }
        )

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.state = state = Ram(
            data.ArrayLayout(self._format.state_layout, self.update_count),
            get_state_memory(self.layer, self.update_count).depth,
        )
        m.submodules.parameters = parameters = self._make_parameter_rom()
        m.submodules.update = path = Datapath()
        first_step = Signal(init=1)
        lane_outputs = [
            build_lane_update(
                path,
                self._format,
                self._format.make_parameter_terms(lane, self.update_count, parameters.data[lane]),
                self.i.payload[lane],
                state.data[lane],
                first_step,
            )
            for lane in range(self.update_count)
        ]

        neuron, _ = add_counter(m, self.i.valid, parameters.depth, "neuron")
        address, last_address = add_counter(m, self.i.valid, state.depth, "address")
        _, last_step = add_counter(m, self.i.valid & last_address, self.layer.step_count, "step")
        with m.If(self.i.valid & last_address):
            m.d.sync += first_step.eq(last_step)
        m.d.comb += [parameters.address.eq(neuron), state.address.eq(address)]
        m.d.comb += [ram.read_request.eq(self.i.valid) for ram in (parameters, state)]

        write_back = add_delay(m, self.i.valid, self.latency)
        write_address, _ = add_counter(m, write_back, state.depth, "write_address")
        m.d.comb += [self.o.valid.eq(write_back), self.membranes.valid.eq(write_back)]
        m.d.comb += [state.write.eq(write_back), state.write_address.eq(write_address)]
        for lane, outputs in enumerate(lane_outputs):
            aligned = {
                name: path.align_term(term, self.latency).value for name, term in outputs.items()
            }
            m.d.comb += self.o.payload[lane].eq(aligned.pop("spike"))
            m.d.comb += self.membranes.payload[lane].eq(aligned["membrane"])
            m.d.comb += [state.write_data[lane][name].eq(value) for name, value in aligned.items()]
        return m

    def _make_parameter_rom(self) -> Ram:
        words = [
            [
                {name: int(values[neuron]) for name, values in self._format.parameters.items()}
                for neuron in range(first_neuron, first_neuron + self.update_count)
            ]
            for first_neuron in range(0, self.layer.neuron_count, self.update_count)
        ]
        word_layout = data.ArrayLayout(self._format.parameter_layout, self.update_count)
        return Ram(word_layout, len(words), words)
