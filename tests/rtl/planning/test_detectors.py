"""Plans and estimates for networks with spike counts and overlapping samples."""

from dataclasses import replace

import numpy as np
import pytest

from boards.catalog import LARGE_BOARD
from boards.protocol import InputSource
from rtl.planning.latency import estimate_latency, estimate_layer_cycles
from rtl.planning.peripherals import compute_front_end_cycles
from rtl.planning.rates import get_spike_rates, get_worst_rates, list_input_activities
from rtl.planning.resources import estimate_areas
from rtl.planning.selection import select_plan
from rtl.unrolled.stages.stage import InputActivity
from spikegate.support.errors import UserError
from tests.detectors import DetectorShape, make_detector

GESTURE_SHAPE = DetectorShape((8, 4), window_count=24, length=64, pool=64, hidden_counts=(32,))


def replace_layer(network, index, **fields):
    layers = list(network.layers)
    layers[index] = replace(layers[index], **fields)
    return replace(network, layers=tuple(layers))


def test_a_longer_hop_needs_fewer_accumulators():
    accumulator_counts = []
    for sample_hop in (1, 2, 24):
        network, _ = make_detector(replace(GESTURE_SHAPE, sample_hop=sample_hop), sample_count=1)
        plan = select_plan(network, source=InputSource.UART)
        accumulator_counts.append(plan.parallelism[0].accumulator_count)
    assert accumulator_counts[0] > accumulator_counts[1] > accumulator_counts[2]


def test_dense_layers_start_after_the_last_window():
    network, _ = make_detector(GESTURE_SHAPE, sample_count=1)
    plan = select_plan(network, source=InputSource.UART)
    rates = get_spike_rates(network, None)
    conv_cycles, _, *dense_cycles = estimate_layer_cycles(network, plan, rates)
    assert conv_cycles == GESTURE_SHAPE.sample_hop * 3 * 64
    tail_cycles = estimate_latency(network, plan, rates) - compute_front_end_cycles(network)
    assert tail_cycles == pytest.approx(max(dense_cycles), 0.15)


def test_only_a_detector_behind_the_front_end_has_a_window_buffer():
    def has_window_buffer(network, source):
        areas = estimate_areas(network, select_plan(network, source=source), LARGE_BOARD)
        return "window buffer" in [area.name for area in areas]

    detector, _ = make_detector(DetectorShape())
    classifier = replace(detector, about=replace(detector.about, event_rule=None))
    assert has_window_buffer(detector, InputSource.UART)
    assert not has_window_buffer(detector, InputSource.SAMPLES)
    assert not has_window_buffer(classifier, InputSource.UART)


def test_activity_is_that_of_the_counts():
    network, codes = make_detector(DetectorShape())
    network = replace_layer(network, 1, bias=np.array([10**6, 10**6, -(10**6)]))
    activity, _ = list_input_activities(network, get_spike_rates(network, codes))
    # Two channels count 0b1000, and one counts 0. The slowest count is 0b0111.
    assert (activity.bit_rate, activity.empty_beat_rate) == pytest.approx((2 / 12, 1 / 3))
    assert list_input_activities(network, get_worst_rates(network))[0] == InputActivity(3 / 4, 0)


def test_channel_count_must_be_that_of_the_encoder():
    network, _ = make_detector(DetectorShape())
    with pytest.raises(UserError, match="dense0: channel_count=9, except after a convolution"):
        select_plan(replace_layer(network, 2, channel_count=9))


def test_rows_of_overlapping_samples_must_not_span_windows():
    network, _ = make_detector(DetectorShape())
    network = replace_layer(network, 0, length=16, state_set_count=9)
    with pytest.raises(UserError, match=r"conv0: .* state_set_count=9 for 6 windows"):
        select_plan(network, source=InputSource.UART)
