"""Detects samples whose result would depend on an amplitude scale different from training's.

Min-max scaling makes preprocessing independent of the scale, with three exceptions: the peak
threshold of the activity detector, the clamp, and the front end's rounding to integers.
"""

import math
from dataclasses import replace

import numpy as np

from sensing import activity, preprocessing
from sensing.framing import FrameBuffer
from sensing.settings import PreprocessingConfig
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

# `noise_floor` is a low quantile, so that the quietest training scene is at the correct scale.
_NOISE_FLOOR_QUANTILE = 0.005
_MIN_NOISE_RATIO = 0.5  # of `noise_floor`
_MIN_NOISE_TO_GATE_RATIO = 0.3  # of `gate_peak`, in files that have no `noise_floor`
_EXTREME_FACTOR = 30  # this far below the minimum noise floor, movement need not be detected
_MOVEMENT_DEVIATIONS = 8  # white noise's score has a relative std of about 1 / sqrt(packets)
_MAX_CLAMPED_FRACTION = 0.35
_CLAMPED_MARGIN = 0.15  # above `clamped_fraction`
_MIN_PEAK_COUNTS = 4  # of a movement's peak score, in the front end's integers
_MAX_DIVISOR = 256  # the largest power of two that is detected as a divisor of integer input
# Approximate sizes of the subsets that `_find_interval_error` tests first.
_SUBSET_WINDOW_COUNT = 32
_SUBSET_DIFFERENCE_COUNT = 160
# White noise's score over its median first difference is 1.62; this has a margin for the estimate.
_SCORE_PER_DIFFERENCE = 1.4

_REMEDY = (
    "use the units of the training recordings or, for a trained network, "
    "recalibrate the thresholds with `quant.export --gate RECORDINGS` and use that --network"
)


def add_training_scale(
    settings: PreprocessingConfig, statistics: NumpyArray
) -> PreprocessingConfig:
    """Return `settings` with the scale of the training samples that have `statistics`."""
    noise_floor = float(np.quantile(statistics["noise_floor"], _NOISE_FLOOR_QUANTILE))
    clamped_fraction = float(statistics["clamped_fraction"].max())
    return replace(settings, noise_floor=noise_floor, clamped_fraction=clamped_fraction)


def find_scale_error(
    statistics: NumpyArray, settings: PreprocessingConfig, *, is_rounded: bool = False
) -> tuple[int, str] | None:
    """Return the index of the first sample that is at a wrong scale, and the cause.

    `statistics` has the dtype `preprocessing.STATISTICS`. `is_rounded` is true for the front end.
    """
    peak = statistics["peak"]
    noise_floor = statistics["noise_floor"]
    activities = preprocessing.get_activity(statistics)
    is_weak, is_uniform = activity.compare_thresholds(activities, settings)
    has_contrast = ~is_uniform & (peak > 0)  # a uniform sample is idle at every scale
    movement_factor = 1 + _MOVEMENT_DEVIATIONS / math.sqrt(settings.packets)
    has_movement = peak > movement_factor * statistics["best_bin_noise"]

    min_noise_floor = _get_min_noise_floor(settings)
    # Without a stored `noise_floor`, the minimum is an estimate and needs movement as evidence.
    is_conclusive = has_movement | (settings.noise_floor is not None)
    limit = np.where(is_conclusive, min_noise_floor, min_noise_floor / _EXTREME_FACTOR)
    is_too_small = is_weak & (noise_floor < limit)

    max_clamped = max(_MAX_CLAMPED_FRACTION, (settings.clamped_fraction or 0) + _CLAMPED_MARGIN)
    is_too_large = ~is_weak & (statistics["clamped_fraction"] > max_clamped)
    is_underflow = ~is_weak & has_movement & (peak * settings.gain < _MIN_PEAK_COUNTS) & is_rounded

    indices = np.flatnonzero(has_contrast & (is_too_small | is_too_large | is_underflow))
    if not len(indices):
        return None
    index = int(indices[0])
    if is_too_small[index]:
        return index, (
            f"the amplitude scale is below training's: the noise floor is {noise_floor[index]:.3g} "
            f"(expected at least {min_noise_floor:.3g}), and a signal with a peak score of "
            f"{peak[index]:.3g} is under the activity threshold of {settings.gate_peak:.3g}; "
            f"{_REMEDY}"
        )
    if is_too_large[index]:
        return index, (
            f"the amplitude scale is above training's: the clamp at {settings.clamp:g} limits "
            f"{statistics['clamped_fraction'][index]:.0%} of the values "
            f"(expected at most {max_clamped:.0%}); {_REMEDY}"
        )
    return index, (
        f"the amplitude scale is too small for the front end: at a gain of {settings.gain:g}, "
        f"the peak score is {peak[index] * settings.gain:.3g} counts; "
        "use the units of the training recordings"
    )


