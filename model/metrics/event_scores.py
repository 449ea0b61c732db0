"""Precision, recall, false events and delay of a detector on whole recordings."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Any, Self

import numpy as np

from model.training.matching import match_events
from sensing.clips import Clip
from sensing.labels import NO_ACTIVITY
from sensing.resampling import count_resampled_packets
from sensing.timeline import RecordingSection, get_length, get_stop, scale_clip
from spikegate.support.schema import Field, Schema


@dataclass(frozen=True)
class DetectedEvent:
    """An event in one section. Indices count the played packets, from the section's `start`."""

    label: str
    start: int  # the sample that triggered it is packets `start` up to `stop`
    stop: int
    detected_at: int


class Outcome(StrEnum):
    CORRECT = "correct"
    WRONG_LABEL = "wrong_label"  # both a miss and a false event
    MISSED = "missed"
    UNMATCHED = "unmatched"

    @property
    def description(self) -> str:
        return self.replace("_", " ")


@dataclass(frozen=True)
class EventRecord:
    """A listed clip, an event, or a matched pair of them. Indices count the file's packets."""

    outcome: Outcome
    clip: Clip | None
    event: Clip | None  # the sample that triggered it, with the detected label
    detected_at: int | None = None
    delay_packets: int | None = None  # from the clip's stop, at the playback rate
    delay_seconds: float | None = None

    @property
    def location(self) -> Clip:
        """The clip, or else the event."""
        location = self.clip or self.event
        assert location is not None
        return location


@dataclass(frozen=True)
class DetectionCounts:
    """A ratio of these counts is 0 if its denominator is 0."""

    clip_count: int
    event_count: int
    correct_count: int

    @property
    def precision(self) -> float:
        return self.correct_count / max(1, self.event_count)

    @property
    def recall(self) -> float:
        return self.correct_count / max(1, self.clip_count)

    @property
    def f1(self) -> float:
        return 2 * self.correct_count / max(1, self.event_count + self.clip_count)


@dataclass(frozen=True)
class Delay:
    median: float
    percentile_95: float

    @classmethod
    def from_values(cls, values: Sequence[float | None]) -> Self | None:
        """Return None if there is no value, or if one is unknown."""
        if not values or None in values:
            return None
        return cls(*np.percentile(np.array(values), [50, 95]).tolist())


@dataclass(frozen=True)
class EventScores:
    records: list[EventRecord]  # in time order within each section
    counts: DetectionCounts
    counts_by_label: dict[str, DetectionCounts]
    minutes: float | None  # None if a packet rate is unknown
    false_events_per_minute: float | None  # unmatched, or with the wrong label
    unmatched_events_per_minute: float | None
    delay_packets: Delay | None  # of the correct events
    delay_seconds: Delay | None

    @property
    def errors(self) -> list[EventRecord]:
        return [record for record in self.records if record.outcome != Outcome.CORRECT]

    def count_outcomes(self, outcome: Outcome) -> int:
        return sum(record.outcome == outcome for record in self.records)


_COUNTS_SCHEMA = Schema(
    DetectionCounts,
    Field("f1", float),
    Field("precision", float),
    Field("recall", float),
    Field("clips", int, "clip_count"),
    Field("events", int, "event_count"),
    Field("correct", int, "correct_count"),
)
_DELAY_SCHEMA = Schema(Delay, Field("median", float), Field("p95", float, "percentile_95"))
_TIMING_SCHEMA = Schema(
    EventScores,
    Field("minutes", float, nullable=True),
    Field("false_per_minute", float, "false_events_per_minute", nullable=True),
    Field("unmatched_per_minute", float, "unmatched_events_per_minute", nullable=True),
    Field("delay_packets", _DELAY_SCHEMA, nullable=True),
    Field("delay_s", _DELAY_SCHEMA, "delay_seconds", nullable=True),
)


