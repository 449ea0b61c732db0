"""A fully unrolled convolution, with its weights as constant logic."""

from functools import lru_cache
from typing import Any

import numpy as np
from amaranth import Array, Cat, Const, Module, Mux, Value, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.layers import BINARY_RANGE, Conv, Reset
from quant.ir.ranges import Interval, compute_membrane_bounds
from quant.packing.beats import get_input_bits
from rtl.layers.lif import NeuronUpdate, apply_immediate_reset, apply_leak, build_neuron_update
from rtl.lib.cse import Digit, Pair, eliminate_common_subexpressions
from rtl.lib.pipeline import Datapath, Term, make_constant, make_term
from rtl.lib.stream import add_delay, make_always_ready_stream
from rtl.lib.window import SlidingWindow
from spikegate.support.arrays import NumpyArray

TABLE_INPUT_COUNT = 4  # so that each output bit of a table is one LUT4

type _SpikeAndMembrane = tuple[Term, Term]


class Convolution(wiring.Component):
    """Computes all output channels and all steps of a convolution for one position per cycle.

    The steps arrive in parallel, so no membrane is stored.

    Parameters:
        layer: The convolution.
        adders_per_stage: Adders between two pipeline registers.

    Ports:
        i: In, always-ready stream of `step_count * channel_count` input values, channel 0 of
            step 0 in the lowest bits.
        o: Out, always-ready stream of `step_count * neuron_count` spikes, in the same order.
        membranes: Out, always-ready stream. A probe of the signed membranes, valid with `o`.

    Rate: One position per cycle.
    Latency: `latency` cycles, if the following positions of the row arrive without a gap.
    Stalls: Cannot be stalled.
    """

    def __init__(self, layer: Conv, adders_per_stage: int = 1) -> None:
        input_bits = get_input_bits(layer)
        output_count = layer.step_count * layer.neuron_count
        membrane_layout = data.ArrayLayout(
            signed(compute_membrane_bounds(layer).bits), output_count
        )
        super().__init__(
            {
                "i": In(
                    make_always_ready_stream(input_bits * layer.channel_count * layer.step_count)
                ),
                "o": Out(make_always_ready_stream(output_count)),
                "membranes": Out(make_always_ready_stream(membrane_layout)),
            }
        )
        self._window = SlidingWindow(len(self.i.payload), layer.kernel, layer.length)
        self._path = path = Datapath(adders_per_stage=adders_per_stage)
        is_binary = layer.input_range == BINARY_RANGE
        build_sums = _build_table_sums if is_binary else _build_shift_add_sums
        sums_by_step = []
        for step in range(layer.step_count):
            channels = range(step * layer.channel_count, (step + 1) * layer.channel_count)
            inputs = [
                tap.word_select(channel, input_bits)
                for tap in self._window.o.payload
                for channel in channels
            ]
            sums, offsets = build_sums(path, layer, inputs)
            sums_by_step.append(sums)
        constants = (layer.bias + offsets).tolist()
        if layer.is_stateless:
            outputs = _build_comparators(path, layer, sums_by_step[0], constants)
        else:
            outputs = _build_neuron_chains(path, layer, sums_by_step, constants)
        self._depth = max(spike.cycle for spike, _ in outputs)
        self.latency = self._window.latency + self._depth
        self._spikes = [path.align_term(spike, self._depth).value for spike, _ in outputs]
        self._membranes = [path.align_term(membrane, self._depth).value for _, membrane in outputs]

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.window = self._window
        m.submodules.sums = self._path
        wiring.connect(m, wiring.flipped(self.i), self._window.i)
        m.d.comb += self.o.valid.eq(add_delay(m, self._window.o.valid, self._depth))
        for index, membrane in enumerate(self._membranes):
            m.d.comb += self.membranes.payload[index].eq(membrane)
        m.d.comb += self.membranes.valid.eq(self.o.valid)
        m.d.comb += self.o.payload.eq(Cat(self._spikes))
        return m


def _build_comparators(
    path: Datapath, layer: Conv, sums: list[Term], constants: list[int]
) -> list[_SpikeAndMembrane]:
    """Build the neurons of a one-step layer, whose spike is a comparison with a constant."""
    outputs = []
    membrane_range = compute_membrane_bounds(layer).range
    for total, constant, threshold in zip(sums, constants, layer.threshold.tolist(), strict=True):
        spike = path.add_register(total.is_greater_than(threshold - constant))
        membrane = total.scaled_value + constant
        if not layer.reset_delay:
            membrane = apply_immediate_reset(layer, membrane, membrane > threshold, 0, threshold)
        outputs.append(
            (
                make_term(spike, range(2), total.cycle + 1),
                make_term(membrane, membrane_range, total.cycle),
            )
        )
    return outputs


