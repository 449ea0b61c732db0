"""Reads the files that a user gives as segments of raw packets."""

import sys
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import pairwise
from pathlib import Path

from quant.ir import samples
from quant.ir.front_end import get_front_end_config
from quant.ir.network import Network
from quant.ir.samples import UNKNOWN_CLASS
from sensing import clips, recordings, streams, timeline
from sensing.packets import Packets, select_packets
from sensing.segments import iter_segments
from sensing.selection import Selection
from sensing.settings import PreprocessingConfig
from spikegate.api.inputs import get_clip_classes
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError


@dataclass(frozen=True)
class RawSegment:
    """Consecutive packets that are processed from the reset state."""

    name: str  # for error messages
    blocks: Iterable[NumpyArray]  # complex, (packets, used bins); it can be iterated once
    file: str | None = None
    start: int = 0  # the index of the first packet in `file`
    expected_class: int = UNKNOWN_CLASS
    packet_rate: float | None = None  # Hz, if `file` states it
    is_continuous: bool = False  # the event rule applies to its samples


@dataclass(frozen=True)
class RawSource:
    """The clips of one path. Those of a continuous source are the sections of one recording."""

    clips: Sequence[clips.Clip]
    classes: Sequence[int]
    packet_rate: float | None = None
    is_continuous: bool = False


class RawInputs:
    """The segments of `sources`, opened one at a time.

    Iteration stops after `limit` samples. `short_segment_count` counts the skipped segments,
    which are shorter than a sample.
    """

    def __init__(
        self,
        sources: Sequence[RawSource],
        network: Network,
        limit: int | None = None,
        *,
        front_end: bool,
    ) -> None:
        self._sources = sources
        self._settings = network.about.require_preprocessing()
        self._stream_settings = get_stream_settings(network, front_end)
        self._limit = limit or sys.maxsize
        self.short_segment_count = 0

    def __iter__(self) -> Iterator[RawSegment]:
        settings = self._stream_settings
        remaining_count = self._limit
        for source in self._sources:
            for segment in iter_segments(source.clips, self._settings):
                sample_count = min(count_samples(settings, len(segment.packets)), remaining_count)
                if not sample_count:
                    self.short_segment_count += 1
                    continue
                file = str(source.clips[segment.clip_index].path)
                packets = select_packets(segment.packets, 0, count_packets(settings, sample_count))
                yield RawSegment(
                    file,
                    iter_used_bins(packets, self._settings),
                    file,
                    segment.start,
                    source.classes[segment.clip_index],
                    source.packet_rate,
                    source.is_continuous,
                )
                remaining_count -= sample_count
                if not remaining_count:
                    return
        if remaining_count == self._limit:
            raise UserError(
                "no input is as long as a sample, "
                f"which takes {settings.packets_per_sample} packets"
            )


def find_source(path: Path, network: Network, selection: Selection) -> RawSource:
    """Return the clips of a recording, a clip list or a DISC directory."""
    if samples.is_samples_file(path, selection.variable):
        raise UserError(f"{path}: holds prepared samples, and the front end takes recordings")
    if source := find_continuous_source(path, network, selection):
        return source
    path_clips = clips.find_clips(path, selection)
    return RawSource(path_clips, get_clip_classes(path, path_clips, network).tolist())


def find_continuous_source(path: Path, network: Network, selection: Selection) -> RawSource | None:
    """Split `path` at its sessions and gaps, if it is an uncut recording that can hold an event."""
    if network.about.event_rule is None or samples.is_samples_file(path, selection.variable):
        return None
    clip, *_ = clips.find_clips(path, selection)
    if clip.path != path:
        return None
    default_antenna = network.about.require_preprocessing().default_antenna
    with recordings.open_recording(path, selection, default_antenna) as recording:
        ranges = list(pairwise(timeline.list_boundaries(recording)))
    if not any(can_hold_event(network, stop - start) for start, stop in ranges):
        return None
    sections = [replace(clip, start=start, stop=stop) for start, stop in ranges]
    return RawSource(sections, [UNKNOWN_CLASS] * len(ranges), recording.packet_rate, True)


def get_stream_settings(network: Network, front_end: bool) -> PreprocessingConfig:
    """Return the preprocessing of a segment's blocks, which hold the used bins only."""
    settings = network.about.require_preprocessing()
    sample_hop = get_front_end_config(network).sample_hop if front_end else settings.sample_hop
    bin_count = settings.used_bin_count
    return replace(settings, first_bin=0, stop_bin=None, bins=bin_count, sample_hop=sample_hop)


def iter_used_bins(packets: Packets, settings: PreprocessingConfig) -> Iterator[NumpyArray]:
    for block in streams.iter_blocks(packets):
        yield block[:, settings.first_bin : settings.stop_bin]


def can_hold_event(network: Network, packet_count: int) -> bool:
    """Return whether `network` is a detector, and an event fits in `packet_count` packets."""
    rule = network.about.event_rule
    settings = network.about.require_preprocessing()
    return rule is not None and count_samples(settings, packet_count) >= rule.span


def count_samples(settings: PreprocessingConfig, packet_count: int) -> int:
    """Return the number of complete samples in `packet_count` packets."""
    spare_count = settings.count_windows(packet_count) - settings.windows
    return max(0, spare_count // settings.sample_hop + 1)


def count_packets(settings: PreprocessingConfig, sample_count: int) -> int:
    """Return the packets that a positive number of consecutive samples span."""
    hop = settings.sample_hop * settings.window_hop
    return (sample_count - 1) * hop + settings.packets_per_sample
