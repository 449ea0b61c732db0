"""Selects the clips and the sections to score, and keeps training data out of a test score."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

from model.training import dataset, leakage
from quant.importers.checkpoint_metadata import CheckpointMetadata
from quant.ir.network import Network
from sensing import timeline
from sensing.clips import Clip
from sensing.selection import DEFAULT_SELECTION, Selection
from spikegate.support.errors import UserError


@dataclass(frozen=True)
class ClipSelection:
    """Which clips are scored, and how they are read."""

    groups: Sequence[str] = ()  # () selects the checkpoint's test groups
    speed: float = 1.0
    data: Selection = DEFAULT_SELECTION


@dataclass(frozen=True)
class ScoredClips:
    clips: Sequence[Clip]  # of every group
    groups: Sequence[str]  # those that are scored
    is_held_out: bool | None  # whether training used none of `groups`; None if unknown
    used_ranges: Sequence[leakage.ClipRange]  # of training, validation and fine-tuning

    def list_sections(self) -> list[timeline.RecordingSection]:
        """Return the parts of the whole recordings that belong to the scored groups."""
        scored_clips = dataset.select_clips(self.clips, self.groups)
        scored_sources = {(clip.path, clip.selection): clip for clip in scored_clips}
        clips = [clip for clip in self.clips if (clip.path, clip.selection) in scored_sources]
        if self.is_held_out is not False:
            # Training may have used packets that the list omits, or that it names in a copy.
            source_ranges = leakage.compute_clip_ranges(list(scored_sources.values()))
            clips += [
                replace(clip, group="", start=start, stop=stop)
                for clip, (content_hash, _, _) in source_ranges.items()
                for used_hash, start, stop in self.used_ranges
                if used_hash == content_hash
            ]
        return [
            section
            for section in timeline.list_sections(clips)
            if section.clip.group in self.groups
        ]


def select_scored_clips(
    data_path: Path,
    selection: ClipSelection,
    checkpoint_path: Path,
    metadata: CheckpointMetadata,
    network: Network | None,
) -> ScoredClips:
    """Read the clips of `data_path`, and assign their groups as training did."""
    split_by_time = metadata.training.get("split_by_time", False)
    clips = dataset.find_labelled_clips(data_path, selection.data, split_by_time=split_by_time)
    groups = _select_groups(clips, selection.groups, checkpoint_path, metadata)
    return _check_held_out(clips, groups, metadata, network)


def _select_groups(
    clips: Sequence[Clip],
    requested_groups: Sequence[str],
    checkpoint_path: Path,
    metadata: CheckpointMetadata,
) -> Sequence[str]:
    if requested_groups:
        return dataset.resolve_groups(clips, requested_groups)
    if "split" not in metadata.training:
        return dataset.assign_groups(clips, None, None).test
    test_groups = metadata.training["split"]["test"]
    if not test_groups:
        raise UserError(f"{checkpoint_path}: was trained with no test group; specify --groups")
    try:
        return dataset.resolve_groups(clips, test_groups)
    except UserError as error:
        raise UserError(
            f"{error}; it is a test group of {checkpoint_path.name}, so specify --groups"
        ) from None


def _check_held_out(
    clips: Sequence[Clip],
    groups: Sequence[str],
    metadata: CheckpointMetadata,
    network: Network | None,
) -> ScoredClips:
    """Determine whether training used any of `groups`.

    Reject a clip of an unused group whose packets training used, since it would be scored as test
    data.
    """
    stored_split = metadata.training.get("split", {})
    tuning_groups = network.about.tuning_groups if network else ()
    used_groups = {
        "train": [*stored_split.get("train", ()), *tuning_groups],
        "validate": stored_split.get("validate", ()),
    }
    scored_clips = dataset.select_clips(clips, groups)
    used_clips = set(dataset.select_clips(scored_clips, [*chain(*used_groups.values())]))
    test_clips = [clip for clip in scored_clips if clip not in used_clips]
    test_ranges = leakage.compute_clip_ranges(test_clips)
    all_used_ranges = []
    for split_name, split_groups in used_groups.items():
        used_ranges = [
            *metadata.training.get("clips", {}).get(split_name, ()),
            *leakage.compute_clip_ranges(dataset.select_clips(clips, split_groups)).values(),
        ]
        all_used_ranges += used_ranges
        if overlap := leakage.find_overlap(test_ranges, used_ranges):
            clip, _ = overlap
            raise UserError(
                f"the same clip is in two splits: {clip} in group {clip.group} shares packets "
                f"with the {split_name} split"
            )
    is_held_out = not used_clips if used_clips or stored_split else None
    return ScoredClips(clips, groups, is_held_out, all_used_ranges)
