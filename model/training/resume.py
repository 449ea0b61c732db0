"""The `.resume` file: the state of a training run after its latest epoch."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import torch
from torch import nn

from model.training import checkpoint
from quant.importers.checkpoint_metadata import EPOCH_FIELDS
from quant.importers.state_dict import load_torch_file
from spikegate.support.errors import MAX_DATA_GB, UserError, wrap_read_errors
from spikegate.support.files import FileKind
from spikegate.support.schema import Field, PositiveInteger, Schema

_DESCRIPTION = "an interrupted training run"


@dataclass(frozen=True)
class EpochResult:
    index: int  # zero-based
    loss: float
    encoder_spike_rate: float | None
    validation_f1: float | None

    def __str__(self) -> str:
        fields = [f"epoch {self.index + 1}: loss {self.loss:.3f}"]
        if self.encoder_spike_rate is not None:
            fields.append(f"sparsity {1 - self.encoder_spike_rate:.1%}")
        if self.validation_f1 is not None:
            fields.append(f"validation F1 {self.validation_f1:.3f}")
        return ", ".join(fields)


@dataclass(frozen=True)
class TrainingState:
    run_key: str  # a hash of the data and the options
    next_epoch_index: int
    best_epoch: EpochResult
    best_module_state: dict[str, Any]
    module_state: dict[str, Any]
    optimizer_state: dict[int, dict[str, Any]]  # by parameter index


_EPOCH_ATTRIBUTES_BY_KEY = {"number": "index", "encoder_rate": "encoder_spike_rate"}
EPOCH_SCHEMA = Schema(
    EpochResult,
    *(
        replace(field, attribute=_EPOCH_ATTRIBUTES_BY_KEY.get(field.key, field.key))
        for field in EPOCH_FIELDS
    ),
)
_STATE_SCHEMA = Schema(
    TrainingState,
    Field("key", str, "run_key"),
    Field("next", PositiveInteger, "next_epoch_index"),
    Field("best", EPOCH_SCHEMA, "best_epoch"),
    Field("best_module", dict[str, Any], "best_module_state"),
    Field("module", dict[str, Any], "module_state"),
    Field("optimizer", dict[int, dict[str, Any]], "optimizer_state"),
)


def get_resume_path(output_path: Path) -> Path:
    return output_path.with_name(output_path.name + ".resume")


def save_state(state: TrainingState, path: Path) -> None:
    checkpoint.write_torch_file(_STATE_SCHEMA.encode(state), path)


def restore_state(
    path: Path, run_key: str, module: nn.Module, optimizer: torch.optim.Optimizer
) -> TrainingState:
    """Load the state in `path` into `module` and `optimizer`. Reject another `run_key`."""
    with wrap_read_errors(path, _DESCRIPTION):
        stored_state = load_torch_file(path, MAX_DATA_GB)
        if stored_state["key"] != run_key:
            raise UserError(
                "is an interrupted run with other data or settings; "
                "repeat its command, or delete it"
            )
        state = _STATE_SCHEMA.decode(stored_state, "resume")
        module.load_state_dict(state.best_module_state)  # validates its keys and shapes
        module.load_state_dict(state.module_state)
        _check_optimizer_state(state.optimizer_state, list(module.parameters()))
        optimizer.load_state_dict(optimizer.state_dict() | {"state": state.optimizer_state})
        return state


def _check_optimizer_state(
    optimizer_state: dict[int, dict[str, Any]], parameters: list[nn.Parameter]
) -> None:
    """Adam's fused kernel does not check shapes, and would write outside a smaller tensor."""
    for index, tensors in optimizer_state.items():
        shape = parameters[index].shape
        expected_shapes = {"step": (), "exp_avg": shape, "exp_avg_sq": shape}
        actual_shapes = {key: getattr(value, "shape", None) for key, value in tensors.items()}
        if actual_shapes != expected_shapes:
            raise UserError(f"field resume.optimizer[{index}] does not match its parameter")


def _is_resume_file(path: Path) -> bool:
    try:
        with wrap_read_errors(path, _DESCRIPTION):
            return {"key", "module", "optimizer"} <= load_torch_file(path, MAX_DATA_GB).keys()
    except UserError:
        return False


RESUME_FILE = FileKind(f"the readable state of {_DESCRIPTION}", _is_resume_file)
