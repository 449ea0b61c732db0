import numpy as np

from rtl.frontend.clutter import ClutterEstimator
from rtl.lib.ram import Ram
from sensing.fixed_point import MAX_CLUTTER_SHIFT, FrontEndConfig
from sim.tests.blocks.bench import pulse_signal, run_testbench

UPDATE_CYCLES = 5


def test_clutter_estimator_matches_moving_average():
    config = FrontEndConfig(
        bin_count=3, packet_count=4, window_hop=4, window_count=1, row_count=1, sample_hop=1
    )
    estimator = ClutterEstimator(config)
    shifts = [*range(MAX_CLUTTER_SHIFT + 1), 0, 1]
    shape = (len(shifts), config.bin_count, config.packet_count)
    windows = np.random.default_rng(0).integers(-(2**15), 2**15, shape)
    windows[0] = -(2**15)
    windows[1] = 2**15 - 1

    async def check_means(context):
        sums = np.zeros(config.bin_count, np.int64)
        for shift, window in zip(shifts, windows, strict=True):
            context.set(estimator.shift, shift)
            for bin_index, values in enumerate(window.tolist()):
                context.set(estimator.bin, bin_index)
                for value in values:
                    context.set(estimator.i.payload, value)
                    await pulse_signal(context, estimator.i.valid)
                await pulse_signal(context, estimator.update)
                await context.tick().repeat(UPDATE_CYCLES - 1)
            sums += (window.sum(axis=1) - sums) >> shift
            for bin_index, expected in enumerate(sums >> config.mean_shift):
                context.set(estimator.bin, bin_index)
                await context.tick().repeat(Ram.latency)
                assert context.get(estimator.mean) == expected

    run_testbench(estimator, check_means)
