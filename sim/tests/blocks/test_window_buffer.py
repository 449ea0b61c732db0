"""`WindowBuffer` against slices of a list."""

import numpy as np
import pytest
from amaranth import ResetInserter, Signal

from rtl.unrolled.window_buffer import WindowBuffer, WindowBufferConfig
from sim.tests.blocks.bench import check_stream, pulse_signal, run_testbench

WIDTH = 6


def make_beats(config, window_count, seed=0):
    beat_count = window_count * config.beats_per_window
    return np.random.default_rng(seed).integers(0, 2**WIDTH, beat_count).tolist()


def slice_samples(config, beats):
    """Return the beats of every complete sample in `beats`."""
    size = config.window_count * config.beats_per_window
    starts = range(0, len(beats) - size + 1, config.sample_hop * config.beats_per_window)
    return [beat for start in starts for beat in beats[start : start + size]]


async def exchange_beats(context, dut, beats, cycle_count, *, input_period=1, output_ready=True):
    """Offer one of `beats` every `input_period` cycles. Return the accepted count and outputs."""
    accepted_count = 0
    outputs = []
    context.set(dut.o.ready, output_ready)
    for cycle in range(cycle_count):
        input_valid = accepted_count < len(beats) and cycle % input_period == 0
        context.set(dut.i.valid, input_valid)
        context.set(dut.i.payload, beats[accepted_count] if input_valid else 0)
        *_, input_ready, output_valid, payload = await context.tick().sample(
            dut.i.ready, dut.o.valid, dut.o.payload
        )
        accepted_count += input_valid and input_ready
        if output_valid and output_ready:
            outputs.append(payload)
    context.set(dut.i.valid, 0)
    return accepted_count, outputs


@pytest.mark.parametrize(
    ("beats_per_window", "window_count", "sample_hop"),
    [(4, 4, 1), (3, 5, 2), (2, 4, 3), (2, 4, 4), (3, 2, 3), (1, 3, 7), (1, 1, 1), (1, 1, 2)],
)
def test_every_complete_sample_is_output(beats_per_window, window_count, sample_hop):
    config = WindowBufferConfig(WIDTH, beats_per_window, window_count, sample_hop)
    beats = make_beats(config, 26)
    check_stream(WindowBuffer(config), beats, slice_samples(config, beats))


@pytest.mark.parametrize("sample_hop", [1, 3, 6])
def test_long_samples_are_stored_in_wide_words(sample_hop, monkeypatch):
    monkeypatch.setattr("rtl.unrolled.window_buffer._MAX_DEPTH", 8)
    config = WindowBufferConfig(WIDTH, 6, 4, sample_hop)
    assert (config.memory.depth, config.memory.width) == (8, 3 * WIDTH)
    beats = make_beats(config, 16)
    check_stream(WindowBuffer(config), beats, slice_samples(config, beats))


def test_latency_from_the_last_window():
    config = WindowBufferConfig(WIDTH, 3, 5, 2)
    beats = make_beats(config, 5)
    cycle_count = check_stream(WindowBuffer(config), beats, beats)
    assert cycle_count == 2 * (len(beats) - 1) + WindowBuffer.latency


def test_input_never_stalls_if_a_sample_is_output_within_one_hop():
    config = WindowBufferConfig(WIDTH, 4, 8, 2)
    assert config.memory.depth == config.beats_per_sample
    dut = WindowBuffer(config)
    beats = make_beats(config, 30)

    async def check_input_rate(context):
        accepted_count, _ = await exchange_beats(
            context, dut, beats, 5 * len(beats), input_period=5
        )
        assert accepted_count == len(beats)

    run_testbench(dut, check_input_rate)


@pytest.mark.parametrize("sample_hop", [2, 5])
@pytest.mark.parametrize("output_ready", [False, True])
def test_reset_discards_the_stored_windows(sample_hop, output_ready, monkeypatch):
    monkeypatch.setattr("rtl.unrolled.window_buffer._MAX_DEPTH", 8)
    config = WindowBufferConfig(WIDTH, 4, 3, sample_hop)
    dut = WindowBuffer(config)
    reset = Signal()
    discarded = make_beats(config, 12, seed=1)
    beats = make_beats(config, 9)

    async def check_restarts(context):
        for reset_cycle in range(1, 40, 3):
            await exchange_beats(context, dut, discarded, reset_cycle, output_ready=output_ready)
            await pulse_signal(context, reset)
            _, outputs = await exchange_beats(context, dut, beats, 90)
            assert outputs == slice_samples(config, beats)

    run_testbench(ResetInserter(reset)(dut), check_restarts)
