import numpy as np
import pytest

from rtl.frontend.ranking import BinRanker, compute_search_cycles
from rtl.frontend.scorer import SCORE_BITS
from sim.tests.blocks.bench import pulse_signal, run_testbench


@pytest.mark.parametrize("bin_count", [1, 6])
def test_ranker_matches_a_stable_sort(bin_count):
    ranker = BinRanker(bin_count)
    windows = np.random.default_rng(0).choice([0, 1, 1000, 2**SCORE_BITS - 1], (4, bin_count))

    async def check_searches(context):
        for scores in windows:
            for score in scores.tolist():
                context.set(ranker.i.payload, score)
                await pulse_signal(context, ranker.i.valid)
            for expected_bin in np.argsort(-scores, kind="stable"):
                await pulse_signal(context, ranker.search)
                await context.tick().repeat(compute_search_cycles(bin_count) - 2)
                assert context.get(ranker.done)
                await context.tick()
                assert context.get(ranker.bin) == expected_bin

    run_testbench(ranker, check_searches)
