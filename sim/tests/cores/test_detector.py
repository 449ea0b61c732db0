"""Whole event detectors, from raw packets to events, against the golden model."""

from dataclasses import replace

import numpy as np
import pytest

from boards.protocol import InputSource
from quant import golden
from quant.ir.event_rule import EventRule
from quant.ir.front_end import get_front_end_config
from quant.ir.layers import Readout
from rtl.core import generate_core
from rtl.frontend.preprocessor import compute_window_cycles
from rtl.planning.selection import select_plan
from sensing import fixed_point
from sensing.settings import DISC_PACKET_RATE
from sim.cosim import CoSimulation
from sim.detector_stimulus import extend_detector_packets
from sim.expected_outputs import compute_recording_outputs
from sim.harness.streams import StimulusConfig
from sim.scoreboard import MismatchError
from sim.tests.detectors import RULE, make_sensing_detector
from sim.verification import generate_test_packets, verify_core
from tests.detectors import DetectorShape

GESTURE_SHAPE = DetectorShape((16, 4), window_count=39, length=64, pool=64, hidden_counts=(32, 32))
CLOCK_HZ = 112.5e6


def generate_front_end_core(network):
    return generate_core(network, select_plan(network, source=InputSource.UART))


def generate_recording(network, sample_count):
    packets = generate_test_packets(get_front_end_config(network), sample_count)
    return extend_detector_packets(network, packets)


CASES = {
    "hop divides the sample": lambda: make_sensing_detector(DetectorShape(sample_hop=2), clamp=150),
    "hop does not divide it": lambda: make_sensing_detector(
        DetectorShape(sample_hop=4, windows_per_step=3)
    ),
    "hop of 1, membrane readout": lambda: make_sensing_detector(
        DetectorShape(sample_hop=1, pool=2), replace(RULE, lookahead=0), Readout.MEMBRANE, clamp=9
    ),
    "hop above the sample": lambda: make_sensing_detector(
        DetectorShape(sample_hop=7, pool=2, interleaved=True), EventRule(lookahead=1), window_hop=9
    ),
}


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
def test_detector_matches_golden_model(name):
    network = CASES[name]()
    simulation = CoSimulation(network, generate_front_end_core(network), compare_conv_sums=True)
    packets = generate_recording(network, 60)
    results = simulation.run_raw(packets).sample_results
    assert {result.idle for result in results} == {False, True}
    assert sum(result.detection is not None for result in results) >= 3
    codes, _ = fixed_point.run_front_end(packets, get_front_end_config(network))
    for index, spikes in enumerate(golden.run(network, codes, spikes=True).spikes):
        np.testing.assert_array_equal([result.spikes[index] for result in results], spikes)

    last_cycle = sum(result.cycle_count for result in results)
    reset_cycles = np.geomspace(3, last_cycle, 12).astype(int).tolist()
    aborted_runs = [(simulation.build_stimulus(packets[::-1]), cycles) for cycles in reset_cycles]
    simulation.run_raw(packets, StimulusConfig(0.97, 0.998, aborted_runs, reset_cycles[-3:]))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("rule", "settings", "message"),
    [
        (replace(RULE, lookahead=3), {}, "the readout differs first at sample"),
        (RULE, {"clamp": 151}, "the front end differs first at sample 6, window 16"),
    ],
)
def test_verification_detects_a_core_with_other_parameters(rule, settings, message):
    network = make_sensing_detector(DetectorShape(), clamp=150)
    core = generate_front_end_core(network)
    assert verify_core(network, core) > 2 * (RULE.span + RULE.refractory_length)
    with pytest.raises(MismatchError, match=message):
        verify_core(make_sensing_detector(DetectorShape(), rule, **{"clamp": 150} | settings), core)


def test_stimulus_has_idle_samples_and_events():
    network = make_sensing_detector(DetectorShape())
    words = compute_recording_outputs(network, generate_recording(network, 1)).words
    assert {word.idle for word in words} == {False, True}
    assert sum(word.detection is not None for word in words) >= 2


@pytest.mark.slow
def test_110_bins_run_at_ten_times_real_time():
    """A hop of 1 window gives the classifier the least time for a sample."""
    network = make_sensing_detector(replace(GESTURE_SHAPE, sample_hop=1), bins=110, clamp=150)
    config = get_front_end_config(network)
    assert (config.packet_count, config.window_hop) == (64, 32)
    simulation = CoSimulation(network, generate_front_end_core(network))
    capture = simulation.run_raw(generate_test_packets(config, 12)).capture
    window_cycles = np.diff(capture.result_cycles).mean()
    assert window_cycles == pytest.approx(compute_window_cycles(config, network.layout.rows), 0.01)
    assert window_cycles <= CLOCK_HZ * config.window_hop / (10 * DISC_PACKET_RATE)
