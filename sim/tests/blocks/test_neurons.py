"""`NeuronArray` against the golden model's interpreter."""

import numpy as np
import pytest
from amaranth import Value

from quant.ir.input import InputLayout
from quant.ir.interpreter import run_layers
from quant.ir.layers import Dense, Reset
from rtl.unrolled.neurons import NeuronArray
from sim.tests.blocks.bench import pack_fields, run_testbench
from tests.networks import make_layer

STEP_COUNT = 5


@pytest.mark.parametrize(
    ("update_count", "settings"),
    [
        (1, {"leak": 13}),
        (2, {"leak": [16, 11, 16, 5], "reset": Reset.ZERO}),
        (4, {"leak": [16, 11, 8, 0], "reset_delay": False}),
        (2, {"leak": 15, "synaptic_leak": np.array([8, 3, 8, 9]), "reset": Reset.SKIP}),
    ],
)
def test_spikes_and_membranes_match_the_interpreter(update_count, settings):
    rng = np.random.default_rng(0)
    weights = rng.integers(-9, 12, (4, 6))
    layer = make_layer(
        Dense, "d", weights, [1, -2], [4, 6, 9], leak_shift=4, step_count=STEP_COUNT, **settings
    )
    samples = rng.integers(0, 2, (3, STEP_COUNT, 6), np.uint8)
    trace = run_layers(InputLayout((STEP_COUNT, 6)), [layer], samples, spikes=[0], membranes=[0])
    assert 0.1 < trace.spikes[0].mean() < 0.9
    dut = NeuronArray(layer, update_count)
    sum_bits = len(dut.i.payload[0])
    spikes, membranes = [], []

    async def send_sums(context):
        for sums in (samples @ weights.T).reshape(-1, update_count):
            context.set(Value.cast(dut.i.payload), pack_fields(sums, sum_bits))
            context.set(dut.i.valid, 1)
            await context.tick()
            context.set(dut.i.valid, 0)
            await context.tick().repeat(dut.latency - 1)
            assert context.get(dut.o.valid)
            spikes.extend(context.get(bit) for bit in dut.o.payload)
            membranes.extend(context.get(dut.membranes.payload))
            await context.tick()

    run_testbench(dut, send_sums)
    assert spikes == trace.spikes[0].ravel().tolist()
    assert membranes == trace.membranes[0].ravel().tolist()
