"""The defaults that follow from a data set: detector or classifier, labels and splits."""

import numpy as np
import pytest

from model.training.experiment import resolve_architecture
from model.training.experiment_data import Experiment, prepare_data
from spikegate.support.errors import UserError
from tests.gestures import generate_gestures, save_recording, write_gesture_clips

NO_COPIES = {"copies": 0}


def test_clips_of_longer_recordings_give_a_small_detector(tmp_path):
    experiment = Experiment(write_gesture_clips(tmp_path), recipe=NO_COPIES)
    data = prepare_data(experiment)
    architecture = resolve_architecture(experiment, data)
    assert data.is_detector and data.preprocessing.gate_contrast is None
    assert data.training_split.labels == ("pull", "push", "no activity")
    assert (data.preprocessing.windows, data.preprocessing.sample_hop) == (12, 1)
    assert (architecture.pooled_size, architecture.step_count) == (architecture.shape[2], 12)
    assert np.bincount(data.validation_split.classes).tolist() == [8, 8, 8]
    assert {section.clip.group for section in data.sections} == {"1", "2"}


def test_detector_defaults_follow_the_given_sizes(tmp_path):
    sizes = {"pool_kernel": (1, 16), "steps": 6}
    experiment = Experiment(write_gesture_clips(tmp_path), sizes, recipe=NO_COPIES)
    architecture = resolve_architecture(experiment, prepare_data(experiment))
    assert (architecture.pool_stride, architecture.warmup_step_count) == ((1, 16), 0)


def test_background_does_not_lower_the_activity_threshold(tmp_path):
    thresholds = {
        prepare_data(
            Experiment(write_gesture_clips(tmp_path / name, has_background=has_background))
        ).preprocessing.gate_peak
        for name, has_background in (("with", True), ("without", False))
    }
    assert len(thresholds) == 1


@pytest.mark.parametrize("options", [{"is_detector": False}, {"architecture": {"kind": "cnn"}}])
def test_classifier_keeps_the_paper_shape(options, tmp_path):
    experiment = Experiment(write_gesture_clips(tmp_path), recipe=NO_COPIES, **options)
    data = prepare_data(experiment)
    architecture = resolve_architecture(experiment, data)
    assert not data.is_detector and data.preprocessing.sample_hop == 6
    assert (architecture.encoder_channel_count, architecture.pool_kernel) == (64, (1, 4))


def test_whole_files_give_a_classifier(tmp_path):
    lines = ["file,label,group"]
    for seed, label in enumerate(["pull", "push"]):
        save_recording(tmp_path / f"{label}.npz", generate_gestures(label, 1, seed)[0])
        lines.append(f"{label}.npz,{label},1")
    (tmp_path / "clips.csv").write_text("\n".join(lines))
    experiment = Experiment(tmp_path / "clips.csv", {}, {}, NO_COPIES, [], [])
    assert not prepare_data(experiment).is_detector


@pytest.mark.parametrize(("use_gaps", "class_count"), [(False, 2), (True, 3)])
def test_gaps_are_background_only_on_request(use_gaps, class_count, tmp_path):
    path = write_gesture_clips(tmp_path, has_background=False)
    data = prepare_data(Experiment(path, recipe=NO_COPIES, use_gaps=use_gaps))
    assert len(data.training_split.labels) == len(set(data.training_split.classes)) == class_count


def test_one_session_is_split_by_time(tmp_path):
    path = write_gesture_clips(tmp_path, group_count=1, repetition_count=10)
    with pytest.raises(UserError, match="--split-by-time"):
        prepare_data(Experiment(path))
    data = prepare_data(Experiment(path, recipe=NO_COPIES, split_by_time=True))
    assert np.bincount(data.training_split.classes)[:2].tolist() == [6, 6]
    assert np.bincount(data.validation_split.classes).tolist() == [2, 2, 2]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"is_detector": False, "use_gaps": True}, "mutually exclusive"),
        ({"is_detector": True, "architecture": {"kind": "cnn"}}, "require --arch scae"),
    ],
)
def test_conflicting_detector_options_are_rejected(options, message, tmp_path):
    with pytest.raises(UserError, match=message):
        prepare_data(Experiment(write_gesture_clips(tmp_path), **options))
