"""Helpers that the training tests share."""

import copy
from contextlib import contextmanager
from pathlib import Path

import pytest
import torch

from model.training import checkpoint, loop, resume
from model.training.experiment import train_model
from model.training.experiment_data import prepare_data

CHECKPOINT_PATH = Path(__file__).parents[1] / "formats/version1/checkpoint.pt"
DELETED = object()


def save_modified_record(record, key_path, value, path):
    """Save `record` to `path` with `value` at `key_path`. The value `DELETED` removes the key."""
    modified = copy.deepcopy(record)
    parent = modified
    for key in key_path[:-1]:
        parent = parent[key]
    if value is DELETED:
        del parent[key_path[-1]]
    else:
        parent[key_path[-1]] = value
    torch.save(modified, path)
    return path


def save_non_spiking_checkpoint(path):
    """Save a checkpoint whose output layer never fires."""
    record = torch.load(CHECKPOINT_PATH)
    record["model_state_dict"]["snn.fc_out.bias"] -= 1000
    torch.save(record, path)
    return path


def run_experiment(experiment, output_path):
    """Return the best epoch and the state dict of the written checkpoint."""
    result = train_model(experiment, prepare_data(experiment), output_path)
    model, _ = checkpoint.load_checkpoint(output_path)
    return result.best_epoch, model.state_dict()


def get_logged_epochs(caplog):
    return [record.args[0] for record in caplog.records if record.name == loop.__name__]


@contextmanager
def interrupt_training(epoch_count):
    """Raise and expect `KeyboardInterrupt` after `epoch_count` epochs have been saved."""

    def save_and_interrupt(state, path):
        resume.save_state(state, path)
        if state.next_epoch_index == epoch_count:
            raise KeyboardInterrupt

    with pytest.MonkeyPatch.context() as monkeypatch, pytest.raises(KeyboardInterrupt):
        monkeypatch.setattr(loop, "save_state", save_and_interrupt)
        yield
