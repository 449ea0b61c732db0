"""One training run, from recordings to a checkpoint."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch

from model.kernels import fast_forward
from model.networks.architecture import ARCHITECTURE_SCHEMA, Architecture, build_architecture
from model.networks.initialization import initialize_doppler_filters, standardize_layers
from model.networks.model import Model, ModelOutput, check_model_size
from model.training import checkpoint, recipes
from model.training.config import TRAINING_CONFIG_SCHEMA
from model.training.dataset import SPLIT_SCHEMA
from model.training.experiment_data import Experiment, ExperimentData
from model.training.loop import fit_module
from model.training.outputs import create_backup
from model.training.resume import EPOCH_SCHEMA, EpochResult, get_resume_path
from model.training.rule_fitting import fit_event_rule
from quant.importers.checkpoint_metadata import CheckpointMetadata
from quant.ir.event_rule import EventRule
from sensing.preparation import ProgressWrapper, hide_progress
from sensing.settings import MAX_CODE


@dataclass(frozen=True)
class TrainingResult:
    best_epoch: EpochResult  # the epoch whose state was written
    backup_path: Path | None  # of the file that the output replaced
    event_rule: EventRule | None = None


def resolve_architecture(experiment: Experiment, data: ExperimentData) -> Architecture:
    """Return the architecture of `experiment` with the sample shape and class count of `data`."""
    data_sizes = {"shape": data.preprocessing.shape, "classes": len(data.training_split.labels)}
    defaults = (
        recipes.get_detector_architecture(data.preprocessing, experiment.architecture)
        if data.is_small_detector
        else {}
    )
    architecture = build_architecture(defaults | experiment.architecture | data_sizes)
    check_model_size(architecture)
    return architecture


def train_model(
    experiment: Experiment,
    data: ExperimentData,
    output_path: Path,
    *,
    stop_at_chance: bool = True,
    progress: ProgressWrapper = hide_progress,
) -> TrainingResult:
    """Write a trained checkpoint to `output_path`. An existing file becomes a numbered backup."""
    config = data.config
    architecture = resolve_architecture(experiment, data)
    stored_config = TRAINING_CONFIG_SCHEMA.encode(config)
    stored_architecture = ARCHITECTURE_SCHEMA.encode(architecture)
    torch.manual_seed(config.seed)
    model = Model(architecture)
    if config.use_doppler_initialization:
        initialize_doppler_filters(model)
        if architecture.kind not in ("scae", "cae", "doppler-cnn"):  # these have batch norms
            codes = data.training_split.samples.codes
            indices = np.linspace(0, len(codes) - 1, config.batch_size, dtype=int)
            standardize_layers(model, torch.from_numpy(codes[indices]) / MAX_CODE)

    def forward(x: torch.Tensor) -> ModelOutput:
        fraction = config.reconstruction_fraction if model.training else 0
        return fast_forward.run_model(
            model, x, reconstruction_fraction=fraction, use_reset_gradient=config.use_reset_gradient
        )

    resume_path = get_resume_path(output_path)
    best_epoch = fit_module(
        model,
        forward,
        data.training_split,
        data.validation_split,
        config,
        resume_path=resume_path,
        run_key=data.compute_key(stored_architecture, stored_config),
        stop_at_chance=stop_at_chance,
        progress=progress,
    )
    history: dict[str, object] = {
        "recipe": stored_config,
        "split": SPLIT_SCHEMA.encode(data.groups),
        "epoch": EPOCH_SCHEMA.encode(best_epoch),
        "clips": data.clip_ranges,
    }
    if experiment.split_by_time:
        history["split_by_time"] = True
    labels = data.training_split.labels
    event_rule = None
    if data.is_detector:
        event_rule = fit_event_rule(model, data.sections, labels, data.preprocessing, progress)
    metadata = CheckpointMetadata(
        stored_architecture,
        labels,
        data.preprocessing,
        history,
        experiment.note,
        event_rule=event_rule,
    )
    backup_path = create_backup(output_path)
    checkpoint.save_checkpoint(model, metadata, output_path)
    resume_path.unlink()
    return TrainingResult(best_epoch, backup_path, event_rule)
