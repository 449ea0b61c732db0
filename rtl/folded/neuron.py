# amaranth: UnusedElaboratable=no
"""The membrane update that all dense layers share, with a bit-serial leak multiplier."""

from collections.abc import Sequence
from typing import Any

from amaranth import Array, Cat, Module, Mux, Signal, signed
from amaranth.lib import data, wiring
from amaranth.lib.wiring import In, Out

from quant.ir.layers import Dense, Reset
from quant.packing.weight_image import PARAMETER_EXTRA_BITS
from rtl.layers.lif import build_neuron_update
from rtl.lib.pipeline import Datapath, make_term
from rtl.lib.ram import Ram


def compute_sum_range(layers: Sequence[Dense], weight_bits: int) -> range:
    """Return a range that contains every sum of weights of `weight_bits` bits."""
    limit = max(layer.input_count for layer in layers) << weight_bits - 1
    return range(-limit, limit)


def compute_membrane_range(layers: Sequence[Dense], weight_bits: int) -> range:
    """Return a range that contains every membrane potential, for any loadable weights.

    A step increases the magnitude by at most a sum, a bias and a threshold.
    """
    sum_limit = compute_sum_range(layers, weight_bits).stop
    limit = layers[0].step_count * (sum_limit + 2 * _compute_parameter_limit(weight_bits))
    return range(-limit, limit + 1)


def make_state_layout(layers: Sequence[Dense], weight_bits: int) -> data.StructLayout:
    """Return a neuron's stored state: its membrane, and whether that is above the threshold."""
    return data.StructLayout({"membrane": compute_membrane_range(layers, weight_bits), "above": 1})


def compute_neuron_latency(layers: Sequence[Dense], weight_bits: int) -> int:
    """Return `FoldedNeuron.latency`, which is known only once the datapath is scheduled."""
    # The directive in the first line of this file permits a component that is never elaborated.
    return FoldedNeuron(layers, weight_bits).latency


def _compute_parameter_limit(weight_bits: int) -> int:
    """Return the bound on the magnitude of a bias or a threshold."""
    return 2 ** (weight_bits + PARAMETER_EXTRA_BITS - 1)


class FoldedNeuron(wiring.Component):
    """Computes one step of one neuron of any of `layers`.

    Its widths cover all loadable weights, biases, thresholds and leaks, not only those of `layers`.

    Parameters:
        layers: Supply the shapes, the leak precision and the reset mechanisms.
        weight_bits: The width of a weight.

    Ports:
        start (in, 1): A strobe that starts an update.
        layer_index (in, index into `layers`): Selects the reset mechanism.
        first_step (in, 1): Marks the first step of a sample, in which `state` is ignored.
        sum (in, `compute_sum_range`): The synaptic input.
        parameters (in, struct): Bias, threshold, and the leak with `leak_shift` fraction bits.
        state (in, `make_state_layout`): The state after the previous step.
        spike (out, 1), next_state (out, `make_state_layout`): The result.

    Rate: One update at a time.
    Latency: `latency` cycles from `start`: `leak_shift` + 6, or + 8 if a layer resets immediately.
    Stalls: The inputs must be constant from `start`; the outputs stay valid while they are.
    """

    def __init__(self, layers: Sequence[Dense], weight_bits: int) -> None:
        self.layers = layers
        self.leak_shift = max(layer.leak_shift for layer in layers)
        self.membrane_range = membrane_range = compute_membrane_range(layers, weight_bits)
        sum_range = compute_sum_range(layers, weight_bits)
        limit = _compute_parameter_limit(weight_bits)
        bias_range = range(-limit, limit)
        threshold_range = range(limit)
        parameter_layout = data.StructLayout(
            {"bias": bias_range, "threshold": threshold_range, "leak": self.leak_shift + 1}
        )
        state_layout = make_state_layout(layers, weight_bits)
        super().__init__(
            {
                "start": In(1),
                "layer_index": In(range(len(layers))),
                "first_step": In(1),
                "sum": In(sum_range),
                "parameters": In(parameter_layout),
                "state": In(state_layout),
                "spike": Out(1),
                "next_state": Out(state_layout),
            }
        )
        self._datapath = datapath = Datapath(inputs_stable=True)
        membrane_bits = len(self.state.membrane)
        self._leak_product = Signal(
            signed(max(membrane_bits, self.leak_shift) + 2), reset_less=True
        )
        bias = make_term(self.parameters.bias, bias_range, Ram.latency)
        threshold = make_term(self.parameters.threshold, threshold_range, Ram.latency)
        leaked_membrane = make_term(
            self._leak_product[:membrane_bits].as_signed(), membrane_range, self.leak_shift + 3
        )
        currents = [datapath.add_terms(make_term(self.sum, sum_range), bias), leaked_membrane]
        above = make_term(self.state.above & ~self.first_step, range(2), Ram.latency)
        # Layers with the same reset mechanism share their logic.
        layers_by_reset = {(layer.reset, layer.reset_delay): layer for layer in layers}
        updates = {
            key: build_neuron_update(datapath, layer, membrane_range, currents, threshold, above)
            for key, layer in layers_by_reset.items()
        }
        self._layer_updates = [updates[layer.reset, layer.reset_delay] for layer in layers]
        self.latency = max(update.cycle for update in updates.values())

    def elaborate(self, platform: Any) -> Module:
        m = Module()
        m.submodules.update = self._datapath
        resets_to_zero = Array(layer.reset is Reset.ZERO for layer in self.layers)[self.layer_index]
        clear_membrane = self.first_step | self.state.above & resets_to_zero

        # Shift-and-add from the leak's least significant bit. The initial value is shifted down
        # to one half, so the result is the exact product, rounded once.
        bit_select = Signal(self.leak_shift + 1)  # one-hot
        add_enable = Signal()
        shift_enable = Signal()
        product = self._leak_product
        m.d.sync += [bit_select.eq(bit_select << 1 | self.start), shift_enable.eq(bit_select.any())]
        m.d.sync += add_enable.eq((bit_select & self.parameters.leak).any() & ~clear_membrane)
        with m.If(self.start):
            m.d.sync += product.eq(1 << self.leak_shift)
        with m.Elif(shift_enable):
            m.d.sync += product.eq((product >> 1) + Mux(add_enable, self.state.membrane, 0))

        for index, (spike, membrane, above, _) in enumerate(self._layer_updates):
            with m.If((self.layer_index == index) | (index == 0)):
                m.d.comb += [self.spike.eq(spike), self.next_state.eq(Cat(membrane, above))]
        return m
