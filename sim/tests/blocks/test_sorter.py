import numpy as np
import pytest

from rtl.frontend.sorter import InsertionSorter
from sim.tests.blocks.bench import pulse_signal, run_testbench


@pytest.mark.parametrize("value_count", [1, 4])
def test_sorter_keeps_the_smallest_values(value_count):
    sorter = InsertionSorter(4, value_count)

    async def check_insertions(context):
        for values in np.random.default_rng(0).integers(0, 16, (6, 12)).tolist():
            await pulse_signal(context, sorter.clear)
            expected = [15] * value_count
            for value in values:
                context.set(sorter.i.payload, value)
                await pulse_signal(context, sorter.i.valid)
                await context.tick().repeat(sorter.latency - 1)
                expected = sorted([*expected, value])[:value_count]
                assert list(context.get(sorter.values)) == expected

    run_testbench(sorter, check_insertions)
