"""Runs detectors on whole recordings, scores their events and describes the timelines."""

import logging
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path

from model.metrics.event_scores import (
    DetectedEvent,
    EventRecord,
    EventScores,
    Outcome,
    score_events,
)
from model.metrics.float_detection import detect_float_events
from model.metrics.timeline_plots import Mark, Timeline
from model.networks.model import Model
from quant.importers.checkpoint_metadata import CheckpointMetadata
from quant.ir.network import Network
from sensing import streams
from sensing.packets import Packets
from sensing.preparation import ProgressWrapper
from sensing.resampling import resample_packets
from sensing.segments import iter_segments
from sensing.selection import Selection
from sensing.settings import PreprocessingConfig
from sensing.timeline import RecordingSection, get_stop
from spikegate.api.detection import Detector
from spikegate.support.errors import UserError, prefix_errors

logger = logging.getLogger(__name__)

FRONT_END = "front end"  # the name of the integer network's scores through the front end

type _DetectFunction = Callable[[Packets, int], list[DetectedEvent]]


def evaluate_events(
    model: Model,
    metadata: CheckpointMetadata,
    network: Network | None,
    settings: PreprocessingConfig,
    sections: Sequence[RecordingSection],
    speed: float,
    progress: ProgressWrapper,
) -> dict[str, EventScores]:
    """Return the scores "float", "integer" and `FRONT_END`, for those that are event detectors."""
    sections = [
        replace(section, packet_rate=section.packet_rate or settings.packet_rate)
        for section in sections
    ]

    def score_detector(name: str, detect_events: _DetectFunction) -> EventScores:
        clips = [section.clip for section in sections]
        events_by_section = []
        for segment in iter_segments(progress(clips, f"Detecting events: {name}"), settings):
            with prefix_errors(str(clips[segment.clip_index].path)):
                cir = resample_packets(segment.packets, speed)
                events_by_section.append(detect_events(cir, segment.start))
        return score_events(sections, events_by_section, metadata.labels, speed)

    scores_by_name = {}
    if rule := metadata.event_rule:
        float_settings = replace(settings, sample_hop=metadata.preprocessing.sample_hop)
        detect_events = partial(detect_float_events, model, metadata.labels, float_settings, rule)
        scores_by_name["float"] = score_detector("float", detect_events)
    if network and network.about.event_rule:
        # Interpolation lowers the noise floor, so resampled packets do not show their scale.
        detect_events = partial(_detect_integer_events, network, check_scale=speed == 1)
        scores_by_name["integer"] = score_detector("integer", detect_events)
        try:
            detect_events = partial(detect_events, front_end=True)
            scores_by_name[FRONT_END] = score_detector(FRONT_END, detect_events)
        except UserError as error:
            logger.info("There is no event score through the front end: %s", error)
    return scores_by_name


def make_timelines(
    sections: Sequence[RecordingSection], scores_by_name: Mapping[str, EventScores], speed: float
) -> list[Timeline]:
    """Return a timeline per recording, with a track for the truth and for each detector."""
    timelines = []
    for source, source_sections in group_sections(sections).items():
        clips = [clip for section in source_sections for clip in section.events]
        tracks = {"truth": [Mark(clip.start, get_stop(clip), clip.label) for clip in clips]}
        for name, scores in scores_by_name.items():
            tracks[name] = [
                _make_mark(record)
                for record in scores.records
                if (record.location.path, record.location.selection) == source
            ]
        ranges = [section.clip for section in source_sections]
        groups = ", ".join(dict.fromkeys(clip.group for clip in ranges))
        title = f"{ranges[0].path.name}, group {groups}: listed clips and detected events"
        if speed != 1:
            title += f" at speed {speed:g}, on the original time axis"
        timelines.append(Timeline(title, ranges, tracks))
    return timelines


def group_sections(
    sections: Sequence[RecordingSection],
) -> dict[tuple[Path, Selection], list[RecordingSection]]:
    """Return the sections of each recording."""
    sections_by_source = defaultdict(list)
    for section in sections:
        sections_by_source[section.clip.path, section.clip.selection].append(section)
    return sections_by_source


def _detect_integer_events(
    network: Network, cir: Packets, first_packet: int, *, check_scale: bool, front_end: bool = False
) -> list[DetectedEvent]:
    detector = Detector(
        network, front_end=front_end, check_scale=check_scale, first_packet=first_packet
    )
    events = []
    for block in streams.iter_blocks(cir):
        for event in detector.push(block):
            assert event.start is not None and event.stop and event.detected_at
            events.append(DetectedEvent(event.label, event.start, event.stop, event.detected_at))
    return events


def _make_mark(record: EventRecord) -> Mark:
    location = record.event or record.location
    flag = None if record.outcome == Outcome.CORRECT else record.outcome.description
    label = record.event.label if record.event else None
    return Mark(location.start, get_stop(location), label, flag)
