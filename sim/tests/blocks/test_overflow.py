import numpy as np

from rtl.frontend.overflow import OverflowHandler
from sim.tests.blocks.bench import run_testbench

DRAIN_CYCLES = 50


def run_handler(backlog_bits, input_valid, output_ready):
    """Send consecutive integers. Return the output values, their gap flags and the drop count."""
    handler = OverflowHandler(backlog_bits)
    outputs = []
    drop_count = 0
    schedule = [*zip(input_valid, output_ready, strict=True), *[(0, 1)] * DRAIN_CYCLES]

    async def drive_handler(context):
        nonlocal drop_count
        word_count = 0
        for valid, ready in schedule:
            context.set(handler.i.valid, int(valid))
            context.set(handler.i.payload, {"parts": [word_count, 0]})
            context.set(handler.o.ready, int(ready))
            word_count += int(valid)
            if ready and context.get(handler.o.valid):
                word = context.get(handler.o.payload)
                outputs.append((word.parts[0], word.gap))
            await context.tick()
            drop_count += context.get(handler.dropped)

    run_testbench(handler, drive_handler)
    values, gaps = np.array(outputs).T
    np.testing.assert_array_equal(values[gaps == 0], np.flatnonzero(gaps == 0))
    return values, gaps, drop_count


def test_each_dropped_word_is_replaced_by_a_gap():
    input_valid, output_ready = np.random.default_rng(0).random((2, 1000)) < [[0.3], [0.7]]
    values, gaps, drop_count = run_handler(24, input_valid, output_ready)
    assert len(values) == input_valid.sum()
    assert 10 < gaps.sum() < len(gaps)
    assert gaps.sum() == drop_count


def test_backlog_overflow_marks_all_later_words():
    input_valid = [1] * 30 + [1, 0, 0] * 150
    output_ready = [1] * 15 + [0] * 15 + [1] * 450
    _, gaps, _ = run_handler(3, input_valid, output_ready)
    assert not gaps[:15].any()
    assert gaps[15:].all() and len(gaps) > 150
