import numpy as np
import pytest

from rtl.frontend.scaler import MinMaxScaler
from sensing.fixed_point import CONSTANT_ROW_CODE
from sensing.settings import MAX_CODE
from sim.tests.blocks.bench import pulse_signal, run_testbench


def scale_row(row, mean, clamp):
    values = np.array(row) if clamp is None else (np.array(row) - mean).clip(-clamp, clamp)
    if np.ptp(values) == 0:
        return [CONSTANT_ROW_CODE] * len(row)
    return np.floor(MAX_CODE * (values - values.min()) / np.ptp(values) + 0.5).tolist()


@pytest.mark.parametrize("clamp", [None, 1, 150, 100_000])
def test_scaler_matches_model(clamp):
    scaler = MinMaxScaler(clamp)
    rows_and_means = [
        (np.random.default_rng(0).integers(-300, 300, 10).tolist(), 40),
        ([2**15 - 1, -(2**15), 0, 1], -(2**15)),
        ([7, 7, 7], 7),
        ([1, 0, 2], 1),  # the first code is a rounding tie
    ]

    async def check_rows(context):
        for row, mean in rows_and_means:
            context.set(scaler.mean, mean)
            for index, value in enumerate(row):
                context.set(scaler.value, value)
                context.set(scaler.first, index == 0)
                await context.tick().repeat(scaler.setup_cycles)
                await pulse_signal(context, scaler.measure)
            for value, expected in zip(row, scale_row(row, mean, clamp), strict=True):
                context.set(scaler.value, value)
                await context.tick().repeat(scaler.setup_cycles)
                await pulse_signal(context, scaler.scale)
                await context.tick().repeat(scaler.latency - 1)
                assert context.get(scaler.code) == expected

    run_testbench(scaler, check_rows)
