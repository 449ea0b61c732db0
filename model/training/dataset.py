"""Labelled samples, split by group."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import torch
from torch import Tensor

from model.training.copies import CopiesByClip
from quant.importers.checkpoint_metadata import SPLIT_FIELDS
from sensing import activity, timeline
from sensing.clips import Clip, find_clips
from sensing.labels import NO_ACTIVITY
from sensing.preparation import (
    PreparedSamples,
    ProgressWrapper,
    check_scale,
    hide_progress,
    prepare_samples,
)
from sensing.selection import DEFAULT_SELECTION, Selection
from sensing.settings import DISC_LABELS, MAX_CODE, PreprocessingConfig
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError
from spikegate.support.schema import Schema

_DISC_VALIDATION_GROUP = "5"
_DISC_TEST_GROUP = "7"
_DISC_CLASS_WEIGHTS = (0.3, 0.3, 0.6, 1.0)
_BACKGROUND_WEIGHT = 0.6  # of the background class in the loss, over that of all activities


@dataclass(frozen=True)
class SplitGroups:
    """The groups in each split. No group is in two splits."""

    train: tuple[str, ...]
    validate: tuple[str, ...]
    test: tuple[str, ...]


SPLIT_SCHEMA = Schema(SplitGroups, *SPLIT_FIELDS)


@dataclass(frozen=True)
class DatasetSplit:
    samples: PreparedSamples
    classes: NumpyArray  # per sample, an index into `labels`
    labels: tuple[str, ...]
    idle_mask: NumpyArray | None = None  # the samples that the activity detector rejects

    def __len__(self) -> int:
        return len(self.classes)

    def iter_batches(
        self, sample_indices: NumpyArray, batch_size: int
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the codes and the classes of each batch, in the order of `sample_indices`."""
        for start in range(0, len(sample_indices), batch_size):
            indices = sample_indices[start : start + batch_size]
            yield (
                torch.from_numpy(self.samples.codes[indices]),
                torch.from_numpy(self.classes[indices]),
            )

    def draw_epoch_indices(self, epoch_index: int, rng: np.random.Generator) -> NumpyArray:
        """Return the shuffled sample indices of one augmented copy, selected by `epoch_index`.

        With DISC's labels, running is oversampled to the sample count of walking.
        """
        available_copies = np.unique(self.samples.copy_indices)
        copy_index = available_copies[epoch_index % len(available_copies)]
        indices = np.flatnonzero(self.samples.copy_indices == copy_index)
        if self.labels == DISC_LABELS:
            walking_indices = indices[self.classes[indices] == DISC_LABELS.index("walking")]
            running_indices = indices[self.classes[indices] == DISC_LABELS.index("running")]
            oversample_count = max(0, len(walking_indices) - len(running_indices))
            oversampled_indices = np.resize(rng.permutation(running_indices), oversample_count)
            indices = np.concatenate([indices, oversampled_indices])
        return rng.permutation(indices)

    def compute_class_weights(self, *, use_inverse_frequency: bool = False) -> Tensor:
        """Return the paper's weights for DISC's labels, and inverse class frequencies otherwise.

        `use_inverse_frequency` selects inverse frequencies for DISC's labels too.
        """
        if self.labels == DISC_LABELS and not use_inverse_frequency:
            return torch.tensor(_DISC_CLASS_WEIGHTS)
        weights = 1 / np.bincount(self.classes)
        if self.labels[-1] == NO_ACTIVITY:
            weights[-1] *= _BACKGROUND_WEIGHT * (len(weights) - 1)
        return torch.tensor(weights, dtype=torch.float32)


def find_labelled_clips(
    path: Path, selection: Selection = DEFAULT_SELECTION, *, split_by_time: bool = False
) -> list[Clip]:
    """Return the clips of `path`. With `split_by_time`, their groups follow from their times."""
    clips = find_clips(path, selection)
    if split_by_time:
        clips = timeline.split_by_time(clips)
    for clip in clips:
        if not (clip.label and clip.group):
            raise UserError(
                f"{path}: every clip needs a label and a group, and {clip} has no "
                f"{'group' if clip.label else 'label'}; "
                "specify a clip list with the columns label and group, or a DISC directory"
            )
    return clips


