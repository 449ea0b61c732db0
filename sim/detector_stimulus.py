"""Generates a recording that exercises an event detector's window buffer and decision rule."""

import math

import numpy as np

from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from sensing.fixed_point import FrontEndConfig
from sim.expected_outputs import compute_recording_outputs
from spikegate.support.arrays import NumpyArray

_TARGET_EVENT_COUNT = 2  # so that a whole refractory period is simulated
_MAX_SEED_COUNT = 16
_BUFFERED_SAMPLE_COUNT = 4  # the window buffer holds fewer than 2 samples, so it wraps twice
_KNOTS_PER_SAMPLE = 4  # of the target's piecewise linear trajectory
_MIN_AMPLITUDE = 100
_NOISE_FRACTION = 0.02  # of the target's amplitude


def extend_detector_packets(network: Network, packets: NumpyArray) -> NumpyArray:
    """Return `packets`, followed by a sample of zeros and by a moving target.

    Several trajectories are tried on the golden model, until one causes two events. If none does,
    the result has the one with the most.
    """
    rule = network.about.event_rule
    assert rule is not None
    config = get_front_end_config(network)
    stored_window_count = min(config.sample_hop, config.window_count)  # per hop
    sample_count = math.ceil(_BUFFERED_SAMPLE_COUNT * config.window_count / stored_window_count)
    sample_count += _TARGET_EVENT_COUNT * (rule.span + rule.refractory_length)
    zeros = np.zeros((config.count_packets(2), config.bin_count, 2), packets.dtype)
    recordings: dict[int, NumpyArray] = {}  # by event count
    for seed in range(_MAX_SEED_COUNT):
        target = _generate_moving_target(config, config.count_packets(sample_count), seed)
        recording = np.concatenate([packets, zeros, target])
        words = compute_recording_outputs(network, recording).words
        recordings.setdefault(sum(word.detection is not None for word in words), recording)
        if max(recordings) >= _TARGET_EVENT_COUNT:
            break
    return recordings[max(recordings)]


def _generate_moving_target(config: FrontEndConfig, packet_count: int, seed: int) -> NumpyArray:
    """Return int16 packets of an echo whose Doppler frequency, range and amplitude vary."""
    rng = np.random.default_rng(seed)
    knot_count = _KNOTS_PER_SAMPLE * packet_count // config.count_packets(1) + 1
    times = np.linspace(0, knot_count - 1, packet_count)[:, None]

    def draw_trajectory(low: float, high: float) -> NumpyArray:
        return np.asarray(np.interp(times, range(knot_count), rng.uniform(low, high, knot_count)))

    max_amplitude = max(_MIN_AMPLITUDE, 2 * math.sqrt(config.peak_threshold or 0))
    amplitude = max_amplitude * draw_trajectory(-0.5, 1).clip(min=0)
    phase = draw_trajectory(-np.pi / 2, np.pi / 2).cumsum(axis=0)
    distance = np.arange(config.bin_count) - draw_trajectory(0, config.bin_count - 1)
    echo = amplitude * np.exp(1j * phase - distance**2 / 4)
    packets = np.stack([echo.real, echo.imag], axis=-1)
    packets += rng.normal(0, _NOISE_FRACTION * max_amplitude, packets.shape)
    limits = np.iinfo(np.int16)
    return packets.clip(limits.min, limits.max).astype("<i2")
