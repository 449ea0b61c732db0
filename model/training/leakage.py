"""Detection of data leakage: packets that belong to more than one split."""

import math
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from itertools import combinations

from sensing.clips import Clip
from sensing.recordings import hash_recording
from spikegate.support.errors import UserError

type ClipRange = tuple[str, int, int | None]  # the recording's content hash, start and stop


def compute_clip_ranges(clips: Sequence[Clip]) -> dict[Clip, ClipRange]:
    """Identify each clip by its recording's contents, so that links and copies compare equal."""
    hashes = {path: hash_recording(path) for path in {clip.path for clip in clips}}

    def identify_recording(clip: Clip) -> str:
        variable = clip.selection.variable  # each variable of a file is another recording
        return f"{hashes[clip.path]}:{variable.casefold()}" if variable else hashes[clip.path]

    return {clip: (identify_recording(clip), clip.start, clip.stop) for clip in clips}


def find_overlap(
    ranges: Mapping[Clip, ClipRange], other_ranges: Iterable[ClipRange]
) -> tuple[Clip, ClipRange] | None:
    """Return the first clip that shares a packet with one of `other_ranges`, and that range."""
    ranges_by_hash = defaultdict(list)
    for other_range in other_ranges:
        ranges_by_hash[other_range[0]].append(other_range)
    for clip, (content_hash, start, stop) in ranges.items():
        for other_range in ranges_by_hash[content_hash]:
            _, other_start, other_stop = other_range
            if max(start, other_start) < min(stop or math.inf, other_stop or math.inf):
                return clip, other_range
    return None


def check_splits_disjoint(ranges_by_split: Mapping[str, Mapping[Clip, ClipRange]]) -> None:
    """Reject a packet that is in two splits."""
    for (name, ranges), (other_name, other_ranges) in combinations(ranges_by_split.items(), 2):
        if overlap := find_overlap(ranges, other_ranges.values()):
            clip, other_range = overlap
            other_clip = next(key for key, value in other_ranges.items() if value == other_range)
            raise UserError(
                f"the same clip is in two splits: {clip} in group {clip.group} ({name}) shares "
                f"packets with {other_clip} in group {other_clip.group} ({other_name})"
            )
