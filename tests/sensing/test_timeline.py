"""Whole recordings are divided among groups without sharing a packet."""

import numpy as np
import pytest

from sensing.clips import Clip
from sensing.timeline import list_sections, split_by_time
from spikegate.support.errors import UserError
from tests import gestures
from tests.recordings import generate_noise
from tests.sensing.a121_files import write_a121


@pytest.fixture
def path(tmp_path):
    np.save(tmp_path / "a.npy", generate_noise(1000, 2))
    return tmp_path / "a.npy"


def describe_clips(clips):
    return [(clip.group, clip.start, clip.stop) for clip in clips]


def test_groups_meet_midway_and_background_is_no_event(path):
    first = Clip(path, "a", "1", 100, 200)
    last = Clip(path, "a", "2", 601, 700)
    sections = list_sections([last, Clip(path, "No Activity", "1", 200, 400), first])
    assert describe_clips(section.clip for section in sections) == [
        ("1", 0, 500),
        ("2", 500, 1000),
    ]
    assert [section.events for section in sections] == [(first,), (last,)]


def test_sections_end_at_session_boundaries(tmp_path):
    path = write_a121(tmp_path / "a.h5", [generate_noise(320, 2), generate_noise(160, 2)])
    clip = Clip(path, "a", "1", 330, 400)
    sections = list_sections([clip])
    assert describe_clips(section.clip for section in sections) == [("1", 0, 320), ("1", 320, 480)]
    assert [section.events for section in sections] == [(), (clip,)]


def test_clip_beyond_the_recording_is_refused(path):
    with pytest.raises(UserError, match="only 1000 packets"):
        list_sections([Clip(path, "a", "1", 900, 1001)])


@pytest.mark.parametrize(
    ("rows", "expected"),
    [
        ([("a", 0, None)], [("1", 0, 600), ("2", 600, 800), ("3", 800, 1000)]),
        (
            [("a", 540, 640), ("no activity", 640, 850), ("a", 850, 950)],
            [("1", 540, 640), ("2", 640, 800), ("3", 800, 850), ("3", 850, 950)],
        ),
        ([("a", 550, 650), ("a", 750, 850)], [("2", 550, 650), ("3", 750, 850)]),
        ([("a", 520, 620), ("a", 610, 710), ("a", 690, 790)], [("1", 520, 620), ("2", 690, 790)]),
    ],
)
def test_split_by_time(rows, expected, path):
    clips = [Clip(path, label, "", start, stop) for label, start, stop in rows]
    assert describe_clips(split_by_time(clips)) == expected


def test_background_recording_yields_only_its_listed_rows_with_its_rate(tmp_path):
    path = gestures.save_recording(tmp_path / "a.npz", gestures.generate_background(1000))
    (section,) = list_sections([Clip(path, "no activity", "1", 100, 400)])
    assert (section.clip.start, section.clip.stop) == (100, 400)
    assert section.packet_rate == gestures.PACKET_RATE
