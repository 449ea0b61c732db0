"""The motion level and the Doppler spectrogram of a recording, computed in blocks."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import signal

from sensing import preprocessing
from sensing.framing import FrameBuffer
from sensing.packets import Packets, Recording, select_packets
from sensing.settings import DISC, PreprocessingConfig
from spikegate.support.arrays import NumpyArray

WINDOW_PACKETS = PreprocessingConfig.packets
WINDOW_HOP = PreprocessingConfig.window_hop

_READ_VALUES = 1 << 19  # complex values that are read at a time


@dataclass(frozen=True)
class Motion:
    """Measurements of the highest-scoring range bin of each window."""

    levels: NumpyArray  # its score, or NaN for an unusable window
    # The power of its first differences over that of their white component. Noise gives about 1.
    doppler_ratios: NumpyArray


def measure_motion(recording: Recording[Any], start: int, stop: int) -> Motion:
    """Measure the windows of packets `start` up to `stop`."""
    settings = _get_settings(recording)
    difference_gains = 1 - np.cos(2 * np.pi * np.fft.fftfreq(WINDOW_PACKETS))
    levels = [np.empty(0)]
    ratios = [np.empty(0)]
    for packets in _iter_blocks(select_packets(recording.cir, start, stop), WINDOW_HOP):
        windows = preprocessing.compute_windows(packets, settings)
        levels.append(np.where(windows.is_usable, windows.scores.max(axis=1), np.nan))
        power = _compute_power(windows.best_rows[:, 0] + 1j * windows.best_rows[:, 1])
        # The lower quartile is that of the noise, whose power is exponentially distributed.
        noise_power = np.quantile(power, 0.25, axis=1) / -np.log(0.75)
        ratios.append(
            (power * difference_gains).mean(axis=1) / np.where(noise_power, noise_power, 1)
        )
    return Motion(np.concatenate(levels), np.concatenate(ratios))


def compute_spectrogram(recording: Recording[Any], start: int, stop: int, hop: int) -> NumpyArray:
    """Return the power, (windows, Doppler frequencies), of packets `start` up to `stop`.

    Frequencies ascend from minus half the packet rate. The power is summed over the finite range
    bins.
    """
    settings = _get_settings(recording)
    blocks = [np.empty((0, WINDOW_PACKETS))]
    for packets in _iter_blocks(select_packets(recording.cir, start, stop), hop):
        used_packets = packets[:, settings.first_bin : settings.stop_bin]
        power = _compute_power(sliding_window_view(used_packets, WINDOW_PACKETS, axis=0)[::hop])
        blocks.append(power.sum(axis=1, where=np.isfinite(power)))
    return np.fft.fftshift(np.concatenate(blocks), axes=1)


def _compute_power(windows: NumpyArray) -> NumpyArray:
    """Return the power spectrum of the last axis, without its mean, which is the static clutter."""
    taper = signal.get_window("hann", WINDOW_PACKETS)
    with np.errstate(invalid="ignore"):
        return np.abs(np.fft.fft(taper * (windows - windows.mean(axis=-1, keepdims=True)))) ** 2


def _get_settings(recording: Recording[Any]) -> PreprocessingConfig:
    """Return settings that select the range bins that training uses by default."""
    settings = PreprocessingConfig(rows=1)
    if not recording.is_disc or recording.bins_per_antenna <= DISC.first_bin:
        return settings
    first_bin = DISC.first_bin * recording.antenna_count
    stop_bin = first_bin + DISC.used_bin_count * recording.antenna_count
    return replace(settings, first_bin=first_bin, stop_bin=stop_bin)


def _iter_blocks(cir: Packets, hop: int) -> Iterator[NumpyArray]:
    """Yield blocks of `cir` that together contain each window once."""
    buffer = FrameBuffer(WINDOW_PACKETS, hop)
    block_size = max(1, _READ_VALUES // max(1, cir.shape[1]))
    for start in range(0, len(cir), block_size):
        if len(packets := buffer.push(cir[start : start + block_size])):
            yield packets
