"""`RecurrentBuffer` against a delay of one step."""

import numpy as np

from rtl.unrolled.feedback import RecurrentBuffer
from sim.tests.blocks.bench import run_testbench


def test_each_step_receives_the_previous_steps_spikes_and_the_first_step_zeros():
    beat_count, step_count = 4, 3
    spikes = np.random.default_rng(0).integers(1, 4, (5, step_count, beat_count))
    expected = np.roll(spikes, 1, axis=1)
    expected[:, 0] = 0
    dut = RecurrentBuffer(2, beat_count, step_count)
    received = []

    async def run_steps(context):
        for vector in spikes.reshape(-1, beat_count):
            context.set(dut.o.ready, 1)
            for _ in range(4 * beat_count):
                *_, valid, payload = await context.tick().sample(dut.o.valid, dut.o.payload)
                if valid:
                    received.append(payload)
            context.set(dut.o.ready, 0)
            for beat in vector.tolist():
                context.set(dut.i.valid, 1)
                context.set(dut.i.payload, beat)
                await context.tick()
            context.set(dut.i.valid, 0)

    run_testbench(dut, run_steps)
    assert received == expected.ravel().tolist()
