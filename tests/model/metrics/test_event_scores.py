"""Event metrics on worked examples."""

from dataclasses import replace
from pathlib import Path

import pytest

from model.metrics.event_scores import DetectedEvent, encode_event_scores, score_events
from sensing.clips import Clip
from sensing.timeline import RecordingSection

LABELS = ("a", "b", "no activity")
PATH = Path("x.npy")
# Half a minute from packet 10,000, with clips of 1,000 packets.
SECTION = RecordingSection(
    Clip(PATH, start=10_000, stop=40_000),
    tuple(
        Clip(PATH, label, start=centre - 500, stop=centre + 500)
        for label, centre in (("A", 12_000), ("a", 16_000), ("a", 20_000), ("b", 24_000))
    ),
    packet_rate=1000.0,
)


def make_event(label, offset):
    centre = SECTION.clip.start + offset
    return DetectedEvent(label, centre - 400, centre + 400, centre + 600)


EVENTS = [
    make_event("a", 2000),  # correct, 100 packets after the clip
    make_event("a", 2300),  # a duplicate
    make_event("b", 6000),  # the wrong label
    make_event("b", 14_200),  # correct, 300 packets after the clip
    make_event("b", 20_000),  # far from every clip
]


def encode_scores(sections, events_by_section, speed=1.0):
    return encode_event_scores(score_events(sections, events_by_section, LABELS, speed))


def test_worked_example():
    scores = encode_scores([SECTION], [EVENTS])
    errors = scores.pop("errors")
    assert scores == {
        "f1": 4 / 9,
        "precision": 2 / 5,
        "recall": 2 / 4,
        "clips": 4,
        "events": 5,
        "correct": 2,
        "minutes": 0.5,
        "false_per_minute": 6,
        "unmatched_per_minute": 4,
        "delay_packets": {"median": 200, "p95": 290},
        "delay_s": pytest.approx({"median": 0.2, "p95": 0.29}),
        "classes": {
            "a": {
                "f1": 0.4,
                "precision": 0.5,
                "recall": 1 / 3,
                "clips": 3,
                "events": 2,
                "correct": 1,
            },
            "b": {
                "f1": 0.5,
                "precision": 1 / 3,
                "recall": 1,
                "clips": 1,
                "events": 3,
                "correct": 1,
            },
        },
    }
    assert list(errors[0]) == [
        "kind",
        "file",
        "start",
        "stop",
        "expected",
        "detected",
        "detected_at",
    ]
    assert [tuple(error.values()) for error in errors] == [
        ("unmatched", "x.npy", 11_900, 12_700, None, "a", 12_900),
        ("wrong_label", "x.npy", 15_500, 16_500, "a", "b", 16_600),
        ("missed", "x.npy", 19_500, 20_500, "a", None, None),
        ("unmatched", "x.npy", 29_600, 30_400, None, "b", 30_600),
    ]


def test_speed_scales_the_centres_and_keeps_the_tolerance():
    scores = encode_scores([SECTION], [[make_event("a", 1500), make_event("a", 3501)]], speed=2)
    assert (scores["correct"], scores["minutes"], scores["false_per_minute"]) == (1, 0.25, 4)
    assert scores["delay_packets"]["median"] == 600
    (unmatched,) = [error for error in scores["errors"] if error["kind"] == "unmatched"]
    assert (unmatched["start"], unmatched["stop"]) == (16_202, 17_802)


def test_event_matches_only_within_its_section():
    scores = encode_scores([SECTION, replace(SECTION, events=())], [[], EVENTS])
    assert (scores["correct"], scores["minutes"], scores["unmatched_per_minute"]) == (0, 1, 5)
    assert scores["delay_packets"] is None


def test_unknown_rate_gives_no_times():
    scores = encode_scores([replace(SECTION, packet_rate=None)], [EVENTS])
    for key in ("minutes", "false_per_minute", "unmatched_per_minute", "delay_s"):
        assert scores[key] is None
    assert scores["delay_packets"]["median"] == 200


def test_no_events_give_zero_ratios():
    scores = encode_scores([SECTION], [[]])
    assert [scores[key] for key in ("precision", "recall", "f1", "false_per_minute")] == [0] * 4