def select_clips(clips: Sequence[Clip], groups: Sequence[str]) -> list[Clip]:
    """Return the clips in `groups`, ignoring case."""
    casefolded_groups = {group.casefold() for group in groups}
    return [clip for clip in clips if clip.group.casefold() in casefolded_groups]


def resolve_groups(clips: Sequence[Clip], names: Sequence[str]) -> tuple[str, ...]:
    """Return the distinct groups `names` as `clips` spell them. Reject an unknown name."""
    groups = {clip.group.casefold(): clip.group for clip in clips}
    if unknown_names := [name for name in names if name.casefold() not in groups]:
        raise UserError(
            f"there is no group {unknown_names[0]!r}, only {', '.join(groups.values())}"
        )
    return tuple(dict.fromkeys(groups[name.casefold()] for name in names))


def check_labels(clips: Sequence[Clip], groups: Sequence[str], labels: Sequence[str]) -> None:
    """Reject `groups` unless their clips have exactly `labels`, ignoring case and background."""
    clip_labels = {clip.label.casefold(): clip.label for clip in select_clips(clips, groups)}
    expected_labels = {label.casefold(): label for label in labels}
    if unknown_keys := clip_labels.keys() - expected_labels.keys() - {NO_ACTIVITY}:
        raise UserError(
            f"the model does not know the label {clip_labels[min(unknown_keys)]!r}, "
            f"only {', '.join(labels)}"
        )
    if missing_keys := expected_labels.keys() - clip_labels.keys() - {NO_ACTIVITY}:
        raise UserError(_describe_missing_class(expected_labels[min(missing_keys)], groups))


def _describe_missing_class(label: str, groups: Sequence[str]) -> str:
    return f"there is no sample of {label} in group {', '.join(groups)}"


def get_labels(clips: Sequence[Clip], *, has_background: bool = False) -> tuple[str, ...]:
    """Return the distinct labels of `clips` in class order: the paper's for DISC, else sorted.

    The background class is last. It exists if a clip has its label, or with `has_background`.
    """
    activities = {clip.label for clip in clips if not timeline.is_background(clip)}
    labels = DISC_LABELS if activities == set(DISC_LABELS) else tuple(sorted(activities))
    if has_background or any(map(timeline.is_background, clips)):
        labels += (NO_ACTIVITY,)
    if len(labels) < 2:
        raise UserError(f"there is only one class, {clips[0].label}")
    return labels


def assign_groups(
    clips: Sequence[Clip],
    validation_groups: Sequence[str] | None,
    test_groups: Sequence[str] | None,
) -> SplitGroups:
    """Assign every group of `clips` to a split.

    None selects the paper's subject if the groups are DISC's seven, and otherwise the last
    unassigned group.
    """
    groups = sorted({clip.group for clip in clips}, key=lambda name: (len(name), name))
    is_disc = groups == list("1234567") and get_labels(clips) == DISC_LABELS
    if validation_groups is not None:
        validation_groups = resolve_groups(clips, validation_groups)
    if test_groups is not None:
        test_groups = resolve_groups(clips, test_groups)

    def select_default_groups(disc_group: str, assigned_groups: Sequence[str]) -> tuple[str, ...]:
        unassigned_groups = [name for name in groups if name not in assigned_groups]
        if is_disc and disc_group in unassigned_groups:
            return (disc_group,)
        return tuple(unassigned_groups[-1:])

    if test_groups is None:
        test_groups = select_default_groups(_DISC_TEST_GROUP, validation_groups or ())
    if validation_groups is None:
        validation_groups = select_default_groups(_DISC_VALIDATION_GROUP, test_groups)
    if shared_groups := set(validation_groups) & set(test_groups):
        raise UserError(f"group {shared_groups.pop()} is in both --validate and --test")
    training_groups = tuple(
        name for name in groups if name not in (*validation_groups, *test_groups)
    )
    if not training_groups:
        raise UserError(
            "no group is left for training; specify --split-by-time, --validate none or --test none"
        )
    return SplitGroups(training_groups, tuple(validation_groups), tuple(test_groups))


