"""An interrupted run resumes exactly, and a malformed `.resume` file is rejected."""

import logging
from dataclasses import replace

import pytest
import torch

from model.training.experiment import train_model
from model.training.experiment_data import Experiment, prepare_data
from model.training.resume import get_resume_path
from spikegate.support.errors import UserError
from tests.model.helpers import (
    DELETED,
    get_logged_epochs,
    interrupt_training,
    run_experiment,
    save_modified_record,
)
from tests.recordings import write_clip_list


def test_resumed_run_equals_uninterrupted_run(tmp_path, caplog):
    recipe = {"epochs": 4, "copies": 2}
    experiment = Experiment(write_clip_list(tmp_path), recipe=recipe, validation_groups=[])
    _, expected_state = run_experiment(experiment, tmp_path / "uninterrupted.pt")

    output_path = tmp_path / "resumed.pt"
    with interrupt_training(epoch_count=2):
        run_experiment(experiment, output_path)
    assert not output_path.exists()
    with pytest.raises(UserError, match="other data or settings"):
        run_experiment(replace(experiment, recipe=recipe | {"epochs": 5}), output_path)

    caplog.clear()
    with caplog.at_level(logging.INFO, "model"):
        _, resumed_state = run_experiment(experiment, output_path)
    assert [epoch.index for epoch in get_logged_epochs(caplog)] == [2, 3]
    assert not get_resume_path(output_path).exists()
    torch.testing.assert_close(resumed_state, expected_state, rtol=0, atol=0)


def test_malformed_resume_file_is_rejected(tmp_path):
    recipe = {"epochs": 2, "copies": 0}
    experiment = Experiment(write_clip_list(tmp_path), {"hidden": (8, 8)}, recipe=recipe)
    data = prepare_data(experiment)
    output_path = tmp_path / "m.pt"
    with interrupt_training(epoch_count=1):
        train_model(experiment, data, output_path)
    record = torch.load(get_resume_path(output_path))
    assert list(record) == ["key", "next", "best", "best_module", "module", "optimizer"]
    parameter_index = next(iter(record["optimizer"]))
    key_paths = [
        *((key,) for key in record),
        ("best", "validation_f1"),
        ("best_module", "snn.fc_in.weight"),
        ("optimizer", parameter_index, "exp_avg"),
    ]
    for key_path in key_paths:
        for value in (DELETED, "text", torch.ones(1, 1)):
            save_modified_record(record, key_path, value, get_resume_path(output_path))
            with pytest.raises(UserError, match=r"m\.pt\.resume: "):
                train_model(experiment, data, output_path)
