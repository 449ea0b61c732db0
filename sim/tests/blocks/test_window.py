import numpy as np
import pytest

from rtl.lib.window import SlidingWindow
from sim.tests.blocks.bench import INPUT_STALLS, NO_STALLS, check_stream, pack_fields


@pytest.mark.parametrize("buffered", [True, False])
@pytest.mark.parametrize(("kernel_size", "row_length"), [(3, 8), (9, 3)])
def test_window_pads_each_row_without_idle_cycles(kernel_size, row_length, buffered):
    rows = np.random.default_rng(0).integers(1, 16, (25, row_length))
    padded_rows = np.pad(rows, [(0, 0), (kernel_size // 2,) * 2])
    expected = [
        pack_fields(row[start : start + kernel_size], 4)
        for row in padded_rows
        for start in range(row_length)
    ]
    window = SlidingWindow(4, kernel_size, row_length, buffered=buffered)
    cycle_count = check_stream(window, rows.ravel(), expected, [NO_STALLS, INPUT_STALLS])
    assert cycle_count == rows.size - 1 + window.latency
