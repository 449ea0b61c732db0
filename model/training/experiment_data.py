"""An experiment's options, and the training and validation data that follow from them."""

import hashlib
import json
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from model.networks.architecture import Architecture
from model.training import dataset, leakage, recipes
from model.training.config import TRAINING_CONFIG_SCHEMA, TrainingConfig
from model.training.copies import DetectorCopyPlanner, plan_copies
from model.training.dataset import SPLIT_SCHEMA, DatasetSplit, SplitGroups
from quant.importers.scae import EXPORTABLE_KINDS
from quant.ir.network import NetworkMetadata
from sensing import timeline
from sensing.clips import Clip
from sensing.defaults import derive_preprocessing_config
from sensing.labels import NO_ACTIVITY
from sensing.preparation import ProgressWrapper, calibrate_activity_detector, hide_progress
from sensing.selection import DEFAULT_SELECTION, Selection
from sensing.settings import DISC, PreprocessingConfig
from sensing.timeline import RecordingSection
from spikegate.support.errors import UserError

_DEFAULT_COPY_COUNT = 50
_MAX_SAMPLES_PER_SHORT_RECORDING = 4
# By default, the clips are events if most are shorter than this many samples, and were cut from
# a recording of at least this many samples.
_EVENT_LENGTH_LIMIT = 2


@dataclass(frozen=True)
class Experiment:
    """`architecture`, `preprocessing` and `recipe` hold non-default values, by stored key."""

    data_path: Path  # a DISC directory or a clip list
    architecture: dict[str, Any] = field(default_factory=dict)
    preprocessing: dict[str, Any] = field(default_factory=dict)
    recipe: dict[str, Any] = field(default_factory=dict)
    validation_groups: Sequence[str] | None = None  # None selects the default groups
    test_groups: Sequence[str] | None = None
    note: str = ""
    selection: Selection = DEFAULT_SELECTION
    split_by_time: bool = False
    is_detector: bool | None = None  # None infers it from the clips
    use_gaps: bool = False  # the packets between the clips are background

    @property
    def kind(self) -> str:
        return self.architecture.get("kind", Architecture.kind)

    def find_clips(self) -> list[Clip]:
        return dataset.find_labelled_clips(
            self.data_path, self.selection, split_by_time=self.split_by_time
        )


@dataclass(frozen=True)
class ExperimentData:
    """An experiment's training and validation data, and the defaults that depend on it."""

    clips: list[Clip]
    groups: SplitGroups
    preprocessing: PreprocessingConfig  # includes the calibrated activity levels
    training_split: DatasetSplit
    validation_split: DatasetSplit | None
    clip_ranges: dict[str, tuple[leakage.ClipRange, ...]]  # of "train" and "validate"
    config: TrainingConfig = field(default_factory=TrainingConfig)
    sections: Sequence[RecordingSection] = ()  # of the training and validation groups
    is_detector: bool = False
    is_small_detector: bool = False  # it has the detector's default sizes, not the paper's

    def compute_key(self, *records: object) -> str:
        """Return a hash of the samples, their classes and `records`, which are in stored form."""
        splits = [split for split in (self.training_split, self.validation_split) if split]
        contents = [(split.samples.key, split.classes.tolist(), split.labels) for split in splits]
        return hashlib.sha256(json.dumps([contents, records], sort_keys=True).encode()).hexdigest()


def prepare_data(
    experiment: Experiment,
    progress: ProgressWrapper = hide_progress,
    network_metadata: NetworkMetadata | None = None,
) -> ExperimentData:
    """Split, validate and preprocess the clips of `experiment`.

    For fine-tuning, `network_metadata` supplies the existing network's labels and preprocessing.
    """
    clips = experiment.find_clips()
    groups = dataset.assign_groups(clips, experiment.validation_groups, experiment.test_groups)
    if network_metadata:
        labels = network_metadata.labels
    else:
        labels = dataset.get_labels(clips, has_background=experiment.use_gaps)
    clip_ranges = _check_splits(clips, groups, labels)
    activity_clips = [clip for clip in clips if not timeline.is_background(clip)]
    if network_metadata:
        preprocessing = network_metadata.require_preprocessing()
    else:
        preprocessing = derive_preprocessing_config(activity_clips, **experiment.preprocessing)

    # Only ranges can share a recording with another group, or leave packets unlisted.
    has_ranges = any(clip.stop is not None for clip in clips)
    needs_sections = has_ranges or experiment.is_detector or experiment.use_gaps
    sections = timeline.list_sections(clips) if needs_sections or network_metadata else []
    training_sections = [section for section in sections if section.clip.group in groups.train]
    is_detector = _select_detector(experiment, training_sections, preprocessing, network_metadata)
    is_disc = preprocessing.packet_rate == DISC.packet_rate
    is_small_detector = is_detector and experiment.kind == "scae" and not is_disc
    recipe = recipes.get_recipe(experiment.kind, is_small_detector=is_small_detector)
    config = TRAINING_CONFIG_SCHEMA.decode(recipe | experiment.recipe, "recipe")
    if not network_metadata:
        if is_detector:
            preprocessing = _adapt_to_detector(preprocessing, experiment, is_small_detector)
        training_activities = dataset.select_clips(activity_clips, groups.train)
        _check_activity_samples(training_activities, groups, labels, preprocessing, progress)
        preprocessing = calibrate_activity_detector(preprocessing, training_activities, progress)
        if is_detector:  # over overlapping samples, the contrast would need a RAM of all scores
            preprocessing = replace(preprocessing, gate_contrast=None)
    validation_split = None
    if groups.validate:
        validation_split = dataset.prepare_split(
            clips, groups.validate, labels, preprocessing, progress=progress
        )

    training_clips = dataset.select_clips(clips, groups.train)
    if NO_ACTIVITY not in map(str.casefold, labels):
        training_clips = dataset.select_clips(activity_clips, groups.train)

    def prepare_training_split(source: Sequence[Clip] | dataset.CopiesByClip) -> DatasetSplit:
        return dataset.prepare_training_split(source, groups.train, labels, preprocessing, progress)

    copy_count = config.copy_count if config.use_augmentation else 0
    if is_detector:
        planner = DetectorCopyPlanner(
            training_sections,
            preprocessing.packets_per_sample,
            _DEFAULT_COPY_COUNT if copy_count is None else copy_count,
        )
        background = (
            dataset.list_background_clips(training_clips) if NO_ACTIVITY in labels else None
        )
        training_split = prepare_training_split(
            planner.plan_copies(background, use_gaps=experiment.use_gaps)
        )
    else:
        training_split = prepare_training_split(training_clips)
        if copy_count is None:
            copy_count = _select_copy_count(training_clips, preprocessing, len(training_split))
        if copy_count:
            copies = plan_copies(training_clips, training_sections, copy_count)
            training_split = prepare_training_split(copies)
    return ExperimentData(
        clips,
        groups,
        preprocessing,
        training_split,
        validation_split,
        clip_ranges,
        config,
        [section for section in sections if section.clip.group not in groups.test],
        is_detector,
        is_small_detector,
    )


