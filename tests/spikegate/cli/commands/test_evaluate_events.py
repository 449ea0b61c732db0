"""`spikegate evaluate` scores a detector's events on the whole recordings of the scored groups."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from model.training import checkpoint
from quant.ir.event_rule import EventRule
from sensing.recordings import hash_recording
from tests import gestures
from tests.model.helpers import CHECKPOINT_PATH

CENTRES = range(1000, 12_000, 2000)
LABELS = ["wave"] * 6
HALF_CLIP = 88  # packets: half a sample
RULE = EventRule(background_class=1, min_run_length=12, lookahead=2, refractory_length=20)


def save_detector(*, labels=("wave", "no activity"), winner=0, rule=RULE, **training):
    """Save a model that gives the class `winner` to every sample that is not idle."""
    model, metadata = checkpoint.load_checkpoint(CHECKPOINT_PATH)
    model.snn.fc_out.weight.data /= 10
    model.snn.fc_out.bias.data.fill_(-2)[winner] = 2
    metadata = replace(
        metadata,
        labels=labels,
        preprocessing=replace(
            metadata.preprocessing, sample_hop=1, gate_contrast=None, noise_floor=20.0
        ),
        training=metadata.training | training,
        event_rule=rule,
    )
    checkpoint.save_checkpoint(model, metadata, Path("detector.pt"))


def write_clips(labels=LABELS, groups="333333"):
    """List the gestures of the recording, except those whose label is None."""
    rows = [
        f"mixed.npz,{label},{group},{centre - HALF_CLIP},{centre + HALF_CLIP}"
        for label, group, centre in zip(labels, groups, CENTRES, strict=True)
        if label
    ]
    Path("clips.csv").write_text("\n".join(["file,label,group,start,stop", *rows]))


@pytest.fixture
def cir(command):
    cir = gestures.generate_background(12_000)
    for centre in CENTRES:
        gestures.add_gesture(cir, "push", centre)
    gestures.save_recording(Path("mixed.npz"), cir)
    save_detector()
    write_clips()
    return cir


@pytest.fixture
def evaluate(command, cir):
    """Return a function that runs the command, and returns its result and scores.json."""

    def run_evaluate(*options):
        result = command("evaluate", "detector.pt", "clips.csv", "-o", ".", *options)
        assert not result.error
        return result, json.loads(Path("scores.json").read_text())

    return run_evaluate


def test_errors_are_counted_and_listed(evaluate, command):
    save_detector(labels=("wave", "push"), rule=replace(RULE, background_class=None))
    write_clips(["wave", "wave", None, "push", "wave", "wave"])
    Path("clips.csv").write_text(Path("clips.csv").read_text() + "\nmixed.npz,wave,3,1900,2100")
    result, scores = evaluate()
    assert list(scores) == ["float", "integer"]
    integer = scores["integer"]
    for events in (scores["float"]["events"], integer["events"], integer["front_end_events"]):
        assert (events["f1"], events["minutes"]) == (4 / 6, 0.2)
        assert (events["false_per_minute"], events["unmatched_per_minute"]) == (10, 5)
        kinds = [error["kind"] for error in events["errors"]]
        assert kinds == ["missed", "unmatched", "wrong_label"]
    rows = [line.split() for line in result.out.splitlines()]
    assert ["event", "F1", "0.6667", "0.6667", "0.6667"] in rows
    assert ["wrong", "label", "mixed.npz", "push", "wave", "6912", "7088"] in rows
    assert [path.name for path in Path("timelines").iterdir()] == ["001-mixed.png"]

    assert not command("export", "detector.pt").error
    lines = command("run", "mixed.npz", "--json").out.splitlines()
    delays = [
        json.loads(line)["detected_at"] - centre - HALF_CLIP
        for line, centre in zip(lines, CENTRES, strict=True)
    ]
    assert integer["events"]["delay_packets"]["median"] == np.median([*delays[:2], *delays[4:]])
    assert scores["float"]["events"]["delay_packets"] == integer["events"]["delay_packets"]


def test_many_errors_are_abbreviated(evaluate, monkeypatch):
    monkeypatch.setattr("spikegate.cli.evaluation_summary._MAX_PRINTED_ERRORS", 2)
    write_clips(["wave"] + [None] * 5)
    result, scores = evaluate()
    assert result.out.count("mixed.npz") == 2 and "lists 3 more errors" in result.out
    assert len(scores["integer"]["events"]["errors"]) == 5


@pytest.mark.slow
def test_speed_shortens_the_recording_and_skips_the_scale_check(evaluate, command, cir):
    events = evaluate("--speed", 1.25)[1]["integer"]["events"]
    assert (events["f1"], events["minutes"]) == (1, 0.16)
    cir[1300:2700] /= 1000
    gestures.save_recording(Path("mixed.npz"), cir)
    assert "amplitude scale" in command("evaluate", "detector.pt", "clips.csv").error
    assert evaluate("--speed", 1.25)[1]["integer"]["front_end_events"]["f1"] == 1


def test_scale_error_counts_the_packets_of_the_file(command, cir):
    write_clips(groups="112233")
    cir[8000:8800] /= 1000
    gestures.save_recording(Path("mixed.npz"), cir)
    assert "from packet 8000," in command("evaluate", "detector.pt", "clips.csv").error


def test_part_of_a_training_group_is_not_scored(evaluate):
    write_clips(groups="112233")
    events = evaluate()[1]["integer"]["events"]
    assert (events["events"], events["f1"], events["minutes"]) == (2, 1, 4 / 60)


def test_training_packets_that_the_list_omits_are_not_scored(evaluate):
    used_range = (hash_recording(Path("mixed.npz")), 0, 7088)
    save_detector(clips={"train": (used_range,), "validate": ()})
    write_clips([None] * 4 + LABELS[4:])
    events = evaluate()[1]["integer"]["events"]
    assert (events["events"], events["f1"], events["minutes"]) == (2, 1, 4 / 60)


def test_split_by_time_needs_no_groups(evaluate):
    save_detector(split_by_time=True)
    write_clips(groups=[""] * 6)
    events = evaluate("--groups", "2,3")[1]["integer"]["events"]
    assert (events["events"], events["f1"], events["minutes"]) == (2, 1, pytest.approx(4 / 60))


@pytest.mark.parametrize(
    ("winner", "expected_confusion", "expected_f1"),
    [(0, [[4, 0, 0], [2, 0, 3]], 0.8), (1, [[0, 0, 4], [0, 0, 5]], 0)],
)
def test_background_counts_as_no_activity(winner, expected_confusion, expected_f1, evaluate):
    save_detector(winner=winner)
    write_clips(["wave"] * 4 + ["no activity"] * 2)
    with Path("clips.csv").open("a") as file:
        file.write("\nmixed.npz,no activity,3,0,600")
    result, scores = evaluate()
    for clip_scores in scores.values():
        assert clip_scores["confusion"] == expected_confusion
        assert clip_scores["no_activity"] == [row[2] for row in expected_confusion]
        assert clip_scores["macro_f1"] == pytest.approx(expected_f1)
        assert clip_scores["events"]["f1"] == expected_f1
        assert list(clip_scores["events"]["classes"]) == ["wave"]
    header = next(line for line in result.out.splitlines() if "true \\ predicted" in line)
    assert header.split()[4:] == ["wave", "undecided", "no", "activity"]


def test_unsupported_front_end_is_reported(evaluate, cir):
    cir[2000, 0] = np.nan
    gestures.save_recording(Path("mixed.npz"), cir)
    result, scores = evaluate()
    assert "no event score through the front end" in result.err and "NaN" in result.err
    assert scores["integer"]["events"]["f1"] == 1 and "front_end_events" not in scores["integer"]


def test_model_without_event_rule_has_no_event_scores(evaluate):
    evaluate()
    save_detector(rule=None)
    assert "events" not in evaluate()[1]["integer"]
    assert not list(Path("timelines").iterdir())
