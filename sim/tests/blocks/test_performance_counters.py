import numpy as np

from rtl.interfaces.link.counters import PerformanceCounters
from sim.tests.blocks.bench import pack_fields, run_testbench


def test_totals_equal_the_strobe_counts_at_the_last_latch():
    dut = PerformanceCounters(3)
    rng = np.random.default_rng(0)
    strobes = rng.random((400, 3)) < [1, 0.5, 0.05]

    async def testbench(context):
        expected = [0, 0, 0]
        for cycle, cycle_strobes in enumerate(strobes):
            latch = rng.random() < 0.1
            context.set(dut.strobes, pack_fields(cycle_strobes))
            context.set(dut.latch, latch)
            await context.tick()
            if latch:
                expected = strobes[: max(0, cycle - 1)].sum(axis=0).tolist()
            assert list(context.get(dut.totals)) == expected
        assert expected[0] > 256

    run_testbench(dut, testbench)