def score_events(
    sections: Sequence[RecordingSection],
    events_by_section: Sequence[Sequence[DetectedEvent]],
    labels: Sequence[str],
    speed: float = 1.0,
) -> EventScores:
    """Score the events of `sections`, each of which was played back at `speed`."""
    records = [
        record
        for section, events in zip(sections, events_by_section, strict=True)
        for record in _match_section(section, events, speed)
    ]
    correct_records = [record for record in records if record.outcome == Outcome.CORRECT]
    label_counts = [
        Counter(clip.label.casefold() for clip in clips if clip)
        for clips in (
            [record.clip for record in records],
            [record.event for record in records],
            [record.event for record in correct_records],
        )
    ]
    counts = DetectionCounts(*(counter.total() for counter in label_counts))
    minutes = _compute_minutes(sections, speed)
    false_count = counts.event_count - counts.correct_count
    unmatched_count = sum(record.outcome == Outcome.UNMATCHED for record in records)
    return EventScores(
        records=records,
        counts=counts,
        counts_by_label={
            label: DetectionCounts(*(counter[label.casefold()] for counter in label_counts))
            for label in labels
            if label.casefold() != NO_ACTIVITY
        },
        minutes=minutes,
        false_events_per_minute=false_count / minutes if minutes else None,
        unmatched_events_per_minute=unmatched_count / minutes if minutes else None,
        delay_packets=Delay.from_values([record.delay_packets for record in correct_records]),
        delay_seconds=Delay.from_values([record.delay_seconds for record in correct_records]),
    )


def encode_event_scores(scores: EventScores) -> dict[str, Any]:
    """Return the form of `scores` that scores.json stores."""
    return {
        **_COUNTS_SCHEMA.encode(scores.counts),
        **_TIMING_SCHEMA.encode(scores),
        "classes": {
            label: _COUNTS_SCHEMA.encode(counts) for label, counts in scores.counts_by_label.items()
        },
        "errors": [
            {
                "kind": str(error.outcome),
                "file": str(error.location.path),
                "start": error.location.start,
                "stop": error.location.stop,
                "expected": error.clip and error.clip.label,
                "detected": error.event and error.event.label,
                "detected_at": error.detected_at,
            }
            for error in scores.errors
        ],
    }


def _match_section(
    section: RecordingSection, events: Sequence[DetectedEvent], speed: float
) -> list[EventRecord]:
    played_clips = [scale_clip(clip, section.clip.start, speed) for clip in section.events]
    matches = match_events([(event.start + event.stop) // 2 for event in events], played_clips)

    def get_file_index(played_index: int) -> int:
        return section.clip.start + round((played_index - section.clip.start) * speed)

    def iter_records() -> Iterator[EventRecord]:
        for event, clip_index in zip(events, matches, strict=True):
            start = get_file_index(event.start)
            stop = get_file_index(event.stop)
            sample = replace(section.clip, label=event.label, start=start, stop=stop)
            detected_at = get_file_index(event.detected_at)
            if clip_index is None:
                yield EventRecord(Outcome.UNMATCHED, None, sample, detected_at)
                continue
            clip = section.events[clip_index]
            is_correct = clip.label.casefold() == event.label.casefold()
            outcome = Outcome.CORRECT if is_correct else Outcome.WRONG_LABEL
            delay = event.detected_at - get_stop(played_clips[clip_index])
            seconds = delay / section.packet_rate if section.packet_rate else None
            yield EventRecord(outcome, clip, sample, detected_at, delay, seconds)
        for clip_index in set(range(len(played_clips))).difference(matches):
            yield EventRecord(Outcome.MISSED, section.events[clip_index], None)

    return sorted(iter_records(), key=lambda record: record.location.start)


def _compute_minutes(sections: Sequence[RecordingSection], speed: float) -> float | None:
    seconds = 0.0
    for section in sections:
        if not section.packet_rate:
            return None
        seconds += count_resampled_packets(get_length(section.clip), speed) / section.packet_rate
    return seconds / 60
