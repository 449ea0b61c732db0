"""Relates clips to the continuous recordings that they were cut from."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate, groupby, pairwise
from typing import Any

from sensing import recordings
from sensing.clips import Clip
from sensing.labels import NO_ACTIVITY
from sensing.packets import Recording
from sensing.selection import ALL_ANTENNAS
from spikegate.support.errors import UserError

# The fraction of each recording that precedes groups 2 and 3 of `split_by_time`.
_TIME_SPLIT_FRACTIONS = (0.6, 0.8)


@dataclass(frozen=True)
class RecordingSection:
    """Consecutive packets of one group, with no gap or session boundary, and their events."""

    clip: Clip  # its `stop` is set, and it has no label
    events: tuple[Clip, ...]  # the clips that are centred in it, without background; `stop` is set
    packet_rate: float | None = None  # Hz, if the recording states it


def is_background(clip: Clip) -> bool:
    return clip.label.casefold() == NO_ACTIVITY


def list_sections(clips: Sequence[Clip]) -> list[RecordingSection]:
    """Divide the whole recordings of `clips` among the clips' groups.

    Two groups in one recording meet midway between their nearest clips. Of a recording with only
    background clips, the unlisted packets are omitted.
    """
    sections: list[RecordingSection] = []
    for source_clips, boundaries, packet_rate in _group_by_recording(clips):
        if all(map(is_background, source_clips)):
            parts = (part for clip in source_clips for part in split_clip(clip, boundaries))
            sections += (
                RecordingSection(replace(part, label=""), (), packet_rate) for part in parts
            )
            continue
        runs = [list(run) for _, run in groupby(source_clips, lambda clip: clip.group)]
        run_stops = accumulate((max(map(get_stop, run)) for run in runs), max)
        midpoints = [
            (stop + run[0].start) // 2 for stop, run in zip(run_stops, runs[1:], strict=False)
        ]
        limits = pairwise([0, *midpoints, boundaries[-1]])
        for run, (start, stop) in zip(runs, limits, strict=True):
            run_events = sorted((clip for clip in run if not is_background(clip)), key=get_centre)
            for clip in split_clip(replace(run[0], label="", start=start, stop=stop), boundaries):
                events = tuple(event for event in run_events if _is_centred_in(event, clip))
                sections.append(RecordingSection(clip, events, packet_rate))
    return sections


def split_by_time(clips: Sequence[Clip]) -> list[Clip]:
    """Assign the first 60% of each recording to group 1, the next 20% to 2 and the rest to 3.

    A background clip, or a clip of a whole recording, is cut at the boundaries. Any other clip
    belongs to the group of its centre, and is omitted if it shares packets with an earlier group.
    """
    split_clips = []
    for source_clips, boundaries, _ in _group_by_recording(clips):
        packet_count = boundaries[-1]
        cuts = [round(fraction * packet_count) for fraction in _TIME_SPLIT_FRACTIONS]
        earlier_stop = 0  # of the last clip of the earlier groups
        for group_index in range(len(cuts) + 1):
            group_clips = []
            for clip in source_clips:
                is_divisible = is_background(clip) or get_length(clip) == packet_count
                for part in split_clip(clip, [*cuts, earlier_stop]) if is_divisible else [clip]:
                    is_in_group = bisect_right(cuts, get_centre(part)) == group_index
                    if is_in_group and part.start >= earlier_stop:
                        group_clips.append(replace(part, group=str(group_index + 1)))
            split_clips += group_clips
            earlier_stop = max([earlier_stop, *map(get_stop, group_clips)])
    return split_clips


def split_at_boundaries(clips: Sequence[Clip]) -> list[Clip]:
    """Return the parts of `clips` between their recordings' session starts and gaps."""
    return [
        part
        for source_clips, boundaries, _ in _group_by_recording(clips)
        for clip in source_clips
        for part in split_clip(clip, boundaries)
    ]


def list_boundaries(recording: Recording[Any]) -> list[int]:
    """Return the packet indices of the session starts, the gaps and the end, in order."""
    gap_indices = [gap.packet_index for gap in recording.gaps]
    return sorted({*recording.session_starts, *gap_indices, len(recording.cir)})


def split_clip(clip: Clip, packet_indices: Sequence[int]) -> list[Clip]:
    """Return the non-empty parts of `clip`, which is cut before each of `packet_indices`."""
    cuts = sorted(index for index in packet_indices if clip.start < index < get_stop(clip))
    limits = pairwise([clip.start, *cuts, get_stop(clip)])
    return [replace(clip, start=start, stop=stop) for start, stop in limits if start < stop]


def scale_clip(clip: Clip, first_packet: int, speed: float) -> Clip:
    """Return `clip` in a playback that begins at `first_packet`. Its length is unchanged."""
    offset = get_centre(clip) - first_packet
    shift = round(offset / speed) - offset
    return replace(clip, start=clip.start + shift, stop=get_stop(clip) + shift)


def set_stop(clip: Clip, packet_count: int) -> Clip:
    """Return `clip` with its `stop` set. Refuse it if it exceeds a recording of `packet_count`."""
    if max(clip.start, clip.stop or 0) > packet_count:
        raise UserError(f"{clip}: the recording has only {packet_count} packets")
    return replace(clip, stop=clip.stop or packet_count)


def get_stop(clip: Clip) -> int:
    assert clip.stop is not None
    return clip.stop


def get_length(clip: Clip) -> int:
    return get_stop(clip) - clip.start


def get_centre(clip: Clip) -> int:
    return (clip.start + get_stop(clip)) // 2


def _is_centred_in(event: Clip, clip: Clip) -> bool:
    return clip.start <= get_centre(event) < get_stop(clip)


def _group_by_recording(clips: Sequence[Clip]) -> list[tuple[list[Clip], list[int], float | None]]:
    """Return each recording's clips in time order with `stop` set, its boundaries and its rate."""
    clips_by_source = defaultdict(list)
    for clip in clips:
        clips_by_source[clip.path, clip.selection].append(clip)
    groups = []
    for source, source_clips in clips_by_source.items():
        with recordings.open_recording(*source, default_antenna=ALL_ANTENNAS) as recording:
            boundaries = list_boundaries(recording)
        bounded_clips = [set_stop(clip, boundaries[-1]) for clip in source_clips]
        bounded_clips.sort(key=lambda clip: clip.start)
        groups.append((bounded_clips, boundaries, recording.packet_rate))
    return groups
