"""The training loop."""

import copy
import logging
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np
import torch
from sklearn.metrics import f1_score
from torch import Tensor, nn

from model.networks.model import ModelOutput
from model.training import diagnosis
from model.training.config import TrainingConfig
from model.training.dataset import DatasetSplit, rotate_phase
from model.training.resume import EpochResult, TrainingState, restore_state, save_state
from quant import golden
from quant.ir.layers import Readout
from sensing.labels import NO_ACTIVITY
from sensing.preparation import ProgressWrapper, hide_progress
from sensing.settings import MAX_CODE
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError

logger = logging.getLogger(__name__)

type ForwardFunction = Callable[[Tensor], ModelOutput]

_MAX_GRADIENT_NORM = 1.0
_BATCH_NORM_MOMENTUM = 0.1
_MAX_FULL_RATE_FAN_IN = 2048  # that of the SCAE-SNN's output layer


@dataclass(frozen=True)
class _EpochStatistics:
    """Means over the batches of one epoch."""

    batch_count: int
    loss: float
    classification_loss: float
    chance_loss: float
    encoder_spike_rate: float | None
    layer_spike_rates: list[float]

    def find_chance_error(self) -> str | None:
        rates = [(f"layer {number}", rate) for number, rate in enumerate(self.layer_spike_rates, 1)]
        if self.encoder_spike_rate is not None:
            rates.insert(0, ("the encoder", self.encoder_spike_rate))
        return diagnosis.find_chance_error(self.classification_loss, self.chance_loss, rates)


def get_device() -> torch.device:
    return torch.device("cuda" if torch.cuda.is_available() else "cpu")


def compute_macro_f1(
    true_classes: NumpyArray, predicted_classes: NumpyArray, labels: Sequence[str] = ()
) -> float:
    """Return the mean F1 of the activities: the classes except the background among `labels`.

    A sample without a class, or with the background's, is a false negative of its true class.
    """
    background = [index for index, label in enumerate(labels) if label == NO_ACTIVITY]
    present_classes = np.union1d(true_classes, predicted_classes)
    classes = np.setdiff1d(present_classes, [golden.NO_CLASS, *background])
    return float(
        f1_score(true_classes, predicted_classes, labels=classes, average="macro", zero_division=0)
    )


def select_float_classes(
    scores: NumpyArray, is_spiking: bool, idle_mask: NumpyArray | None
) -> NumpyArray:
    """Apply `golden.select_classes` to a float model's spike counts, or to the CNN's logits."""
    readout = Readout.SPIKE_COUNT if is_spiking else Readout.MEMBRANE
    return golden.select_classes(readout, scores, idle_mask)


def compute_classification_loss(
    output: ModelOutput, classes: Tensor, class_weights: Tensor, config: TrainingConfig
) -> Tensor:
    return nn.functional.cross_entropy(output.scores * config.count_scale, classes, class_weights)


def compute_loss(
    output: ModelOutput, classes: Tensor, class_weights: Tensor, config: TrainingConfig
) -> Tensor:
    """Return the cross-entropy of the scores, plus the reconstruction error and spike penalty."""
    loss = compute_classification_loss(output, classes, class_weights, config)
    if output.reconstruction_error is not None:
        loss = loss + output.reconstruction_error
    if config.spike_penalty:
        spike_rates = [spikes.mean() for spikes in output.spikes[:-1]]
        if output.encoding is not None:
            # Spikes of either sign count equally. `abs` would give inactive neurons no gradient.
            signs = torch.where(output.encoding < 0, -1, 1)
            spike_rates.append((signs * output.encoding).mean())
        loss = loss + config.spike_penalty * sum(spike_rates)
    return loss


