"""`spikegate run` with an event detector, and with packets on standard input."""

import io
import json
import os
import select
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import spikegate
from boards.protocol import Reply
from quant import golden
from quant.events import Detection
from quant.golden import Result
from quant.ir import serialization
from sensing.labels import NO_ACTIVITY
from tests.spikegate.detection_inputs import CIR, HOP, NETWORK, SAMPLE_LENGTH, WORDS, make_network

both_preprocessors = pytest.mark.parametrize("options", [(), ("--front-end",)])


@pytest.fixture
def run(command):
    """Return a function that runs `network` on a directory with `CIR` in a.npy."""
    np.save("a.npy", CIR)

    def run_network(*arguments, network=NETWORK):
        serialization.save_network(network, Path("n.npz"))
        completed = command("run", *arguments, "--network", "n.npz")
        if "--json" in arguments:
            completed.records = [json.loads(line) for line in completed.out.splitlines()]
        return completed

    return run_network


@pytest.fixture
def set_stdin(monkeypatch):
    return lambda data: monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(data)))


def list_event_records(file, options=()):
    return [
        {"file": file, "start": event.start, "stop": event.stop, "detected_at": event.detected_at}
        | {"time_s": event.time_s, "class": event.winner, "label": event.label}
        | {"counts": list(event.counts), "gap": False}
        for event in spikegate.detect(NETWORK, CIR, front_end="--front-end" in options)
    ]


@both_preprocessors
def test_uncut_recording_prints_events(options, run):
    expected = list_event_records("a.npy", options)
    completed = run("a.npy", "--json", *options)
    assert completed.records == expected
    assert f"Events: {len(expected)}; samples: 197; duration: 1.6 s\n" in completed.err
    lines = run("a.npy", *options).out.splitlines()
    assert len(lines) == len(expected)
    assert " ".join(lines[0].split()) == (
        "{time_s:.3f} s {label} counts {counts} a.npy packets {start} to {stop}, "
        "detected at {detected_at}".format(**expected[0])
    )


def test_time_is_null_without_a_packet_rate(run):
    network = make_network(packet_rate=None)
    completed = run("a.npy", "a.npy", "--json", network=network)
    assert {record["time_s"] for record in completed.records} == {None}
    assert "samples: 394; duration: 3,192 packets" in completed.err
    np.savez("b.npz", cir=CIR, packet_rate=500)
    record, *_ = run("b.npz", "--json", network=network).records
    assert record["time_s"] == record["detected_at"] / 500


@both_preprocessors
def test_per_sample_equals_a_clip_list(options, run):
    Path("c.csv").write_text("file\na.npy\n")
    records = run("a.npy", "--json", "--per-sample", *options).records
    assert records == run("c.csv", "--json", *options).records
    assert [record["start"] for record in records] == [HOP * index for index in range(197)]


@both_preprocessors
def test_recording_without_room_for_an_event_is_a_clip(options, run):
    for packet_count, sample_count in ((51, 3), (52, 0)):
        np.save("b.npy", CIR[:packet_count])
        records = run("b.npy", "--json", *options).records
        assert sum("sample" in record for record in records) == sample_count


@both_preprocessors
def test_limit_counts_the_samples_of_all_inputs(options, run):
    np.save("b.npy", CIR[:SAMPLE_LENGTH])
    completed = run("b.npy", "a.npy", "b.npy", "a.npy", "--json", "--limit", 299, *options)
    events = list_event_records("a.npy", options)
    early_events = [event for event in events if event["detected_at"] <= 99 * HOP + SAMPLE_LENGTH]
    actual = [record.get("sample", record) for record in completed.records]
    assert actual == [0, *events, 198, *early_events]


@both_preprocessors
def test_spikes_are_those_of_every_sample(options, run):
    assert run("a.npy", "--json", "--spikes", "s.npz", *options).records == list_event_records(
        "a.npy", options
    )
    records = run("a.npy", "--json", "--per-sample", *options).records
    counts = np.load("s.npz")["output"].sum(axis=1)
    assert counts.tolist() == [record["counts"] for record in records]


def test_nan_is_reported_as_lost_input(run):
    damaged = CIR.copy()
    damaged[list_event_records(None)[2]["detected_at"] - 1] = np.nan
    np.save("b.npy", damaged)
    completed = run("b.npy")
    assert "(lost input)" in completed.out and "of which 4 lost input" in completed.err
    labels = [record["label"] for record in run("b.npy", "--json", "--per-sample").records]
    assert len(labels) == 197 and labels.count("lost input") == 4


@both_preprocessors
def test_background_and_idle_samples_are_no_activity(options, run):
    codes = spikegate.read_samples("a.npy", NETWORK).codes
    winners = [result.winner for result in golden.classify_samples(NETWORK, codes)]
    starts = [HOP * winners.index(4), HOP * winners.index(1), 240]  # background, class 1, noise
    assert max(start % 320 for start in starts[:2]) < 170
    rows = [f"a.npy,No Activity,{start},{start + SAMPLE_LENGTH}" for start in starts]
    Path("c.csv").write_text("\n".join(["file,label,start,stop", *rows]))
    completed = run("c.csv", "--json", *options)
    assert [(record["class"], record["label"]) for record in completed.records] == [
        (None, NO_ACTIVITY),
        (1, "b"),
        (None, NO_ACTIVITY),
    ]
    assert "2 of 3 classes are those given" in completed.err


