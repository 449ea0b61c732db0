"""Data preparation, run keys and seeding."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from model.networks.architecture import ARCHITECTURE_SCHEMA, Architecture
from model.training.config import TRAINING_CONFIG_SCHEMA, TrainingConfig
from model.training.dataset import DatasetSplit
from model.training.experiment_data import Experiment, ExperimentData, prepare_data
from sensing.preparation import PreparedSamples
from spikegate.support.errors import UserError
from tests.model.helpers import run_experiment
from tests.recordings import write_clip_list


def test_split_without_a_class_is_rejected(tmp_path):
    path = write_clip_list(tmp_path)
    lines = path.read_text().splitlines(keepends=True)
    path.write_text("".join(line for line in lines if "away,2" not in line))
    with pytest.raises(UserError, match="no sample of away in group 2"):
        prepare_data(Experiment(path))


def test_run_key_is_stable():
    classes = np.array([0, 1])
    samples = PreparedSamples(classes, classes, classes, 0, 0, "samples")
    split = DatasetSplit(samples, classes, ("a", "b"))
    key = ExperimentData([], None, None, split, None, {}).compute_key(
        ARCHITECTURE_SCHEMA.encode(Architecture()), TRAINING_CONFIG_SCHEMA.encode(TrainingConfig())
    )
    assert key[:16] == "41e7ebfc21c66e24"


def test_seed_changes_the_weights(tmp_path):
    recipe = {"epochs": 1, "copies": 0}
    experiment = Experiment(write_clip_list(tmp_path), recipe=recipe, validation_groups=[])
    reseeded_experiment = replace(experiment, recipe=recipe | {"seed": 1})
    _, state = run_experiment(experiment, tmp_path / "seed0.pt")
    _, reseeded_state = run_experiment(reseeded_experiment, tmp_path / "seed1.pt")
    assert not torch.equal(state["snn.fc_in.weight"], reseeded_state["snn.fc_in.weight"])