def fit_module(
    module: nn.Module,
    forward: ForwardFunction,
    training_split: DatasetSplit,
    validation_split: DatasetSplit | None,
    config: TrainingConfig,
    *,
    resume_path: Path,
    run_key: str,
    stop_at_chance: bool = True,
    progress: ProgressWrapper = hide_progress,
) -> EpochResult:
    """Train `module` in place, logging each epoch, and return the best epoch.

    `module` ends with the state of the epoch with the best validation F1, or of the last epoch
    if `validation_split` is None. The training state is written to `resume_path` after each
    epoch. If that file exists and holds `run_key`, training resumes from it, with the same result
    as an uninterrupted run. With `stop_at_chance`, a loss that stays at chance is an error.
    """
    module.to(get_device())
    optimizer = torch.optim.Adam(_group_parameters(module), config.learning_rate, fused=True)
    state = restore_state(resume_path, run_key, module, optimizer) if resume_path.exists() else None

    for epoch_index in range(state.next_epoch_index if state else 0, config.epoch_count):
        if state and epoch_index - state.best_epoch.index > config.early_stopping_epoch_count:
            break
        statistics = _train_epoch(
            module, forward, optimizer, training_split, config, epoch_index, progress
        )
        tensors = module.state_dict().values()
        if not (
            np.isfinite(statistics.loss) and all(tensor.isfinite().all() for tensor in tensors)
        ):
            raise UserError(
                f"training diverged in epoch {epoch_index + 1}; "
                "reduce --learning-rate, --count-scale or --spike-penalty"
            )
        validation_f1 = None
        if validation_split:
            predicted_classes = predict_classes(module, forward, validation_split)
            validation_f1 = compute_macro_f1(
                validation_split.classes, predicted_classes, validation_split.labels
            )
        epoch = EpochResult(
            epoch_index, statistics.loss, statistics.encoder_spike_rate, validation_f1
        )
        if state and (validation_f1 or 0) < (state.best_epoch.validation_f1 or 0):
            best_epoch = state.best_epoch
            best_module_state = state.best_module_state
        else:
            best_epoch = epoch
            best_module_state = copy.deepcopy(module.state_dict())
        state = TrainingState(
            run_key,
            epoch_index + 1,
            best_epoch,
            best_module_state,
            module.state_dict(),
            optimizer.state_dict()["state"],
        )
        save_state(state, resume_path)
        logger.info("%s", epoch)
        can_assess = _can_assess_learning(state, statistics, config, len(training_split.labels))
        if stop_at_chance and can_assess and (error := statistics.find_chance_error()):
            resume_path.unlink()  # it would block a run with other settings
            raise UserError(f"training stopped in epoch {epoch_index + 1}: {error}")
    assert state is not None
    module.load_state_dict(state.best_module_state)
    module.cpu().eval()
    return state.best_epoch


def _group_parameters(module: nn.Module) -> list[dict[str, Any]]:
    """Return the optimizer's groups, in parameter order, each with a scale for its learning rate.

    Adam moves every weight by about the learning rate, so one step changes a neuron's current in
    proportion to its fan-in. At a large fan-in, that saturates or silences the neuron.
    """

    def get_scale(parameter: Tensor) -> float:
        return min(1, _MAX_FULL_RATE_FAN_IN / math.prod(parameter.shape[1:])) ** 2

    groups = groupby(module.parameters(), get_scale)
    return [{"params": list(parameters), "lr_scale": scale} for scale, parameters in groups]


def _can_assess_learning(
    state: TrainingState, statistics: _EpochStatistics, config: TrainingConfig, class_count: int
) -> bool:
    """Return whether the run is long enough to judge, and has no good epoch to fall back on."""
    epoch_count = state.next_epoch_index
    stops_early = epoch_count - state.best_epoch.index > config.early_stopping_epoch_count
    return (
        epoch_count * statistics.batch_count >= diagnosis.MIN_STEP_COUNT
        and (stops_early or epoch_count >= diagnosis.MIN_EPOCH_FRACTION * config.epoch_count)
        and (state.best_epoch.validation_f1 or 0) < (1 + 1 / class_count) / 2
    )


