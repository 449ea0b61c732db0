"""Segmentation finds each repetition once, and labels nothing that it excludes."""

import numpy as np
import pytest

from sensing.clips import Clip
from sensing.segmentation import segment_recordings
from sensing.timeline import get_centre
from tests import gestures
from tests.sensing.a121_files import write_a121


@pytest.fixture
def segment(tmp_path):
    """Return a function that segments one CIR."""

    def segment_cir(cir, **options):
        path = gestures.save_recording(tmp_path / "wave.npz", cir)
        return segment_recordings([Clip(path, "wave", "1")], **options).recordings[0]

    return segment_cir


def generate_pushes(centres, packet_count, **options):
    cir = gestures.generate_background(packet_count)
    for centre in centres:
        gestures.add_gesture(cir, "push", centre, **options)
    return cir


def assert_centred(clips, expected_centres):
    assert [get_centre(clip) for clip in clips] == pytest.approx(expected_centres, abs=32)


def assert_not_labelled(recording, start, stop):
    for clip in [*recording.events, *recording.background]:
        assert clip.stop <= start or clip.start >= stop


@pytest.mark.parametrize("label", gestures.DOPPLER_PATTERNS)
def test_each_repetition_gets_one_centred_clip(label, segment):
    cir, centres = gestures.generate_gestures(label)
    recording = segment(cir)
    assert_centred(recording.events, centres)
    (length,) = {clip.stop - clip.start for clip in recording.events}
    assert gestures.DURATION * 1.1 < length < gestures.DURATION * 2
    assert len(recording.background) >= 7 and not recording.excluded
    for background in recording.background:
        assert background.label == "no activity" and background.stop - background.start >= length
        for clip in recording.events:
            assert clip.stop <= background.start or clip.start >= background.stop


@pytest.mark.parametrize("factor", [2.0**-20, 2.0**20])
def test_amplitude_scale_changes_nothing(factor, segment):
    cir, _ = gestures.generate_gestures("wiggle")
    assert segment(cir * np.float32(factor)) == segment(cir)


def test_block_size_changes_nothing(segment, monkeypatch):
    cir, _ = gestures.generate_gestures("push")
    expected = segment(cir)
    monkeypatch.setattr("sensing.motion._READ_VALUES", 1001)
    assert segment(cir) == expected


def test_longest_class_sets_the_common_length(tmp_path):
    sources = []
    for duration in (200, 600):
        cir = generate_pushes([1000, 3000, 5000], 6000, duration=duration)
        path = gestures.save_recording(tmp_path / f"{duration}.npz", cir)
        sources.append(Clip(path, path.stem))
    segmentation = segment_recordings(sources)
    assert 600 < segmentation.clip_length < 900
    for recording in segmentation.recordings:
        assert [clip.stop - clip.start for clip in recording.events] == [
            segmentation.clip_length
        ] * 3
    assert segment_recordings(sources, clip_length=777).clip_length == 777


@pytest.mark.parametrize("centres", [[2000], [2000, 5000], [2000, 5000, 8000, 11_000, 60_000]])
def test_two_separate_strokes_are_one_event(centres, segment):
    strokes = [centre + offset for centre in centres for offset in (-250, 250)]
    cir = generate_pushes(strokes, centres[-1] + 2000, duration=160)
    assert_centred(segment(cir).events, centres)
    assert_centred(segment(cir, min_pause=64).events, strokes)


def test_cut_off_movements_are_not_labelled(segment):
    recording = segment(generate_pushes([30, 1500, 3000, 4500, 5990], 6000))
    assert_centred(recording.events, [1500, 3000, 4500])
    assert [movement.exclusion_reason for movement in recording.excluded] == ["cut off"] * 2
    assert_not_labelled(recording, 0, 160)
    assert_not_labelled(recording, 5860, 6000)