class ScaleMonitor:
    """Checks the scale of a stream of packets, in consecutive intervals of one sample's length.

    `is_rounded` is true for the front end. Errors number the packets from `first_packet`.
    """

    def __init__(
        self, settings: PreprocessingConfig, *, is_rounded: bool, first_packet: int = 0
    ) -> None:
        self._settings = settings
        self._is_rounded = is_rounded
        self._next_packet = first_packet
        self._restart_intervals()

    def check_block(self, cir: NumpyArray) -> None:
        """Refuse the complex packets `cir` if they complete an interval at a wrong scale.

        A refused block is not counted, and the packets before it affect no later check.
        """
        first_index = self._buffer.frame_count
        for index, interval in enumerate(self._buffer.push_frames(cir), first_index):
            if cause := _find_interval_error(interval, self._settings, self._is_rounded):
                start = self._first_packet + index * self._buffer.hop
                self._restart_intervals()
                raise UserError(f"from packet {start}, {cause}")
        self._next_packet += len(cir)

    def _restart_intervals(self) -> None:
        settings = self._settings
        self._first_packet = self._next_packet
        hop = settings.windows * settings.window_hop
        self._buffer = FrameBuffer(settings.packets_per_sample, hop)


def _find_interval_error(
    cir: NumpyArray, settings: PreprocessingConfig, is_rounded: bool
) -> str | None:
    """Return the cause if the packets `cir`, of one sample, are at a wrong scale.

    Subsets of the packets are tested first, so that input at the correct scale costs little time.
    """
    if settings.clamp is None:
        used_cir = cir[:, settings.first_bin : settings.stop_bin]
        stride = max(1, len(used_cir) // _SUBSET_DIFFERENCE_COUNT)
        with np.errstate(invalid="ignore"):
            differences = np.sort(np.abs(used_cir[1::stride] - used_cir[:-1:stride]), axis=0)
        min_score = max(_get_min_noise_floor(settings), _MIN_PEAK_COUNTS / settings.gain)
        if _SCORE_PER_DIFFERENCE * differences[len(differences) // 2].min() > min_score:
            return None
    cir = _drop_missing_packets(cir)
    if len(cir) < settings.packets:
        return None
    # A gain of 1 means that the training data were integers. Detect integers over a power of two.
    takes_integers = is_rounded and settings.gain == 1
    is_divided = takes_integers and not _is_integral(cir) and _is_integral(_MAX_DIVISOR * cir)
    for stride in sorted({max(1, settings.windows // _SUBSET_WINDOW_COUNT), 1}, reverse=True):
        subset_settings = replace(settings, window_hop=stride * settings.window_hop)
        subset_settings = replace(subset_settings, windows=subset_settings.count_windows(len(cir)))
        sample = next(preprocessing.iter_samples(cir, subset_settings))
        if not sample.is_usable:
            return None
        error = find_scale_error(sample.statistics.reshape(1), settings, is_rounded=is_rounded)
        noise_floor = sample.statistics["noise_floor"]
        if error is None and is_divided and 0 < noise_floor < _get_min_noise_floor(settings):
            return (
                f"the amplitude scale is below training's: the noise floor is {noise_floor:.3g}, "
                "and the front end would round away the values' binary fractions; "
                "use the units of the training recordings"
            )
        if error is None:
            return None
    return error[1] if error else None


def _drop_missing_packets(cir: NumpyArray) -> NumpyArray:
    """Return `cir` without packets of only zeros and NaN, which would lower the noise floor."""
    is_missing = ~np.isfinite(cir[:, 0]) | (cir[:, 0] == 0)  # one bin rules out most packets
    candidates = cir[is_missing]
    is_missing[is_missing] = (~np.isfinite(candidates) | (candidates == 0)).all(axis=1)
    return cir[~is_missing] if is_missing.any() else cir


def _is_integral(cir: NumpyArray) -> bool:
    return bool((cir == cir.round()).all())


def _get_min_noise_floor(settings: PreprocessingConfig) -> float:
    if settings.noise_floor is None:
        return _MIN_NOISE_TO_GATE_RATIO * (settings.gate_peak or 0)
    return _MIN_NOISE_RATIO * settings.noise_floor