@torch.no_grad()
def predict_classes(module: nn.Module, forward: ForwardFunction, split: DatasetSplit) -> NumpyArray:
    """Return each sample's class as `spikegate run` would report it, or `golden.NO_CLASS`."""
    module.eval()
    batch_scores = []
    for codes, _ in split.iter_batches(np.arange(len(split)), TrainingConfig.batch_size):
        output = forward(codes.to(get_device()) / MAX_CODE)
        batch_scores.append(output.scores.cpu().numpy())
    is_spiking = bool(output.spikes)
    return select_float_classes(np.concatenate(batch_scores), is_spiking, split.idle_mask)


def _train_epoch(
    module: nn.Module,
    forward: ForwardFunction,
    optimizer: torch.optim.Optimizer,
    split: DatasetSplit,
    config: TrainingConfig,
    epoch_index: int,
    progress: ProgressWrapper,
) -> _EpochStatistics:
    # The seed depends on `epoch_index`, so that a resumed run draws the same random numbers.
    rng = np.random.default_rng([config.seed, epoch_index])
    torch.manual_seed(rng.integers(2**62))
    sample_indices = split.draw_epoch_indices(epoch_index, rng)
    class_weights = split.compute_class_weights(
        use_inverse_frequency=config.use_inverse_frequency_weights
    ).to(get_device())
    batch_count = math.ceil(len(sample_indices) / config.batch_size)
    losses = []
    layer_rates = []
    spike_rates = []
    module.train()
    batches = split.iter_batches(sample_indices, config.batch_size)
    description = f"Epoch {epoch_index + 1} of {config.epoch_count}"
    for batch_index in progress(range(batch_count), description):
        codes, classes = (tensor.to(get_device()) for tensor in next(batches))
        elapsed_fraction = (epoch_index + (batch_index + 0.5) / batch_count) / config.epoch_count
        learning_rate = config.compute_learning_rate(elapsed_fraction)
        for parameter_group in optimizer.param_groups:
            parameter_group["lr"] = learning_rate * parameter_group["lr_scale"]
        _set_batch_norm_momentum(module)
        if config.use_augmentation:
            codes = rotate_phase(codes)
        output = forward(codes / MAX_CODE)
        loss = compute_loss(output, classes, class_weights, config)
        optimizer.zero_grad()
        loss.backward()
        if config.use_one_cycle:
            nn.utils.clip_grad_norm_(module.parameters(), _MAX_GRADIENT_NORM)
        optimizer.step()
        _clamp_neuron_parameters(module)
        classification_loss = compute_classification_loss(output, classes, class_weights, config)
        losses.append((loss.item(), classification_loss.item()))
        layer_rates.append([spikes.detach().mean().item() for spikes in output.spikes])
        if output.encoding is not None:
            spike_rates.append(output.encoding.count_nonzero().item() / output.encoding.numel())
    mean_loss, mean_classification_loss = np.mean(losses, axis=0).tolist()
    return _EpochStatistics(
        batch_count,
        mean_loss,
        mean_classification_loss,
        diagnosis.compute_chance_loss(class_weights.cpu().numpy(), split.classes[sample_indices]),
        float(np.mean(spike_rates)) if spike_rates else None,
        np.mean(layer_rates, axis=0).tolist(),
    )


def _set_batch_norm_momentum(module: nn.Module) -> None:
    """Average the first batches equally, so that the initial statistics have no weight.

    After a short training they would otherwise suppress every encoder spike in eval mode.
    """
    for norm in module.modules():
        if (
            isinstance(norm, nn.BatchNorm1d | nn.BatchNorm2d | nn.BatchNorm3d)
            and norm.num_batches_tracked is not None
        ):
            norm.momentum = max(_BATCH_NORM_MOMENTUM, 1 / (int(norm.num_batches_tracked) + 1))


@torch.no_grad()
def _clamp_neuron_parameters(module: nn.Module) -> None:
    """Clamp learned thresholds at 0, because the gateware supports no negative threshold.

    A beta outside 0 to 1 would get no gradient, and so could not return.
    """
    for name, parameter in module.named_parameters():
        if name.endswith("threshold"):
            parameter.clamp_(min=0)
        elif name.endswith("beta"):
            parameter.clamp_(0, 1)
