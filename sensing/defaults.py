"""Derives the default preprocessing settings from a training set."""

import logging
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import groupby, pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from sensing import recordings
from sensing.clips import Clip
from sensing.packets import Recording
from sensing.settings import DISC, PREPROCESSING_SCHEMA, PreprocessingConfig
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

# The front end scales a recording's peak to at most this, which leaves a factor of 8 of headroom.
_PEAK_COUNTS = 4096
_MAX_WINDOWS_PER_STEP = 8
_MIN_STEPS = 8  # a class's spike count is at most the step count, so fewer steps give many ties
_MAX_STEPS = 32
# A clip is an outlier if it is shorter than this fraction of this quantile of the clip lengths.
_OUTLIER_FRACTION = 0.5
_OUTLIER_QUANTILE = 0.1

_logger = logging.getLogger(__name__)


def derive_preprocessing_config(clips: Sequence[Clip], **overrides: Any) -> PreprocessingConfig:
    """Return DISC's settings for DISC. Other recordings get all their bins and no clamp.

    A sample fits in the shortest clip. `overrides`, indexed by stored key, take precedence.
    Their `first_bin` and `stop_bin` apply to each antenna.
    """
    recording = recordings.read_recording(clips[0].path, clips[0].selection)
    bin_count = recording.cir.shape[1]
    is_disc = recording.is_disc
    defaults = DISC
    if not is_disc:
        defaults = PreprocessingConfig(
            packet_rate=recording.packet_rate,
            range_start=recording.range_start,
            range_step=recording.range_step,
        )
    stored = PREPROCESSING_SCHEMA.encode(defaults) | overrides
    settings = PREPROCESSING_SCHEMA.decode(stored, "preprocessing")
    settings = _apply_antennas(settings, clips, recording.antenna_count)
    if not is_disc:
        _warn_if_transposed(clips[0], recording)
        used_bin_count = len(range(bin_count)[settings.first_bin : settings.stop_bin])
        settings = replace(
            settings,
            rows=overrides.get("rows", max(1, min(settings.rows, used_bin_count))),
            bins=bin_count if settings.stop_bin is None else None,
        )
    if gain := _select_gain(recording.cir):
        settings = replace(settings, gain=gain)
    if "windows" not in overrides and not (is_disc and _is_untrimmed_disc(clips, settings)):
        settings = replace(settings, windows=_select_window_count(clips, settings))
    return replace(settings, sample_hop=overrides.get("sample_hop", max(1, settings.windows // 2)))


def select_step_count(window_count: int) -> int:
    """Return the smallest step count that divides `window_count` into steps of at most 8 windows.

    It is at least 8, or `window_count` if that is less.
    """
    windows_per_step = max(
        size
        for size in range(1, _MAX_WINDOWS_PER_STEP + 1)
        if size == 1 or (window_count % size == 0 and window_count // size >= _MIN_STEPS)
    )
    return window_count // windows_per_step


def _apply_antennas(
    settings: PreprocessingConfig, clips: Sequence[Clip], antenna_count: int
) -> PreprocessingConfig:
    """Record the antennas of `clips`, and convert the bin range of one antenna to columns."""
    if antenna_count > 1:
        return replace(
            settings,
            first_bin=settings.first_bin * antenna_count,
            stop_bin=settings.stop_bin and settings.stop_bin * antenna_count,
            antenna_count=antenna_count,
        )
    antenna = clips[0].selection.antenna
    if isinstance(antenna, int) and all(clip.selection.antenna == antenna for clip in clips):
        return replace(settings, antenna=antenna)
    return settings


def _warn_if_transposed(clip: Clip, recording: Recording[Any]) -> None:
    if recording.bins_per_antenna > len(recording.cir):
        _logger.warning(
            "%s has more range bins (%d) than packets (%d); its axes may be transposed",
            clip.path,
            recording.bins_per_antenna,
            len(recording.cir),
        )


def _select_gain(cir: NumpyArray) -> float | None:
    """Return a power of two for the front end's input, or None if `cir` fits int16 as it is."""
    limits = np.iinfo(np.int16)
    if all(
        (component == component.round().clip(limits.min, limits.max)).all()
        for component in (cir.real, cir.imag)
    ):
        return None
    peak = np.abs(cir).max(where=np.isfinite(cir), initial=0)
    return float(2 ** np.floor(np.log2(_PEAK_COUNTS / peak))) if peak > 0 else None


def _is_untrimmed_disc(clips: Sequence[Clip], settings: PreprocessingConfig) -> bool:
    """Return whether no clip has a `stop`, and at least one spans a sample.

    DISC has recordings as short as one window, so it keeps the paper's sample length.
    """
    return all(clip.stop is None for clip in clips) and any(
        length >= settings.packets_per_sample for length in _iter_clip_lengths(clips, settings)
    )


def _select_window_count(clips: Sequence[Clip], settings: PreprocessingConfig) -> int:
    """Return the window count that fits the shortest of `clips`. Refuse a short outlier."""
    lengths = np.array(list(_iter_clip_lengths(clips, settings)))
    min_length = int(lengths.min())
    shortest_clip = clips[int(lengths.argmin())]
    if min_length < settings.packets:
        raise UserError(
            f"{shortest_clip}: has {min_length} packets, and one window takes "
            f"{settings.packets}; lengthen or remove the clip, or reduce --packets"
        )
    quantile_length = int(np.quantile(lengths, _OUTLIER_QUANTILE, method="higher"))
    typical_length = min(quantile_length, settings.packets_per_sample)
    window_count = _fit_windows(min_length, settings)
    if min_length < _OUTLIER_FRACTION * typical_length:
        raise UserError(
            f"{shortest_clip}: has {min_length} packets, and most clips have at least "
            f"{typical_length}; lengthen or remove it, or give --windows {window_count} "
            "to make every sample that short, "
            f"or --windows {_fit_windows(typical_length, settings)} to skip it"
        )
    return window_count


def _fit_windows(packet_count: int, settings: PreprocessingConfig) -> int:
    """Return the most windows within `packet_count` that divide into at most `_MAX_STEPS` steps."""
    limit = min(DISC.windows, settings.count_windows(packet_count))
    return max(count for count in range(1, limit + 1) if select_step_count(count) <= _MAX_STEPS)


def _iter_clip_lengths(clips: Sequence[Clip], settings: PreprocessingConfig) -> Iterator[int]:
    """Yield each clip's packet count in its longest session, since no sample spans two."""
    for (path, selection), source_clips in groupby(clips, attrgetter("path", "selection")):
        with recordings.open_recording(path, selection, settings.default_antenna) as recording:
            packet_count = len(recording.cir)
            sessions = list(pairwise([*recording.session_starts, packet_count]))
        for clip in source_clips:
            stop = packet_count if clip.stop is None else clip.stop
            if max(clip.start, stop) > packet_count:
                raise UserError(f"{clip}: the recording has only {packet_count} packets")
            yield max(
                min(session_stop, stop) - max(session_start, clip.start)
                for session_start, session_stop in sessions
            )
