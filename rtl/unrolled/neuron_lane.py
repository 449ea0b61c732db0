# amaranth: UnusedElaboratable=no
# `compute_update_latency` builds a `Datapath` that is never elaborated.
"""One lane of a dense layer's membrane update: its word layouts, datapath and latency."""

from collections.abc import Mapping
from functools import lru_cache

from amaranth import Mux, Signal, Value
from amaranth.lib import data

from quant.ir.layers import Dense, Reset
from quant.ir.ranges import (
    Interval,
    compute_current_bounds,
    compute_membrane_bounds,
    compute_sum_bounds,
)
from rtl.layers.lif import apply_leak, build_neuron_update
from rtl.lib.cse import encode_signed_digits
from rtl.lib.pipeline import Datapath, Term, make_constant, make_term
from rtl.lib.ram import Ram
from spikegate.support.arrays import NumpyArray

_LEAK_NAMES = ("leak", "synaptic_leak")
_PARAMETER_NAMES = ("bias", "threshold", *_LEAK_NAMES)


class NeuronFormat:
    """The value ranges and memory word layouts of the neurons of `layer`."""

    def __init__(self, layer: Dense) -> None:
        self.layer = layer
        self.sum_range = compute_sum_bounds(layer).range
        self.membrane_bounds = compute_membrane_bounds(layer)
        self.membrane_range = self.membrane_bounds.range
        self.current_range = compute_current_bounds(layer).range
        self.parameters: dict[str, NumpyArray] = {
            name: values
            for name in _PARAMETER_NAMES
            if (values := getattr(layer, name)) is not None
        }
        self.parameter_layout = data.StructLayout(
            {name: Interval(values, values).range for name, values in self.parameters.items()}
        )
        # Storing `above` avoids a second comparison with the threshold when the word is read.
        state_fields = {"membrane": self.membrane_range, "above": 1}
        if layer.synaptic_leak is not None:
            state_fields["current"] = self.current_range
        self.state_layout = data.StructLayout(state_fields)

    def find_constants(self, lane: int, update_count: int) -> dict[str, int]:
        """Return the parameters that are equal for all neurons of `lane`, which need no ROM."""
        constants = {}
        for name, values in self.parameters.items():
            lane_values = values[lane::update_count]
            if (lane_values == lane_values[0]).all():
                constants[name] = int(lane_values[0])
        return constants

    def make_parameter_terms(
        self, lane: int, update_count: int, word: data.View
    ) -> dict[str, Term]:
        """Return each parameter of `lane` as a constant, or else as a field of the ROM `word`."""
        constants = self.find_constants(lane, update_count)
        terms = {}
        for name, values in self.parameters.items():
            if name in constants:
                terms[name] = make_constant(constants[name])
            else:
                lane_values = values[lane::update_count]
                value_range = Interval(lane_values, lane_values).range
                terms[name] = make_term(word[name], value_range, Ram.latency)
        return terms


@lru_cache(maxsize=64)
def get_neuron_format(layer: Dense) -> NeuronFormat:
    """Cached, because the bounds take one pass per step and the planner needs them per option."""
    return NeuronFormat(layer)


def build_lane_update(
    path: Datapath,
    neuron_format: NeuronFormat,
    parameters: Mapping[str, Term],
    weighted_sum: Value,
    state: data.View,
    first_step: Value,
) -> dict[str, Term]:
    """Add one neuron's update to `path`. Return `spike` and the fields of the new state.

    `weighted_sum` and `first_step` are valid at time 0, and `state` at time `Ram.latency`.
    """
    layer = neuron_format.layer
    membrane_range = neuron_format.membrane_range
    first_step = path.delay_value(first_step, Ram.latency)

    def build_decay(value: Value, value_range: range, clear: Value, leak: Term) -> Term:
        register = path.add_register(Mux(clear, 0, value), value_range)
        previous = make_term(register, value_range, Ram.latency + 1)
        return apply_leak(path, previous, leak, layer.leak_shift)

    outputs = {}
    currents = [make_term(weighted_sum, neuron_format.sum_range), parameters["bias"]]
    if layer.synaptic_leak is not None:
        current_range = neuron_format.current_range
        decayed = build_decay(state.current, current_range, first_step, parameters["synaptic_leak"])
        total = path.build_adder_tree([decayed, *currents])
        current = path.add_register(total.scaled_value, current_range)
        outputs["current"] = make_term(current, current_range, total.cycle + 1)
        currents = [outputs["current"]]
    clear = first_step | state.above if layer.reset is Reset.ZERO else first_step
    currents.insert(0, build_decay(state.membrane, membrane_range, clear, parameters["leak"]))
    above = make_term(state.above & ~first_step, range(2), Ram.latency)
    update = build_neuron_update(
        path, layer, membrane_range, currents, parameters["threshold"], above
    )
    return outputs | {
        "spike": make_term(update.spike, range(2), update.cycle),
        "membrane": make_term(update.membrane, membrane_range, update.cycle),
        "above": make_term(update.above_threshold, range(2), update.cycle),
    }


@lru_cache(maxsize=1024)
def compute_update_latency(layer: Dense, update_count: int) -> int:
    """Return the latency in cycles of the slowest of `update_count` lanes.

    It builds the datapath of one lane of each distinct structure, and discards it.
    """
    neuron_format = get_neuron_format(layer)
    lanes_by_structure = {
        _get_lane_structure(layer, neuron_format.find_constants(lane, update_count)): lane
        for lane in range(update_count)
    }
    word = Signal(neuron_format.parameter_layout)
    inputs = (Signal(neuron_format.sum_range), Signal(neuron_format.state_layout), Signal())
    latency = 0
    for lane in lanes_by_structure.values():
        parameters = neuron_format.make_parameter_terms(lane, update_count, word)
        outputs = build_lane_update(Datapath(), neuron_format, parameters, *inputs)
        latency = max(latency, *(term.cycle for term in outputs.values()))
    return latency


def _get_lane_structure(layer: Dense, constants: Mapping[str, int]) -> tuple[object, ...]:
    """Return a key that is equal for lanes with the same adder trees.

    A constant leak takes one operand per signed digit, and a leak of 1.0 takes no logic.
    """
    leaks = [constants[name] for name in _LEAK_NAMES if name in constants]
    return (
        *constants,
        *((len(encode_signed_digits(leak)), leak == 1 << layer.leak_shift) for leak in leaks),
    )
