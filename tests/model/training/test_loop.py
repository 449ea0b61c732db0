"""Early stopping, the loss terms, batch norm warm-up and validation."""

import logging

import numpy as np
import pytest
import torch

from model.kernels import fast_forward
from model.training import checkpoint, dataset, diagnosis
from model.training.experiment_data import Experiment, prepare_data
from model.training.loop import compute_macro_f1, predict_classes
from quant import golden
from spikegate.support.errors import UserError
from tests.model.helpers import (
    CHECKPOINT_PATH,
    get_logged_epochs,
    run_experiment,
    save_non_spiking_checkpoint,
)
from tests.recordings import generate_noise, write_clip_list


def test_early_stopping_restores_the_best_epoch(tmp_path, monkeypatch, caplog):
    f1_scores = iter([0.5, 0.9, 0.9, 0.7, 0.8, 1.0])
    monkeypatch.setattr("model.training.loop.compute_macro_f1", lambda *_: next(f1_scores))
    recipe = {"epochs": 9, "patience": 2, "copies": 0}
    experiment = Experiment(write_clip_list(tmp_path), recipe=recipe, is_detector=False)
    with caplog.at_level(logging.INFO, "model"):
        best_epoch, state = run_experiment(experiment, tmp_path / "m.pt")
    epochs = get_logged_epochs(caplog)
    assert len(epochs) == 5
    assert best_epoch == epochs[2]
    assert state["autoencoder.enc_bn1.num_batches_tracked"] == 3 * 2


@pytest.mark.slow
def test_spike_penalty_lowers_the_encoder_spike_rate(tmp_path):
    clip_list_path = write_clip_list(tmp_path)

    def measure_spike_rate(spike_penalty):
        recipe = {"epochs": 15, "copies": 0, "spike_penalty": spike_penalty}
        experiment = Experiment(
            clip_list_path, recipe=recipe, validation_groups=[], is_detector=False
        )
        best_epoch, _ = run_experiment(experiment, tmp_path / "m.pt")
        return best_epoch.encoder_spike_rate

    assert measure_spike_rate(30) < 0.8 * measure_spike_rate(0)


def test_encoder_fires_in_eval_mode_after_one_batch(tmp_path):
    recipe = {"epochs": 1, "copies": 0, "batch": 16}
    experiment = Experiment(write_clip_list(tmp_path), recipe=recipe, is_detector=False)
    epoch, _ = run_experiment(experiment, tmp_path / "m.pt")
    model, _ = checkpoint.load_checkpoint(tmp_path / "m.pt")
    encoding = model.encode(
        torch.tensor(prepare_data(experiment).training_split.samples.codes) / 255
    )
    assert encoding.mean().item() == pytest.approx(epoch.encoder_spike_rate, rel=0.5)


def test_sample_without_class_is_only_a_false_negative():
    f1 = compute_macro_f1(np.array([0, 0, 1, 1]), np.array([0, golden.NO_CLASS, 1, 1]))
    assert f1 == pytest.approx(5 / 6)


def test_macro_f1_excludes_the_background_class():
    true_classes = np.array([0, 0, 1, 1, 2, 2])
    predicted_classes = np.array([0, 2, 1, 1, 1, 2])
    f1 = compute_macro_f1(true_classes, predicted_classes, ("a", "b", "no activity"))
    assert f1 == pytest.approx((2 / 3 + 4 / 5) / 2)


def write_indistinguishable_clips(directory):
    """Return a clip list whose two classes have the same packets."""
    path = write_clip_list(directory, clip_count=4, group_count=1)
    np.save(directory / "away1.npy", np.load(directory / "closer1.npy"))
    return path


@pytest.mark.parametrize(
    ("spike_penalty", "cause"),
    [(0, "the samples may not distinguish the classes"), (1000, "almost never fires")],
)
def test_loss_at_chance_stops_training_with_a_diagnosis(
    spike_penalty, cause, tmp_path, monkeypatch
):
    monkeypatch.setattr(diagnosis, "MIN_STEP_COUNT", 20)
    recipe = {"epochs": 60, "copies": 0, "spike_penalty": spike_penalty, "learning_rate": 0.03}
    experiment = Experiment(
        write_indistinguishable_clips(tmp_path),
        {"hidden": (8,), "encoder_channels": 4},
        recipe=recipe if spike_penalty else recipe | {"learning_rate": 0.003},
        validation_groups=[],
        test_groups=[],
        is_detector=False,
    )
    with pytest.raises(UserError, match=f"epoch 30: .* guessing gives 0.693: .*{cause}"):
        run_experiment(experiment, tmp_path / "m.pt")
    assert not list(tmp_path.glob("m.pt*"))


def test_validation_assigns_no_class_to_idle_or_non_spiking_samples(tmp_path):
    clips = dataset.find_labelled_clips(write_clip_list(tmp_path))
    np.save(tmp_path / "away2.npy", generate_noise(8 * 192, 4) / 10)

    def count_unclassified_samples(checkpoint_path):
        model, metadata = checkpoint.load_checkpoint(checkpoint_path)
        split = dataset.prepare_split(clips, ["2"], metadata.labels, metadata.preprocessing)
        classes = predict_classes(model, lambda x: fast_forward.run_model(model, x), split)
        return (classes == golden.NO_CLASS).sum()

    assert count_unclassified_samples(CHECKPOINT_PATH) == 8
    assert count_unclassified_samples(save_non_spiking_checkpoint(tmp_path / "m.pt")) == 16
