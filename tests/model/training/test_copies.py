"""The plan of a detector's event copies and background excerpts."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

from model.training.copies import DetectorCopyPlanner, plan_copies
from sensing.augmentation import Augmentation
from sensing.clips import Clip
from sensing.preparation import prepare_samples
from sensing.settings import PreprocessingConfig
from sensing.timeline import RecordingSection
from tests.recordings import generate_noise

LENGTH = 1000
CENTRES = np.arange(5000, 100_000, 10_000)
EVENTS = tuple(Clip(Path("a"), "tap", "1", c - 500, c + 500) for c in CENTRES.tolist())
SECTION = RecordingSection(Clip(Path("a"), "", "1", 0, 100_000), EVENTS)
STILL = Clip(Path("b"), "no activity", "1", 2000, 9000)


def plan(background_clips, use_gaps=False, copy_count=64):
    planner = DetectorCopyPlanner([SECTION], LENGTH, copy_count)
    return planner.plan_copies(background_clips, use_gaps=use_gaps)


def measure_event_distances(copies):
    """Return each background excerpt's distance to the nearest event, and its speed."""
    excerpts = copies[replace(SECTION.clip, label="no activity")]
    distances = [np.abs(CENTRES - np.mean(copy.excerpt)).min() for copy in excerpts]
    return np.array(distances), np.array([copy.augmentation.speed for copy in excerpts])


def test_without_a_background_class_only_events_are_copied():
    copies = plan(None)
    assert list(copies) == list(EVENTS)
    assert {copy.excerpt for copy in copies[EVENTS[0]]} == {(4500, 5500)}
    assert np.bincount([copy.index for copy in copies[EVENTS[0]]]).tolist() == [32, 32]


@pytest.mark.parametrize("use_gaps", [False, True])
def test_background_is_off_centre_and_far_from_events_only_on_request(use_gaps):
    distances, speeds = measure_event_distances(plan([], use_gaps))
    assert (distances >= 0.4 * LENGTH * speeds).all()
    assert (distances.max() > LENGTH) == use_gaps


def test_excerpts_of_a_background_row_stay_within_it():
    copies = plan([STILL])[STILL]
    assert {copy.bounds for copy in copies} == {(2000, 9000)}
    assert {copy.index for copy in copies} == {0, 1}
    assert all(2000 < np.mean(copy.excerpt) < 9000 for copy in copies)


def test_no_copies_means_no_augmentation():
    copies = plan([STILL], copy_count=0)
    assert {copy.augmentation for clip in copies for copy in copies[clip]} == {Augmentation()}


def test_copies_read_no_packet_of_another_group(tmp_path):
    settings = PreprocessingConfig(rows=2, windows=5)
    clip = Clip(tmp_path / "r.npy", "tap", "1", 192, 384)
    section = RecordingSection(replace(clip, label="", start=180, stop=400), (clip,))
    copies = list(plan_copies([clip], [section], 20).values())

    def prepare_codes(changed_range):
        cir = generate_noise(600, 4)
        cir[changed_range] *= 50j
        np.save(clip.path, cir)
        return np.array(prepare_samples([clip], settings, copies=copies).codes)

    expected = prepare_codes(slice(0))
    np.testing.assert_array_equal(prepare_codes(np.r_[:180, 400:600]), expected)
    assert (prepare_codes(slice(385, 400)) != expected).any()
