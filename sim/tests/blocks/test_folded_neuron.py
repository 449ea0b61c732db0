"""`FoldedNeuron` against the golden model."""

import numpy as np
import pytest

from quant.ir.input import InputLayout
from quant.ir.interpreter import run_layers
from quant.ir.layers import Dense
from rtl.folded.neuron import FoldedNeuron
from sim.tests.blocks.bench import run_testbench
from tests.networks import RESET_MODES, make_layer

WEIGHT_BITS = 6
LEAK_SHIFT = 4
STEP_COUNT = 12
WEIGHTS = np.array([[31, -32, 20, 9], [31, 7, -3, 15], [-32, 30, 11, 25]])
LAYERS = [
    make_layer(
        Dense,
        f"dense{index}",
        WEIGHTS,
        bias=[-3, 0, 5],
        threshold=[20, 60, 11],
        leak=[11, 1 << LEAK_SHIFT, 0],
        leak_shift=LEAK_SHIFT,
        step_count=STEP_COUNT,
        reset=reset,
        reset_delay=reset_delay,
    )
    for index, (reset, reset_delay) in enumerate(RESET_MODES)
]


@pytest.mark.parametrize(
    ("layers", "latency"), [(LAYERS[:1], LEAK_SHIFT + 6), (LAYERS, LEAK_SHIFT + 8)]
)
def test_membranes_and_spikes_match_the_model(layers, latency):
    dut = FoldedNeuron(layers, WEIGHT_BITS)
    assert dut.latency == latency
    inputs = np.random.default_rng(0).integers(0, 2, (1, STEP_COUNT, WEIGHTS.shape[1]), np.uint8)
    sums = inputs[0] @ WEIGHTS.T

    async def run_update(context):
        context.set(dut.start, 1)
        await context.tick()
        context.set(dut.start, 0)
        await context.tick().repeat(latency - 1)
        return context.get(dut.spike), context.get(dut.next_state)

    async def testbench(context):
        for layer_index, layer in enumerate(layers):
            layout = InputLayout(inputs.shape[1:])
            trace = run_layers(layout, [layer], inputs, spikes=[0], membranes=[0])
            spikes = trace.spikes[0].reshape(STEP_COUNT, -1)
            membranes = trace.membranes[0].reshape(STEP_COUNT, -1)
            assert 0 < spikes.mean() < 1
            context.set(dut.layer_index, layer_index)
            for neuron in range(layer.neuron_count):
                for name in ("bias", "threshold", "leak"):
                    context.set(dut.parameters[name], int(getattr(layer, name)[neuron]))
                for step in range(STEP_COUNT):
                    context.set(dut.first_step, step == 0)  # `state` is the previous neuron's
                    context.set(dut.sum, int(sums[step, neuron]))
                    spike, state = await run_update(context)
                    expected = (spikes[step, neuron], membranes[step, neuron])
                    assert (spike, state.membrane) == expected, (layer.name, neuron, step)
                    context.set(dut.state, state)

    run_testbench(dut, testbench)
