"""`Detector` and `detect`."""

import tracemalloc
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import spikegate
from quant import golden
from quant.events import EventDecoder
from quant.ir.front_end import get_front_end_config
from sensing import activity, fixed_point, preprocessing
from sensing.recordings import read_recording
from spikegate import Detector, UserError
from tests.detectors import DetectorShape
from tests.recordings import generate_noise
from tests.sensing.a121_files import write_a121
from tests.spikegate.detection_inputs import (
    CIR,
    HOP,
    NETWORK,
    RULE,
    SAMPLE_LENGTH,
    WORDS,
    make_network,
)

CLAMPED_NETWORK = make_network(clamp=900.0)
both_preprocessors = pytest.mark.parametrize("front_end", [False, True])


def list_expected_events(network, cir, front_end):
    """Apply the rule to the golden model's results for explicit samples."""
    settings = network.about.preprocessing
    if front_end:
        words = fixed_point.digitize_recording(cir, settings)
        codes, idle_flags = fixed_point.run_front_end(words, get_front_end_config(network))
    else:
        codes, _, activities = preprocessing.compute_samples(cir, settings)
        idle_flags = activity.detect_idle(np.array(activities), settings)
    assert 0 < idle_flags.mean() < 1
    decoder = EventDecoder(RULE)
    results = golden.classify_samples(network, np.array(codes))
    events = []
    for index, (result, idle) in enumerate(zip(results, idle_flags, strict=True)):
        if decoder.push(result, idle=idle):
            trigger_index = index - RULE.lookahead
            trigger = results[trigger_index]
            start = trigger_index * HOP
            detected_at = index * HOP + SAMPLE_LENGTH
            event = spikegate.Event(trigger.argmax, "abcd"[trigger.argmax], trigger.counts, False)
            position = {"start": start, "stop": start + SAMPLE_LENGTH, "detected_at": detected_at}
            events.append(replace(event, **position, time_s=detected_at / 1000))
    assert len(events) > 5
    return events


def shift_events(events, packet_count, **changes):
    return [
        replace(
            event,
            start=event.start + packet_count,
            stop=event.stop + packet_count,
            detected_at=event.detected_at + packet_count,
            time_s=(event.detected_at + packet_count) / 1000,
            **changes,
        )
        for event in events
    ]


@both_preprocessors
def test_events_equal_the_rule_on_explicit_samples(front_end, tmp_path):
    expected = list_expected_events(NETWORK, CIR, front_end)
    for packets in (CIR, WORDS, WORDS.tolist(), torch.from_numpy(CIR)):
        assert Detector(NETWORK, front_end=front_end).push(packets) == expected
    assert list(spikegate.detect(NETWORK, [CIR, WORDS], front_end=front_end)) == 2 * expected
    np.save(path := tmp_path / "a.npy", CIR)
    actual = list(spikegate.detect(NETWORK, path, front_end=front_end))
    assert actual == shift_events(expected, 0, file=str(path))


def test_used_bins_and_gain_apply_to_words():
    network = make_network(first_bin=1, stop_bin=7, bins=None, gain=4.0)
    cir = np.pad(CIR, [(0, 0), (1, 2)], constant_values=np.nan)
    expected = list_expected_events(network, cir, front_end=True)
    assert Detector(network, front_end=True).push(cir) == expected
    assert Detector(network, front_end=True).push(4 * WORDS) == expected
    assert Detector(network).push(4 * WORDS) == Detector(network).push(cir) != []


def test_encoder_of_two_steps_runs_on_the_host():
    network = make_network(shape=DetectorShape(encoder_step_count=2))
    assert Detector(network).push(CIR) == list_expected_events(network, CIR, front_end=False)
    with pytest.raises(UserError, match="cannot feed a two-step encoder"):
        Detector(network, front_end=True)


@both_preprocessors
@pytest.mark.parametrize("network", [NETWORK, CLAMPED_NETWORK], ids=["unclamped", "clamped"])
@given(st.lists(st.integers(0, 600), max_size=30))
def test_events_are_independent_of_the_blocks(network, front_end, indices):
    cir = CIR[:600] + np.linspace(0, 900, 600).round()[:, None]
    expected = Detector(network, front_end=front_end).push(cir)
    assert expected
    detector = Detector(network, front_end=front_end)
    stop = 0
    for block in np.split(cir, sorted(indices)):
        start = stop
        stop += len(block)
        assert detector.push(block) == [
            event for event in expected if start < event.detected_at <= stop
        ]


@pytest.mark.parametrize("packets", [CIR, WORDS], ids=["complex", "words"])
def test_single_packets_in_a_reused_array(packets):
    detector = Detector(NETWORK)
    buffer = packets[0].copy()
    events = detector.push([])
    for packet in packets:
        buffer[:] = packet
        events += detector.push(buffer)
    assert events == Detector(NETWORK).push(packets)


@both_preprocessors
def test_memory_is_constant(front_end):
    detector = Detector(CLAMPED_NETWORK, front_end=front_end)
    retained_bytes = []
    tracemalloc.start()
    try:
        for _ in range(2):
            for _ in range(4):
                detector.push(CIR)
            retained_bytes.append(tracemalloc.get_traced_memory()[0])
    finally:
        tracemalloc.stop()
    assert retained_bytes[1] - retained_bytes[0] < CIR.nbytes / 4