def prepare_split(
    clips: Sequence[Clip],
    groups: Sequence[str],
    labels: tuple[str, ...],
    preprocessing: PreprocessingConfig,
    *,
    speed: float = 1.0,
    progress: ProgressWrapper = hide_progress,
) -> DatasetSplit:
    """Preprocess the clips of `groups` for scoring. Reject a split that lacks an activity.

    The scale check and the activity detector apply, as in `spikegate run`. Background clips are
    cut into samples that do not overlap, or omitted if `labels` has no background class.
    """
    check_labels(clips, groups, labels)
    group_clips = select_clips(clips, groups)
    clips = [clip for clip in group_clips if not timeline.is_background(clip)]
    if NO_ACTIVITY in map(str.casefold, labels):
        length = preprocessing.packets_per_sample
        clips += [
            replace(clip, start=start, stop=start + length)
            for clip in list_background_clips(group_clips)
            for start in range(clip.start, timeline.get_stop(clip) - length + 1, length)
        ]
    samples = prepare_samples(clips, preprocessing, speed=speed, progress=progress)
    classes = _get_classes(samples, clips, groups, labels, optional_label=NO_ACTIVITY)
    check_scale(samples, clips, preprocessing)
    assert samples.activity is not None
    idle_mask = activity.detect_idle(samples.activity, preprocessing)
    return DatasetSplit(samples, classes, labels, idle_mask)


def prepare_training_split(
    clips: Sequence[Clip] | CopiesByClip,
    groups: Sequence[str],
    labels: tuple[str, ...],
    preprocessing: PreprocessingConfig,
    progress: ProgressWrapper = hide_progress,
) -> DatasetSplit:
    """Preprocess the clips of the training `groups`, or their copies. Reject an empty class."""
    copies = list(clips.values()) if isinstance(clips, dict) else None
    clips = list(clips)
    samples = prepare_samples(clips, preprocessing, copies=copies, progress=progress)
    return DatasetSplit(samples, _get_classes(samples, clips, groups, labels), labels)


def list_background_clips(clips: Sequence[Clip]) -> list[Clip]:
    """Return the background clips with `stop` set, cut at session boundaries and gaps."""
    return timeline.split_at_boundaries(list(filter(timeline.is_background, clips)))


def _get_classes(
    samples: PreparedSamples,
    clips: Sequence[Clip],
    groups: Sequence[str],
    labels: Sequence[str],
    optional_label: str | None = None,
) -> NumpyArray:
    """Return the class of each sample. Reject a class without one, except `optional_label`."""
    casefolded_labels = [label.casefold() for label in labels]
    clip_classes = np.array([casefolded_labels.index(clip.label.casefold()) for clip in clips])
    classes = clip_classes[samples.clip_indices]
    for index, label in enumerate(labels):
        if index not in classes and label.casefold() != optional_label:
            message = _describe_missing_class(label, groups)
            if samples.short_clip_count:
                message += f" ({samples.short_clip_count} clips are shorter than a sample)"
            raise UserError(message)
    return classes


def rotate_phase(codes: Tensor) -> Tensor:
    """Rotate each row's phase by a random multiple of 90 degrees, which is exact on codes."""
    real, imaginary = codes.unbind(dim=1)
    rotate_90, rotate_180 = torch.rand(2, *real.shape[:-1], 1, device=codes.device) < 0.5
    rotated_real = imaginary.bitwise_not().where(rotate_90, real)
    rotated_imaginary = real.where(rotate_90, imaginary)
    negation_mask = (rotate_180[:, None] * MAX_CODE).to(torch.uint8)
    return torch.stack([rotated_real, rotated_imaginary], dim=1) ^ negation_mask