@pytest.mark.parametrize(
    ("exclusion_reason", "duration", "amplitude"),
    [("weak", 96, 150), ("long", 1200, 200), ("strong", 256, 5000)],
)
def test_excluded_movement_is_not_labelled(exclusion_reason, duration, amplitude, segment):
    centres = [1000, 3000, 5000, 11_000, 13_000]
    cir = generate_pushes(centres, 14_000)
    gestures.add_gesture(cir, "push", 8000, duration, amplitude)
    recording = segment(cir)
    assert_centred(recording.events, centres)
    assert [movement.exclusion_reason for movement in recording.excluded] == [exclusion_reason]
    assert_not_labelled(recording, 8000 - duration // 2, 8000 + duration // 2)


def test_noise_burst_and_nan_are_not_labelled(segment):
    cir = generate_pushes([1000, 3000, 9000, 11_000], 12_000)
    cir[5000:5300, 2] += 15 * (cir[:300, 2] - cir[:300, 2].mean())
    cir[7000:7010] = cir[9000] = np.nan
    recording = segment(cir)
    assert_centred(recording.events, [1000, 3000, 11_000])
    for start, stop in ((5000, 5300), (7000, 7010), (8872, 9128)):
        assert_not_labelled(recording, start, stop)


@pytest.mark.parametrize(("amplitude", "expected_centres"), [(200, []), (800, [1000, 3000, 5000])])
def test_repetitions_must_rise_above_continuous_movement(amplitude, expected_centres, segment):
    cir = generate_pushes([1000, 3000, 5000], 6000, amplitude=amplitude)
    cir[:, 2] += 80 * np.exp(0.8j * np.arange(6000))
    assert_centred(segment(cir).events, expected_centres)


def test_no_clip_spans_a_session_boundary_or_a_gap(tmp_path):
    cir = generate_pushes([1000, 2500, 4000, 5500, 7500, 9000, 11_000], 12_000)
    path = write_a121(tmp_path / "sessions.h5", [cir[:4000], cir[4000:10_000], cir[10_000:]])
    intervals = np.full(750, 17_400)
    intervals[4000 // 16] = intervals[10_000 // 16] = 900_000
    gap_path = write_a121(tmp_path / "gaps.h5", [cir], intervals=intervals)
    for source_path in (path, gap_path):
        sources = [Clip(source_path, "push"), Clip(source_path, "No Activity")]
        recording, background = segment_recordings(sources).recordings
        assert_centred(recording.events, [1000, 2500, 5500, 7500, 9000, 11_000])
        for clip in [*recording.events, *recording.background]:
            assert not any(clip.start < index < clip.stop for index in (4000, 10_000))
        assert [(clip.start, clip.stop) for clip in background.background] == [
            (0, 4000),
            (4000, 10_000),
            (10_000, 12_000),
        ]


def test_only_the_range_of_a_source_is_segmented(tmp_path):
    cir, centres = gestures.generate_gestures("pull")
    path = gestures.save_recording(tmp_path / "pull.npz", cir)
    segmentation = segment_recordings([Clip(path, "pull", start=2565, stop=7680)])
    assert_centred(segmentation.recordings[0].events, centres[2:6])
    assert all(clip.start >= 2565 and clip.stop <= 7680 for clip in segmentation.clips)


@pytest.mark.parametrize(
    ("cir", "options", "cause"),
    [
        (gestures.generate_background(5000), {}, "no movement"),
        (np.zeros((5000, 4), np.complex64), {}, "no movement"),
        (np.full((5000, 4), np.nan, np.complex64), {}, "only 0 windows"),
        (gestures.generate_background(40), {}, "only 0 windows"),
        (generate_pushes([2500], 5000, duration=9000), {}, "continuous"),
        (generate_pushes([10_000], 20_000, duration=9000), {}, "continuous"),
        (generate_pushes([20], 5000), {}, "cut off"),
        (generate_pushes(range(1500, 9000, 700), 10_000), {"clip_length": 2000}, "too close"),
    ],
)
def test_failure_names_its_cause(cir, options, cause, segment):
    recording = segment(cir, **options)
    assert cause in recording.failure
    assert not recording.events and not recording.background