@pytest.mark.parametrize("network", [NETWORK, CLAMPED_NETWORK], ids=["unclamped", "clamped"])
def test_nan_is_lost_input_and_shifts_nothing(network):
    expected = Detector(network).push(CIR)
    damaged = CIR.copy()
    damaged[expected[2].detected_at - 1] = np.nan
    actual = Detector(network).push(damaged)
    assert actual[:2] == expected[:2] and actual[-2:] == expected[-2:]
    assert actual[2].gap and not any(event.gap for event in expected)


@both_preprocessors
@pytest.mark.parametrize(
    ("block", "message"),
    [
        (CIR[:9, :5], "packets: it has 5 range bins, and training's had 6"),
        (CIR.real, r"packets is float32 of shape \(1600, 6\)"),
        (WORDS + 0.5, "packets must hold whole numbers"),
        (b"bytes", "packets must be an array of numbers"),
        (7, r"packets is int64 of shape \(\)"),
        (CIR / 1000, "packets: from packet .* amplitude scale is below training's"),
    ],
)
def test_refused_block_leaves_the_detector_usable(block, message, front_end):
    detector = Detector(NETWORK, front_end=front_end)
    events = detector.push(CIR[:333])
    with pytest.raises(UserError, match=message):
        detector.push(block)
    events += detector.push(CIR[333:])
    assert events == Detector(NETWORK, front_end=front_end).push(CIR)


@both_preprocessors
def test_wrong_scale_is_refused_in_small_blocks(front_end):
    detector = Detector(NETWORK, front_end=front_end)
    with pytest.raises(UserError, match="from packet 0, the amplitude scale is below"):
        for packet in CIR[:SAMPLE_LENGTH] / 1000:
            detector.push(packet)
    assert detector.push(CIR)


@both_preprocessors
def test_quiet_and_zero_filled_sections_are_accepted(front_end):
    cir = (generate_noise(1600, 6) / 5).round()
    cir[np.arange(1600) % 100 < 57] = 0
    assert Detector(make_network(noise_floor=10.0), front_end=front_end).push(cir) == []


@both_preprocessors
def test_sessions_and_gaps_reset_the_state(front_end, tmp_path):
    intervals = np.full(100, 17_400)
    intervals[33] = 900_000
    path = write_a121(tmp_path / "a.h5", [CIR, CIR], intervals=intervals)
    expected = []
    for offset in (0, 1600):
        for start, stop in ((0, 528), (528, 1600)):
            events = Detector(NETWORK, front_end=front_end).push(CIR[start:stop])
            expected += shift_events(events, offset + start, file=str(path))
    assert list(spikegate.detect(NETWORK, path, front_end=front_end)) == expected


def test_invalid_arguments_raise_at_the_call(tmp_path):
    with pytest.raises(UserError, match="is not an event detector"):
        Detector(make_network(rule=None))
    with pytest.raises(UserError, match="network must be the result of load"):
        Detector("gestures")
    np.save(tmp_path / "short.npy", CIR[:51])
    np.save(tmp_path / "narrow.npy", CIR[:, :5])
    (tmp_path / "clips.csv").write_text("file\nnarrow.npy\n")
    for recordings, options, message in (
        (CIR[:51], {}, "has 51 packets, and an event takes 52"),
        (tmp_path / "short.npy", {}, "is not an uncut recording with the 52 consecutive packets"),
        (tmp_path / "clips.csv", {}, "is not an uncut recording"),
        (tmp_path / "narrow.npy", {}, "it has 5 range bins"),
        (tmp_path / "absent.npy", {}, "no such file"),
        (CIR, {"sensor": 1}, "not to arrays"),
        (CIR, {"on": "board"}, "--port"),
    ):
        with pytest.raises(UserError, match=message):
            spikegate.detect(NETWORK, recordings, **options)


def test_overlapping_samples_are_not_cached(tmp_path):
    np.save(path := tmp_path / "a.npy", CIR)
    assert list(spikegate.detect(NETWORK, path))
    assert len(spikegate.read_samples(path, NETWORK).codes) == 197
    assert [file for file in tmp_path.rglob("*") if file.is_file()] == [path]


@pytest.mark.slow
@both_preprocessors
def test_gateware_reports_the_golden_events(front_end):
    cir = CIR[:640]
    expected = list(spikegate.detect(NETWORK, cir, front_end=front_end))
    assert len(expected) > 1
    assert list(spikegate.detect(NETWORK, cir, "rtl", front_end=front_end)) == expected
    with spikegate.virtual_board(NETWORK, front_end=front_end) as board:
        events = spikegate.detect(
            NETWORK, [cir, cir], "board", front_end=front_end, port=board.port
        )
        assert list(events) == 2 * expected


@pytest.mark.slow
@both_preprocessors
def test_real_recordings_are_accepted_only_at_their_scale(front_end, reference):
    network = spikegate.export("gestures")
    paths = sorted(reference.glob("gestures/*.h5"))
    assert len(paths) == 14
    for path in paths:
        cir = read_recording(path).cir
        Detector(network, front_end=front_end).push(cir)
        with pytest.raises(UserError, match="amplitude scale is below"):
            Detector(network, front_end=front_end).push(cir / 4)
