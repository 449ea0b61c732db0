import numpy as np

from rtl.interfaces.link.sample_buffer import SampleBuffer
from sim.tests.blocks.bench import check_stream, run_testbench

BEAT_BITS = 20  # two full RAM lanes and a partial one
BEAT_COUNT = 45  # more than the output queue holds
LATENCY = 10


def test_samples_are_output_unchanged():
    beats = np.random.default_rng(0).integers(2**BEAT_BITS, size=3 * BEAT_COUNT).tolist()
    check_stream(SampleBuffer(BEAT_BITS, BEAT_COUNT), beats, beats)


def test_slow_input_is_output_at_full_rate_and_timed():
    dut = SampleBuffer(BEAT_BITS, BEAT_COUNT)

    async def testbench(context):
        context.set(dut.o.ready, 1)
        for core_latency in (7, 30):
            for valid in [0, 0, 1] * BEAT_COUNT:
                assert context.get(dut.i.ready) and not context.get(dut.o.valid)
                context.set(dut.i.valid, valid)
                await context.tick()
            context.set(dut.i.valid, 0)
            await context.tick().repeat(LATENCY - 1)
            for cycle in range(BEAT_COUNT + core_latency + 5):
                assert context.get(dut.o.valid) == (cycle < BEAT_COUNT)
                context.set(dut.result_valid, cycle == BEAT_COUNT + core_latency)
                await context.tick()
            assert context.get(dut.cycle_count) == BEAT_COUNT + core_latency

    run_testbench(dut, testbench)
