"""Training hyperparameters."""

import math
from dataclasses import dataclass, replace

from quant.importers.checkpoint_metadata import TRAINING_CONFIG_FIELDS
from spikegate.support.schema import Schema

_WARMUP_FRACTION = 0.2  # of a one-cycle schedule


@dataclass(frozen=True)
class TrainingConfig:
    epoch_count: int = 50
    early_stopping_epoch_count: int = 15  # stop when the best validation F1 is this many epochs old
    batch_size: int = 8
    learning_rate: float = 3e-3
    use_one_cycle: bool = True  # also clips gradients; otherwise the learning rate is constant
    use_doppler_initialization: bool = True
    use_augmentation: bool = True
    copy_count: int | None = None  # augmented copies per clip, varied in speed, time and phase
    reconstruction_fraction: float = 0.05  # of the rows, on which the decoder is trained
    count_scale: float = 1.0  # scales spike counts before the softmax; lower values widen margins
    spike_penalty: float = 0.0
    use_inverse_frequency_weights: bool = False  # also for DISC's labels
    seed: int = 0
    use_reset_gradient: bool = False  # see `FusedLeakyLayer`

    def compute_learning_rate(self, elapsed_fraction: float) -> float:
        """Return the learning rate after `elapsed_fraction` of the epochs."""
        if not self.use_one_cycle:
            return self.learning_rate
        if elapsed_fraction < _WARMUP_FRACTION:
            phase = elapsed_fraction / _WARMUP_FRACTION
        else:
            phase = (1 - elapsed_fraction) / (1 - _WARMUP_FRACTION)
        return self.learning_rate * (0.01 + 0.99 * math.sin(phase * math.pi / 2) ** 2)


_ATTRIBUTES_BY_KEY = {
    "epochs": "epoch_count",
    "patience": "early_stopping_epoch_count",
    "batch": "batch_size",
    "one_cycle": "use_one_cycle",
    "doppler_start": "use_doppler_initialization",
    "augment": "use_augmentation",
    "copies": "copy_count",
    "reconstruct": "reconstruction_fraction",
    "reset_gradient": "use_reset_gradient",
    "even_weights": "use_inverse_frequency_weights",
}
TRAINING_CONFIG_SCHEMA = Schema(
    TrainingConfig,
    *(
        replace(field, attribute=_ATTRIBUTES_BY_KEY.get(field.key, field.key), optional=True)
        for field in TRAINING_CONFIG_FIELDS
    ),
)