def _build_neuron_chains(
    path: Datapath, layer: Conv, sums_by_step: list[list[Term]], constants: list[int]
) -> list[_SpikeAndMembrane]:
    """Build one update per neuron and step, each fed by the membrane of the previous step."""
    outputs = []
    bounds = compute_membrane_bounds(layer)
    updates: dict[int, NeuronUpdate] = {}
    for sums in sums_by_step:
        for neuron, (total, constant) in enumerate(zip(sums, constants, strict=True)):
            membrane_range = Interval(bounds.low[neuron], bounds.high[neuron]).range
            currents = [total, make_constant(constant)]
            above = make_constant(0)
            if previous := updates.get(neuron):
                membrane = previous.membrane
                if layer.reset is Reset.ZERO:
                    membrane = Mux(previous.above_threshold, 0, membrane)
                membrane_term = make_term(membrane, membrane_range, previous.cycle)
                leak = make_constant(int(layer.leak[neuron]))
                currents.append(apply_leak(path, membrane_term, leak, layer.leak_shift))
                above = make_term(previous.above_threshold, range(2), previous.cycle)
            threshold = make_constant(int(layer.threshold[neuron]))
            update = build_neuron_update(path, layer, membrane_range, currents, threshold, above)
            updates[neuron] = update
            outputs.append(
                (
                    make_term(update.spike, range(2), update.cycle),
                    make_term(update.membrane, membrane_range, update.cycle),
                )
            )
    return outputs


def _build_shift_add_sums(
    path: Datapath, layer: Conv, inputs: list[Value]
) -> tuple[list[Term], NumpyArray]:
    """Build the weighted sums of multi-bit `inputs` from one shared adder graph.

    Returns a term and a constant offset per neuron, which add up to its weighted sum.
    """
    # Centring the inputs on zero only inverts their top bit, and makes the sums narrower.
    midpoint = 1 << len(inputs[0]) - 1
    nodes = [
        make_term(Cat(value[:-1], ~value[-1]).as_signed(), range(-midpoint, midpoint))
        for value in inputs
    ]

    def get_operand(digit: Digit) -> Term:
        return nodes[digit.node].shift_left(digit.shift, digit.sign)

    shared_pairs, digits_by_neuron = _compute_adder_graph(layer)
    for pair in shared_pairs:
        nodes.append(path.add_terms(*map(get_operand, pair)))
    sums = [path.build_adder_tree(map(get_operand, digits)) for digits in digits_by_neuron]
    return sums, midpoint * layer.weights.sum(axis=1)


@lru_cache(maxsize=1)  # each parallel row's copy of a layer needs the same graph
def _compute_adder_graph(layer: Conv) -> tuple[list[Pair], list[list[Digit]]]:
    return eliminate_common_subexpressions(layer.weights)


def _build_table_sums(
    path: Datapath, layer: Conv, spikes: list[Value]
) -> tuple[list[Term], NumpyArray]:
    """Build the weighted sums of `spikes` from look-up tables of `TABLE_INPUT_COUNT` inputs.

    Returns a term and a constant offset per neuron, which add up to its weighted sum.
    """
    sums = []
    for weights in layer.weights:
        # Grouping the weights by magnitude keeps most tables and adders narrow.
        order = [index for index in np.argsort(np.abs(weights), kind="stable") if weights[index]]
        tables = []
        for start in range(0, len(order), TABLE_INPUT_COUNT):
            group = order[start : start + TABLE_INPUT_COUNT]
            patterns = np.arange(2 ** len(group))[:, None] >> np.arange(len(group)) & 1
            entries = patterns @ weights[group]
            entries -= entries.min()
            entry_range = range(int(entries.max()) + 1)
            table = Array(Const(entry, entry_range) for entry in entries.tolist())
            partial_sum = Value.cast(table[Cat(spikes[index] for index in group)])
            tables.append(path.end_stage(make_term(partial_sum, entry_range)))
        sums.append(path.build_adder_tree(tables))
    return sums, layer.weights.clip(max=0).sum(axis=1)
