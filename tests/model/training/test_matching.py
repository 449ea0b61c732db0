from pathlib import Path

import pytest

from model.training.matching import match_events
from sensing.clips import Clip

CLIPS = [Clip(Path(), start=centre - 640, stop=centre + 640) for centre in (1000, 2000, 9000)]


@pytest.mark.parametrize(
    ("event_centres", "expected"),
    [
        ([359, 360, 9640], [None, 0, 2]),
        ([9641], [None]),
        ([1499, 1501], [0, 1]),
        ([1000, 1400], [0, None]),  # the second clip is within reach, but is not the nearest
        ([], []),
    ],
)
def test_event_matches_the_nearest_clip_once(event_centres, expected):
    assert match_events(event_centres, CLIPS) == expected


def test_events_without_clips_are_unmatched():
    assert match_events([5], []) == [None]
