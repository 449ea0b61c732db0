"""Data augmentation of clips: time warping, time shift, phase rotation and added noise."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from sensing.packets import Packets
from spikegate.support.arrays import NumpyArray

_MIN_SPEED = 0.6
_TIME_WARP_STD = 0.35  # of the logarithm of the speed
_TIME_WARP_KNOT_COUNT = 9
_PADDING_PACKETS = 8  # read beyond each end, for the interpolation
# The median magnitude of the first difference of complex white noise, over one component's std.
_MEDIAN_DIFFERENCE_PER_STD = 1.665


@dataclass(frozen=True)
class AugmentationLimits:
    """The upper limits of these fields of a random `Augmentation`."""

    speed: float = 1.7
    shift: float = 0.15  # in either direction
    noise_ratio: float = 1.0


@dataclass(frozen=True)
class Augmentation:
    """One transformation of a clip. The defaults leave it unchanged."""

    speed: float = 1.0  # mean playback rate
    shift: float = 0.0  # fraction of the clip's length, after resampling
    phase: float = 0.0  # radians
    time_warp: tuple[float, ...] = (0.0,)  # logarithm of the speed, at equally spaced knots
    noise_ratio: float = 0.0  # std of the added noise over that of the recording's noise
    spline_order: int = 1  # it determines the spectrum of the interpolated noise
    is_conjugated: bool = False  # this reverses the direction of motion, and so changes a class

    @classmethod
    def from_rng(cls, rng: np.random.Generator, limits: AugmentationLimits) -> Self:
        return cls(
            speed=float(np.exp(rng.uniform(*np.log([_MIN_SPEED, limits.speed])))),
            shift=rng.uniform(-limits.shift, limits.shift),
            phase=rng.uniform(0, 2 * np.pi),
            time_warp=tuple(rng.normal(0, _TIME_WARP_STD, _TIME_WARP_KNOT_COUNT)),
            noise_ratio=max(0.0, rng.uniform(-1, limits.noise_ratio)),
            spline_order=int(rng.choice([1, 3])),
        )

    def resample_clip(
        self, cir: Packets, start: int, stop: int, rng: np.random.Generator
    ) -> NumpyArray:
        """Return `stop - start` augmented packets of `cir`, centred on the middle of that range.

        `cir` is extended by reflection at both ends.
        """
        from scipy.interpolate import make_interp_spline

        times = self._compute_packet_times(start, stop)
        source_times = np.arange(
            int(times[0]) - _PADDING_PACKETS, int(times[-1]) + _PADDING_PACKETS
        )
        last_index = max(1, len(cir) - 1)
        indices = last_index - np.abs(source_times % (2 * last_index) - last_index)
        min_index = indices.min()
        source = cir[min_index : indices.max() + 1][indices - min_index]
        spline = make_interp_spline(source_times, source, self.spline_order, check_finite=False)
        resampled = spline(times)
        if self.noise_ratio:
            # Noise dominates the median difference between consecutive packets.
            median_difference = np.nanmedian(np.abs(np.diff(source, axis=0)))
            noise_std = self.noise_ratio * median_difference / _MEDIAN_DIFFERENCE_PER_STD
            noise = rng.standard_normal((*resampled.shape, 2)).view(complex)[..., 0]
            resampled += noise_std * noise
        if self.is_conjugated:
            resampled = resampled.conj()
        return resampled * np.exp(1j * self.phase)

    def _compute_packet_times(self, start: int, stop: int) -> NumpyArray:
        """Return the fractional source index of each output packet."""
        packet_count = stop - start
        knot_count = len(self.time_warp)
        centre = (start + stop - 1) / 2 + self.shift * packet_count * self.speed
        knot_positions = np.linspace(0, knot_count - 1, packet_count)
        speeds = np.exp(np.interp(knot_positions, range(knot_count), self.time_warp))
        times = np.cumsum(speeds) * (self.speed / speeds.mean())
        times += centre - (times[0] + times[-1]) / 2
        return times


@dataclass(frozen=True)
class ClipCopy:
    """One transformed copy of a clip. Ranges are the start and stop indices in its file."""

    augmentation: Augmentation
    index: int = 0  # the copies with one index form a training epoch
    bounds: tuple[int, int] | None = None  # of the packets that may be read; None is the session
    excerpt: tuple[int, int] | None = None  # replaces the clip's range; centred within it
