"""The default sizes and hyperparameters of each model kind, and of an event detector.

Values are indexed by stored key. They replace the defaults of `Architecture` and `TrainingConfig`,
which are for the paper's SCAE-SNN.
"""

from typing import Any

from sensing.defaults import select_step_count
from sensing.settings import PreprocessingConfig

DETECTOR_ROW_COUNT = 2
SAMPLE_HOPS_PER_SAMPLE = 13  # of a detector

_MAX_DETECTOR_STEPS = 64
# Output spikes cannot be retracted, so a detector counts only those after most of the movement.
_COUNTED_STEP_FRACTION = 0.25
_MIN_COUNTED_STEPS = 8
_DETECTOR_RECIPE = {
    "epochs": 250,
    "patience": 250,
    "batch": 32,
    "learning_rate": 0.02,
    "copies": 100,
    "count_scale": 0.5,
    "reset_gradient": True,
}
_DIRECT_RECIPE = {"batch": 16, "learning_rate": 0.001, "count_scale": 0.3, "reset_gradient": True}
_RECIPES: dict[str, dict[str, Any]] = {
    "delta": _DIRECT_RECIPE | {"epochs": 100},
    "direct-lin": _DIRECT_RECIPE | {"epochs": 60},
    "direct-conv": {"epochs": 30, "learning_rate": 0.002, "count_scale": 0.3},
    "cnn": {"epochs": 100, "batch": 32},
    "doppler-cnn": {"epochs": 20},
}


def get_recipe(kind: str, *, is_small_detector: bool) -> dict[str, Any]:
    return _DETECTOR_RECIPE if is_small_detector else _RECIPES.get(kind, {})


def get_detector_architecture(
    settings: PreprocessingConfig, options: dict[str, Any]
) -> dict[str, Any]:
    """Return a small SCAE-SNN that counts its encoder's spikes over each whole row.

    Each window of a short sample is one step. Values that depend on the steps or on the pooling
    kernel follow those of the user's `options`.
    """
    if not (step_count := options.get("steps")):
        is_short = settings.windows <= _MAX_DETECTOR_STEPS
        step_count = settings.windows if is_short else select_step_count(settings.windows)
    counted_step_count = max(_MIN_COUNTED_STEPS, round(_COUNTED_STEP_FRACTION * step_count))
    return {
        "encoder_channels": 8,
        "kernel": min(5, 2 * settings.packets - 1),
        "encoder_outputs": 4,
        "output_kernel": 1,
        "pool_kernel": (1, settings.packets),
        "pool_stride": options.get("pool_kernel", (1, settings.packets)),
        "joint_channels": True,
        "neuron_betas": True,
        "hidden": (32, 16),
        "steps": step_count,
        "warmup_steps": max(0, step_count - counted_step_count),
    }
