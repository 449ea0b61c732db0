import numpy as np
import pytest

from rtl.frontend.scorer import SWEEP_COUNT, BinScorer
from sensing.fixed_point import QUARTILE_DENOMINATOR, FrontEndConfig
from sim.tests.blocks.bench import pulse_signal, run_testbench


def compute_score(window):
    """Return the score of `window`, shape (packets, 2), using NumPy's quantiles."""
    differences = np.diff(window, axis=0, prepend=window[:1])
    lower, upper = np.quantile(differences, [0.25, 0.75], axis=0)
    return int(((QUARTILE_DENOMINATOR * (upper - lower)) ** 2).sum())


@pytest.mark.parametrize("packet_count", [2, 7, 8, 9])
def test_scorer_matches_numpy_quantiles(packet_count):
    scorer = BinScorer(FrontEndConfig(1, packet_count, 1, 1, 1, 1))
    rng = np.random.default_rng(0)
    shape = (packet_count, 2)
    windows = [
        rng.integers(-(2**15), 2**15, shape),
        rng.integers(-2, 3, shape),
        np.resize([[-(2**15), 2**15 - 1], [2**15 - 1, -(2**15)]], shape),
        np.full(shape, 5),
    ]
    gap_cycles = max(scorer.sweep_gap_cycles, scorer.min_sweep_period - 2 * packet_count)

    async def check_scores(context):
        for window in windows:
            for sweep in range(SWEEP_COUNT):
                await context.tick().repeat(gap_cycles)
                for packet, parts in enumerate(window.tolist()):
                    await context.tick()
                    beat = {"parts": parts, "sweep": sweep}
                    beat |= {"first": packet == 0, "last": packet == packet_count - 1}
                    context.set(scorer.i.payload, beat)
                    await pulse_signal(context, scorer.i.valid)
            await context.tick().repeat(scorer.latency - 1)
            assert context.get(scorer.o.valid)
            assert context.get(scorer.o.payload) == compute_score(window)

    run_testbench(scorer, check_scores)
