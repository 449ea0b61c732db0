"""Detects a training run whose loss stays at chance, and names the likely cause."""

from collections.abc import Sequence

import numpy as np

from spikegate.support.arrays import NumpyArray

# A run is assessed after this many optimizer steps, and after this fraction of its epochs.
MIN_STEP_COUNT = 300
MIN_EPOCH_FRACTION = 0.5

_CHANCE_LOSS_FRACTION = 0.97
_MIN_SPIKE_RATE = 0.001
_MAX_SPIKE_RATE = 0.99


def compute_chance_loss(class_weights: NumpyArray, classes: NumpyArray) -> float:
    """Return the lowest weighted cross-entropy of a model that ignores its input."""
    priors = class_weights * np.bincount(classes, minlength=len(class_weights))
    priors = priors[priors > 0] / priors.sum()
    return float(-priors @ np.log(priors))


def find_chance_error(
    loss: float, chance_loss: float, spike_rates: Sequence[tuple[str, float]]
) -> str | None:
    """Return a diagnosis if the classification `loss` is at chance.

    `spike_rates` holds the name and the mean spike rate of each layer, from the input on.
    """
    if loss < _CHANCE_LOSS_FRACTION * chance_loss:
        return None
    cause = (
        "the samples may not distinguish the classes: check the labels and the clips' boundaries, "
        "and that --first-bin and --stop-bin include the movement"
    )
    for name, rate in reversed(spike_rates):
        if not _MIN_SPIKE_RATE <= rate <= _MAX_SPIKE_RATE:
            symptom = "almost never fires" if rate < _MIN_SPIKE_RATE else "fires in every step"
            cause = (
                f"{name} {symptom}; reduce --learning-rate or --spike-penalty, or omit "
                "--random-start, and check the labels"
            )
    return (
        f"the classification loss is {loss:.3f}, and guessing gives {chance_loss:.3f}: "
        f"the model is not learning; {cause}"
    )
