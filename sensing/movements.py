"""Finds the repetitions of a movement in the motion levels of one recording.

Indices and durations count windows. The thresholds are relative to the recording's own levels and
durations, so they do not depend on the amplitude scale.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from enum import StrEnum

import numpy as np
from scipy import ndimage, signal

from sensing.motion import Motion
from spikegate.support.arrays import NumpyArray

MIN_PEAK_RATIO = 2.0  # of a stroke's level over the rest level

# If nearly all windows have a Doppler shift, a lower peak is a variation of continuous movement.
_CONTINUOUS_DOPPLER_FRACTION = 0.9
_MIN_CONTINUOUS_PEAK_RATIO = 3.0
_SMOOTHING_WINDOWS = 5
_MIN_DOPPLER_RATIO = 1.5
_REST_QUANTILE = 0.15
_MAX_DYNAMIC_RANGE = 1e4  # it bounds the rest level of a recording without noise
# Fractions of the range from the rest level to the typical peak, on a logarithmic scale.
_STROKE_FRACTION = 0.55
_QUIET_FRACTION = 0.35
_MAX_QUIET_RATIO = 1.5  # of a quiet level over the rest level
# By default, two strokes are one movement if their pause is shorter than both of these.
_MAX_PAUSE_FRACTION = 0.3  # of the typical pause
_MAX_PAUSE_STROKES = 3.0  # typical stroke durations
# Limits of a repetition, relative to the typical movement.
_MIN_AREA_RATIO = 0.4
_MAX_PEAK_RATIO = 5.0
_MAX_DURATION_RATIO = 2.0


class ExclusionReason(StrEnum):
    """Why a movement gets no clip."""

    CUT_OFF = "cut off"
    WEAK = "weak"
    STRONG = "strong"
    LONG = "long"
    CROWDED = "crowded"


@dataclass(frozen=True)
class Movement:
    start: int
    stop: int
    centre: float  # the centroid of the level
    exclusion_reason: ExclusionReason | None = None


@dataclass(frozen=True)
class MotionAnalysis:
    movements: list[Movement]
    is_quiet: NumpyArray  # per window
    doppler_fraction: float  # of the windows, whose spectrum is not that of white noise


def analyze_motion(motion: Motion, min_pause: float | None = None) -> MotionAnalysis:
    """Find the movements in `motion`.

    Strokes that are less than `min_pause` apart are one movement. None estimates it.
    """
    is_usable = np.isfinite(motion.levels)
    if not motion.levels[is_usable].any():
        return MotionAnalysis([], is_usable, 0)
    log_levels = _compute_log_levels(motion.levels, is_usable)
    # A strong static echo has bursts of phase noise, which are as high as a movement.
    has_doppler = _smooth_values(motion.doppler_ratios, is_usable) > _MIN_DOPPLER_RATIO
    doppler_fraction = float(has_doppler[is_usable].mean())
    peak = _estimate_typical_peak(log_levels, has_doppler)
    is_continuous = doppler_fraction > _CONTINUOUS_DOPPLER_FRACTION
    if peak is None or (is_continuous and peak < np.log(_MIN_CONTINUOUS_PEAK_RATIO)):
        return MotionAnalysis([], is_usable, doppler_fraction)
    strokes = find_runs(has_doppler & (log_levels > _STROKE_FRACTION * peak))
    if min_pause is None:
        min_pause = _estimate_min_pause(strokes, len(log_levels))
    stroke_groups = np.split(strokes, np.flatnonzero(_get_pauses(strokes) >= min_pause) + 1)

    extents = np.array([(group[0, 0], group[-1, 1]) for group in stroke_groups])
    areas = np.array([log_levels[start:stop].sum() for start, stop in extents])
    min_area = _MIN_AREA_RATIO * _compute_typical_value(areas, areas)
    max_duration = _MAX_DURATION_RATIO * _compute_typical_value(np.diff(extents)[:, 0], areas)
    # A movement this near to an end may have another stroke beyond it.
    inner_pauses = np.concatenate([_get_pauses(group) for group in stroke_groups])
    margin = 1 + (int(np.median(inner_pauses)) if len(inner_pauses) else 0)

    movements = []
    for group in stroke_groups:
        for start, stop in _split_long_movement(group, max_duration):
            weights = log_levels[start:stop]
            exclusion_reason = None
            if not _is_range_usable(is_usable, start - margin, stop + margin):
                exclusion_reason = ExclusionReason.CUT_OFF
            elif stop - start > max_duration:
                exclusion_reason = ExclusionReason.LONG
            elif weights.sum() < min_area:
                exclusion_reason = ExclusionReason.WEAK
            elif weights.max() > peak + np.log(_MAX_PEAK_RATIO):
                exclusion_reason = ExclusionReason.STRONG
            centre = float(np.average(np.arange(start, stop), weights=weights))
            movements.append(Movement(start, stop, centre, exclusion_reason))
    max_quiet_level = min(_QUIET_FRACTION * peak, np.log(_MAX_QUIET_RATIO))
    is_quiet = is_usable & (log_levels < max_quiet_level)
    return MotionAnalysis(movements, is_quiet, doppler_fraction)


def find_runs(mask: NumpyArray) -> NumpyArray:
    """Return the start and the stop, (runs, 2), of each run of true values in `mask`."""
    return np.flatnonzero(np.diff(mask, prepend=False, append=False)).reshape(-1, 2)


def _is_range_usable(is_usable: NumpyArray, start: int, stop: int) -> bool:
    """Return whether windows `start` up to `stop` all exist and are usable."""
    return start >= 0 and stop <= len(is_usable) and bool(is_usable[start:stop].all())


def _smooth_values(values: NumpyArray, is_usable: NumpyArray) -> NumpyArray:
    """Return the moving average of `values`, which are interpolated in unusable windows."""
    indices = np.arange(len(values))
    filled_values = np.interp(indices, indices[is_usable], values[is_usable])
    return ndimage.convolve1d(filled_values, np.ones(_SMOOTHING_WINDOWS)) / _SMOOTHING_WINDOWS


def _compute_log_levels(levels: NumpyArray, is_usable: NumpyArray) -> NumpyArray:
    """Return the logarithm of the smoothed `levels` over the rest level, and at least 0."""
    smoothed = _smooth_values(levels, is_usable)
    rest_level = np.quantile(smoothed[is_usable], _REST_QUANTILE)
    rest_level = max(rest_level, smoothed.max() / _MAX_DYNAMIC_RANGE)
    return np.log(np.maximum(smoothed / rest_level, 1))


def _estimate_typical_peak(log_levels: NumpyArray, has_doppler: NumpyArray) -> float | None:
    """Return the typical height of the prominent peaks, or None if there is none."""
    indices, properties = signal.find_peaks(
        np.pad(log_levels, 1), height=np.log(MIN_PEAK_RATIO), prominence=0
    )
    heights = properties["peak_heights"]
    heights = heights[has_doppler[indices - 1] & (properties["prominences"] > heights / 2)]
    return _compute_typical_value(heights, np.expm1(heights)) if len(heights) else None


def _estimate_min_pause(strokes: NumpyArray, window_count: int) -> float:
    """Return the shortest pause that separates two movements."""
    # The shorter end stands in for a pause where there are few repetitions.
    end_pause = max(1, min(strokes[0, 0], window_count - strokes[-1, 1]))
    pauses = np.append(_get_pauses(strokes), end_pause)
    durations = np.diff(strokes)[:, 0]
    return min(
        _MAX_PAUSE_FRACTION * _compute_typical_value(pauses, pauses),
        _MAX_PAUSE_STROKES * _compute_typical_value(durations, durations),
    )


def _split_long_movement(strokes: NumpyArray, max_duration: float) -> Iterator[tuple[int, int]]:
    """Yield the extent of `strokes`, divided at the longest pauses until it fits `max_duration`."""
    pending_groups = [strokes]
    while pending_groups:
        group = pending_groups.pop()
        start = int(group[0, 0])
        stop = int(group[-1, 1])
        if stop - start <= max_duration or len(group) == 1:
            yield start, stop
        else:
            pending_groups += reversed(np.split(group, [_get_pauses(group).argmax() + 1]))


def _get_pauses(strokes: NumpyArray) -> NumpyArray:
    return strokes[1:, 0] - strokes[:-1, 1]


def _compute_typical_value(values: NumpyArray, weights: NumpyArray) -> float:
    """Return a weighted median that neither many small `weights` nor a few large ones dominate."""
    if len(weights) > 2:
        weights = np.minimum(weights, np.quantile(weights, 0.9, method="lower"))
    return float(np.quantile(values, 0.5, weights=weights, method="inverted_cdf"))