def test_no_activity_label_needs_no_background_class(run):
    network = spikegate.load(Path(__file__).parents[3] / "formats/version1/convolutional.npz")
    np.save("b.npy", np.zeros((176, 4), complex))
    Path("c.csv").write_text(f"file,label\nb.npy,{NO_ACTIVITY}\n")
    assert "1 of 1 classes are those given" in run("c.csv", network=network).err


def test_board_with_a_sensor_prints_its_events(run, monkeypatch):
    result = Result((0, 0, 0, 0, 5), 4, False)
    detection = Detection(Result((1, 6, 0, 0, 2), 1, False), gap=True)
    replies = [
        Reply(index, result, False, False, None, 0, None, detection if index == 1 else None)
        for index in range(9)
    ]

    @contextmanager
    def open_board(*_):
        yield SimpleNamespace(watch=lambda: iter(replies))

    monkeypatch.setattr("spikegate.api.targets.open_board", open_board)
    options = ("--front-end", "--on", "board", "--port", "unused", "--json", "--limit", 3)
    completed = run(*options)
    assert completed.records == [
        dict.fromkeys(["file", "start", "stop", "detected_at", "time_s"])
        | {"class": 1, "label": "b", "counts": [1, 6, 0, 0, 2], "gap": True}
    ]
    assert "Events: 1; samples: 3" in completed.err
    assert [record["label"] for record in run(*options, "--per-sample").records] == 3 * [
        NO_ACTIVITY
    ]


def test_lost_result_frames_shift_no_position(run, monkeypatch):
    result = Result((0, 0, 0, 0, 5), 4, False)
    detection = Detection(Result((1, 6, 0, 0, 2), 1, False), gap=False)
    replies = [
        Reply(0, result, False, False, None, 0, None),
        Reply(30, result, False, False, None, 0, None, detection, 4, missed_detection_count=1),
    ]

    @contextmanager
    def open_board(*_):
        yield SimpleNamespace(stream=lambda _: iter(replies))

    monkeypatch.setattr("spikegate.api.targets.open_board", open_board)
    arguments = ("a.npy", "--front-end", "--on", "board", "--port", "unused", "--json")
    assert [record["start"] for record in run(*arguments, "--per-sample").records] == [0, 30 * HOP]
    completed = run(*arguments)
    (event,) = completed.records
    assert event["detected_at"] == 26 * HOP + SAMPLE_LENGTH
    assert event["start"] == (26 - NETWORK.about.event_rule.lookahead) * HOP
    assert "The link lost 1 events before result 30" in completed.err


@pytest.mark.slow
@both_preprocessors
def test_rtl_writes_waves_and_spikes(options, run):
    arguments = ("a.npy", "--json", "--limit", 77, *options)
    expected = run(*arguments, "--spikes", "golden.npz").records
    completed = run(*arguments, "--on", "rtl", "--spikes", "rtl.npz", "--waves", "w.fst")
    assert completed.records == expected != []
    assert np.array_equal(np.load("rtl.npz")["output"], np.load("golden.npz")["output"])
    assert Path("w.fst").stat().st_size


@both_preprocessors
def test_standard_input_equals_a_file(options, run, set_stdin):
    set_stdin(WORDS.tobytes())
    assert run("-", "--json", *options).records == list_event_records(None, options)
    set_stdin(WORDS.tobytes())
    network = make_network(rule=None)
    expected = run("a.npy", "--json", "--limit", 9, *options, network=network).records
    actual = run("-", "--json", "--limit", 9, *options, network=network).records
    assert actual == [record | {"file": None} for record in expected] and len(actual) == 9


@pytest.mark.parametrize(
    ("data", "arguments", "message"),
    [
        (b"", (), "standard input is empty; a packet is 24 bytes"),
        (WORDS[:27].tobytes(), (), "standard input has 27 packets, and a sample takes 28"),
        (
            (WORDS // 100).tobytes(),
            (),
            "standard input: from packet 0, the amplitude scale is below",
        ),
        (b"", ("a.npy",), "cannot be combined with other inputs"),
        (b"", ("--sensor", 1), "not to standard input"),
    ],
    ids=["empty", "short", "scale", "combined", "selection"],
)
def test_invalid_standard_input(data, arguments, message, run, set_stdin):
    set_stdin(data)
    assert message in run("-", *arguments).error


def test_truncated_packet_is_an_error_after_the_events(run, set_stdin):
    set_stdin(WORDS.tobytes() + b"12345")
    completed = run("-", "--json")
    assert completed.records == list_event_records(None)
    assert "standard input ends 5 bytes into packet 1600" in completed.error


def test_terminal_is_refused(run, monkeypatch):
    master, slave = os.openpty()
    with os.fdopen(master), os.fdopen(slave) as terminal:
        monkeypatch.setattr(sys, "stdin", terminal)
        assert "standard input is a terminal" in run("-").error


def test_pipe_gets_each_event_when_its_packets_arrive(tmp_path):
    serialization.save_network(NETWORK, tmp_path / "n.npz")
    data = WORDS.tobytes()
    *early_records, _ = list_event_records(None)
    with subprocess.Popen(
        [sys.executable, "-m", "sim.run", "-", "--json", "--network", tmp_path / "n.npz"],
        bufsize=0,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
    ) as process:
        position = 0
        for record in early_records:
            stop = record["detected_at"] * WORDS[0].nbytes + 5  # within the next packet
            process.stdin.write(data[position:stop])
            position = stop
            assert select.select([process.stdout], [], [], 60)[0]
            assert json.loads(process.stdout.readline()) == record
        process.stdout.close()
        process.stdin.write(data[position:])
        assert process.wait(60) == 1  # with standard input still open
        assert process.stderr.read().decode().count("\n") == 1  # the network's name
