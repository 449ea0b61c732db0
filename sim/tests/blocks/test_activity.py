import numpy as np
import pytest

from rtl.frontend.activity import ActivityDetector
from rtl.frontend.scorer import SCORE_BITS
from sensing.fixed_point import CONTRAST_SHIFT, FrontEndConfig
from sim.tests.blocks.bench import pulse_signal, run_testbench

CYCLES_PER_SCORE = 6
HOLD_CYCLES = 3
MAX_LATENCY = 16
MAX_SCORE = 2**SCORE_BITS - 1
# Scores by window and bin: below, at and above a peak of 100, and a contrast of exactly 96.
SAMPLES = [
    [[0, 0, 0], [0, 0, 0]],
    [[100, 0, 0], [100, 0, 0]],
    [[0, 0, 0], [0, 0, 101]],
    [[200, 50, 50], [200, 50, 50]],
    [[200, 50, 50], [201, 50, 50]],
    [[MAX_SCORE] * 3] * 2,
    [[0, MAX_SCORE, 0]] * 2,
    [[500, 0, 0], [0, 500, 0]],
]


def is_idle(scores, config):
    if config.peak_threshold is not None and scores.max() <= config.peak_threshold:
        return True
    return (
        config.contrast_factor is not None
        and scores.sum(axis=0).max() * config.contrast_factor <= scores.sum() << CONTRAST_SHIFT
    )


@pytest.mark.parametrize("contrast", [None, 96])
@pytest.mark.parametrize("peak", [None, 100])
def test_activity_detector_matches_model(peak, contrast):
    config = FrontEndConfig(3, 4, 4, 2, 1, 2, peak_threshold=peak, contrast_factor=contrast)
    detector = ActivityDetector(config)

    async def check_samples(context):
        for sample in SAMPLES:
            for window_index, scores in enumerate(sample):
                context.set(detector.first_window, window_index == 0)
                await context.tick()
                for score in scores:
                    context.set(detector.i.payload, score)
                    await pulse_signal(context, detector.i.valid)
                    await context.tick().repeat(HOLD_CYCLES - 1)
                    context.set(detector.i.payload, 0)
                    await context.tick().repeat(CYCLES_PER_SCORE - HOLD_CYCLES)
            await context.tick().repeat(MAX_LATENCY - CYCLES_PER_SCORE)
            assert context.get(detector.idle) == is_idle(np.array(sample), config), sample
            await pulse_signal(context, detector.clear)

    run_testbench(detector, check_samples)
