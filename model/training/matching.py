"""Matches detected events to the listed clips of a recording."""

from bisect import bisect_left
from collections.abc import Sequence

from sensing.clips import Clip
from sensing.timeline import get_centre, get_stop


def match_events(event_centres: Sequence[int], clips: Sequence[Clip]) -> list[int | None]:
    """Return each event's index in `clips`, or None if it is unmatched. Both are in time order.

    An event matches the nearest clip if their centres are within half that clip's length, unless
    an earlier event has matched it. Labels are not compared.
    """
    centres = [get_centre(clip) for clip in clips]
    matches: list[int | None] = []
    matched_indices = set()
    for event_centre in event_centres:
        later_index = bisect_left(centres, event_centre)
        neighbours = range(max(0, later_index - 1), min(later_index + 1, len(clips)))
        distances = [(abs(centres[index] - event_centre), index) for index in neighbours]
        match = None
        if distances:
            distance, index = min(distances)
            is_near = 2 * distance <= get_stop(clips[index]) - clips[index].start
            if is_near and index not in matched_indices:
                matched_indices.add(match := index)
        matches.append(match)
    return matches
