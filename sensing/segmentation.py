"""Cuts recordings of a repeated movement into clips of one length, and background sections."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sensing import motion, recordings
from sensing.clips import Clip
from sensing.labels import NO_ACTIVITY
from sensing.motion import WINDOW_HOP, WINDOW_PACKETS
from sensing.movements import (
    MIN_PEAK_RATIO,
    ExclusionReason,
    MotionAnalysis,
    analyze_motion,
    find_runs,
)
from sensing.preparation import ProgressWrapper, hide_progress
from sensing.settings import PreprocessingConfig
from sensing.timeline import (
    get_length,
    get_stop,
    is_background,
    list_boundaries,
    set_stop,
    split_clip,
)
from spikegate.support.arrays import NumpyArray

_MAX_MOVEMENT_WINDOWS = PreprocessingConfig.windows  # the longest sample that training derives
_MIN_CLIP_WINDOWS = 8
_LENGTH_MARGIN = 1.15  # of the clip length over the longest class's median duration
_MAX_MOVING_FRACTION = 0.75  # of a recording's windows
_MIN_REGULAR_FRACTION = 0.5  # of the moving windows, in movements of a regular size


@dataclass(frozen=True)
class ExcludedMovement:
    """Packets `start` up to `stop`, which are neither a clip nor background."""

    start: int
    stop: int
    exclusion_reason: ExclusionReason


@dataclass(frozen=True)
class SegmentedRecording:
    source: Clip  # its `stop` is set
    events: Sequence[Clip] = ()
    background: Sequence[Clip] = ()
    excluded: Sequence[ExcludedMovement] = ()
    failure: str | None = None  # why a recording of a movement has no clip


@dataclass(frozen=True)
class Segmentation:
    recordings: list[SegmentedRecording]
    clip_length: int | None  # packets; None if it was not given and there is no repetition

    @property
    def clips(self) -> list[Clip]:
        """The events and the background of each recording, in time order."""
        return [
            clip
            for recording in self.recordings
            for clip in sorted(
                [*recording.events, *recording.background], key=lambda clip: clip.start
            )
        ]


@dataclass(frozen=True)
class _AnalyzedRecording:
    source: Clip
    boundaries: list[int]
    is_usable: NumpyArray  # per window
    analysis: MotionAnalysis
    failure: str | None


def segment_recordings(
    sources: Sequence[Clip],
    *,
    clip_length: int | None = None,
    min_pause: int | None = None,
    progress: ProgressWrapper = hide_progress,
) -> Segmentation:
    """Cut each of `sources`, which repeats the movement of its label or is background throughout.

    Strokes that are less than `min_pause` packets apart are one movement. None estimates it for
    each recording, and a `clip_length` of None is estimated from the durations of the movements.
    """
    analyzed_recordings = [
        _analyze_recording(source, min_pause) for source in progress(sources, "Segmenting")
    ]
    clip_length = clip_length or _estimate_clip_length(analyzed_recordings)
    segmented_recordings = [
        _cut_recording(recording, clip_length or 0) for recording in analyzed_recordings
    ]
    return Segmentation(segmented_recordings, clip_length)


def _analyze_recording(source: Clip, min_pause: int | None) -> _AnalyzedRecording:
    with recordings.open_recording(source.path, source.selection) as recording:
        source = set_stop(source, len(recording.cir))
        boundaries = list_boundaries(recording)
        # Background needs no measurement, so its range is empty.
        stop = source.start if is_background(source) else get_stop(source)
        measured_motion = motion.measure_motion(recording, source.start, stop)
    for boundary in boundaries:
        if source.start < boundary < stop:
            measured_motion.levels[_select_windows(source, boundary, boundary)] = np.nan
    is_usable = np.isfinite(measured_motion.levels)
    analysis = analyze_motion(measured_motion, min_pause and min_pause / WINDOW_HOP)
    failure = _find_failure(analysis, int(is_usable.sum()))
    return _AnalyzedRecording(source, boundaries, is_usable, analysis, failure)


def _find_failure(analysis: MotionAnalysis, window_count: int) -> str | None:
    """Return why `analysis`, of `window_count` usable windows, shows no repetitions."""
    if window_count < _MIN_CLIP_WINDOWS:
        return (
            f"it has only {window_count} windows of {WINDOW_PACKETS} packets without NaN or a gap"
        )
    movements = analysis.movements
    durations = np.array([movement.stop - movement.start for movement in movements])
    is_regular = np.array(
        [movement.exclusion_reason in (None, ExclusionReason.CUT_OFF) for movement in movements],
        bool,
    )
    regular_durations = durations[is_regular & (durations <= _MAX_MOVEMENT_WINDOWS)]
    moving_fraction = durations.sum() / window_count if movements else analysis.doppler_fraction
    if (
        moving_fraction > _MAX_MOVING_FRACTION
        or regular_durations.sum() < _MIN_REGULAR_FRACTION * durations.sum()
    ):
        return "its movement is continuous or irregular, not repetitions with pauses between them"
    if not movements:
        return (
            f"it has no movement with a Doppler shift and {MIN_PEAK_RATIO:g} times the rest level"
        )
    return None


def _estimate_clip_length(analyzed_recordings: Sequence[_AnalyzedRecording]) -> int | None:
    """Return a whole number of windows that fits the class with the longest movements."""
    durations_by_label = defaultdict(list)
    for recording in analyzed_recordings:
        for movement in recording.analysis.movements:
            if not (recording.failure or movement.exclusion_reason):
                durations_by_label[recording.source.label].append(movement.stop - movement.start)
    if not durations_by_label:
        return None
    duration = max(np.median(durations) for durations in durations_by_label.values())
    window_count = max(_MIN_CLIP_WINDOWS, math.ceil(_LENGTH_MARGIN * duration))
    return PreprocessingConfig(windows=window_count).packets_per_sample


def _cut_recording(recording: _AnalyzedRecording, clip_length: int) -> SegmentedRecording:
    source = recording.source
    if is_background(source):
        return _cut_background_recording(recording, clip_length)
    if recording.failure:
        return SegmentedRecording(source, failure=recording.failure)

    movements = recording.analysis.movements
    centres = np.array([_get_packet_index(source, movement.centre) for movement in movements])
    strong_centres = centres[
        [movement.exclusion_reason != ExclusionReason.WEAK for movement in movements]
    ]
    is_background_window = recording.analysis.is_quiet.copy()
    events = []
    excluded = []
    for movement, centre in zip(movements, centres.tolist(), strict=True):
        start = centre - clip_length // 2
        stop = start + clip_length
        windows = _select_windows(source, start, stop)
        is_background_window[windows] = False
        is_background_window[movement.start : movement.stop] = False
        is_inside = source.start <= start and stop <= get_stop(source)
        exclusion_reason = movement.exclusion_reason
        if not (exclusion_reason or (is_inside and recording.is_usable[windows].all())):
            exclusion_reason = ExclusionReason.CUT_OFF
        if (
            not exclusion_reason
            and np.diff(np.searchsorted(strong_centres, [start, stop])).item() > 1
        ):
            exclusion_reason = ExclusionReason.CROWDED
        if exclusion_reason:
            first_packet = _get_packet_index(source, movement.start - 0.5)
            stop_packet = _get_packet_index(source, movement.stop - 0.5)
            excluded.append(ExcludedMovement(first_packet, stop_packet, exclusion_reason))
        else:
            events.append(replace(source, start=start, stop=stop))
    if len(events) <= sum(
        movement.exclusion_reason == ExclusionReason.CROWDED for movement in excluded
    ):
        failure = _describe_exclusions(excluded, clip_length)
        return SegmentedRecording(source, excluded=excluded, failure=failure)

    background = []
    for first_window, stop_window in find_runs(is_background_window).tolist():
        start = source.start + first_window * WINDOW_HOP
        stop = source.start + (stop_window - 1) * WINDOW_HOP + WINDOW_PACKETS
        if stop - start >= clip_length:
            background.append(replace(source, label=NO_ACTIVITY, start=start, stop=stop))
    return SegmentedRecording(source, events, background, excluded)


def _cut_background_recording(
    recording: _AnalyzedRecording, clip_length: int
) -> SegmentedRecording:
    background = [
        replace(clip, label=NO_ACTIVITY)
        for clip in split_clip(recording.source, recording.boundaries)
        if get_length(clip) >= clip_length
    ]
    failure = None if background else f"it has no {clip_length} consecutive packets for a clip"
    return SegmentedRecording(recording.source, background=background, failure=failure)


def _describe_exclusions(excluded: Sequence[ExcludedMovement], clip_length: int) -> str:
    if any(movement.exclusion_reason == ExclusionReason.CROWDED for movement in excluded):
        return f"its movements are too close together for clips of {clip_length} packets"
    return "its movements, or their clips, are cut off by an end, a gap or a session boundary"


def _get_packet_index(source: Clip, window_index: float) -> int:
    """Return the packet at the centre of the fractional `window_index` of `source`."""
    return source.start + round(window_index * WINDOW_HOP) + WINDOW_PACKETS // 2


def _select_windows(source: Clip, start: int, stop: int) -> slice:
    """Return the windows of `source` that end after packet `start` and start before `stop`."""
    first_window = (start - source.start - WINDOW_PACKETS) // WINDOW_HOP + 1
    return slice(max(0, first_window), math.ceil((stop - source.start) / WINDOW_HOP))