def _check_splits(
    clips: Sequence[Clip], groups: SplitGroups, labels: Sequence[str]
) -> dict[str, tuple[leakage.ClipRange, ...]]:
    """Reject a split that lacks a class or shares packets. Return `ExperimentData.clip_ranges`."""
    groups_by_split = SPLIT_SCHEMA.encode(groups)
    for split_groups in filter(None, groups_by_split.values()):
        dataset.check_labels(clips, split_groups, labels)
    ranges_by_split = {
        name: leakage.compute_clip_ranges(dataset.select_clips(clips, split_groups))
        for name, split_groups in groups_by_split.items()
    }
    leakage.check_splits_disjoint(ranges_by_split)
    return {name: tuple(ranges_by_split[name].values()) for name in ("train", "validate")}


def _check_activity_samples(
    clips: Sequence[Clip],
    groups: SplitGroups,
    labels: tuple[str, ...],
    preprocessing: PreprocessingConfig,
    progress: ProgressWrapper,
) -> None:
    """Reject an activity whose training clips are all shorter than a sample."""
    activities = tuple(label for label in labels if label != NO_ACTIVITY)
    dataset.prepare_training_split(clips, groups.train, activities, preprocessing, progress)


def _select_detector(
    experiment: Experiment,
    sections: Sequence[RecordingSection],
    preprocessing: PreprocessingConfig,
    network_metadata: NetworkMetadata | None,
) -> bool:
    """Return whether the model is an event detector."""
    is_requested = experiment.is_detector or experiment.use_gaps
    if network_metadata:
        if is_requested and not network_metadata.event_rule:
            raise UserError("--detector and --gaps cannot make a fine-tuned network a detector")
        return network_metadata.event_rule is not None
    if experiment.use_gaps and experiment.is_detector is False:
        raise UserError("--gaps and --no-detector are mutually exclusive")
    if experiment.kind not in EXPORTABLE_KINDS:
        if is_requested:
            raise UserError(
                f"--detector and --gaps require --arch {', '.join(EXPORTABLE_KINDS)}; "
                f"got {experiment.kind}"
            )
        return False
    if is_requested or experiment.is_detector is False:
        return bool(is_requested)
    length_limit = _EVENT_LENGTH_LIMIT * preprocessing.packets_per_sample
    is_event = [
        timeline.get_length(event) < length_limit <= timeline.get_length(section.clip)
        for section in sections
        for event in section.events
    ]
    return bool(is_event and np.mean(is_event) > 0.5)


def _adapt_to_detector(
    preprocessing: PreprocessingConfig, experiment: Experiment, is_small_detector: bool
) -> PreprocessingConfig:
    """Return `preprocessing` with a detector's sample hop and rows, unless they were given."""
    defaults = {"sample_hop": max(1, round(preprocessing.windows / recipes.SAMPLE_HOPS_PER_SAMPLE))}
    if is_small_detector:
        defaults["rows"] = min(preprocessing.rows, recipes.DETECTOR_ROW_COUNT)
    given_keys = experiment.preprocessing.keys()
    changes: dict[str, Any] = {key: defaults[key] for key in defaults.keys() - given_keys}
    return replace(preprocessing, **changes)


def _select_copy_count(
    clips: Sequence[Clip], preprocessing: PreprocessingConfig, sample_count: int
) -> int:
    """Return the default number of augmented copies per clip.

    It is 0 for long recordings, since their samples already overlap.
    """
    has_ranges = any(clip.stop is not None for clip in clips)
    has_short_recordings = (
        preprocessing.windows < DISC.windows
        and sample_count <= _MAX_SAMPLES_PER_SHORT_RECORDING * len(clips)
    )
    return _DEFAULT_COPY_COUNT if has_ranges or has_short_recordings else 0
