"""The options that `train` and `sweep` share."""

import math
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from sensing.selection import DEFAULT_SELECTION, Selection
from spikegate.cli.options import (
    add_selection_options,
    get_parameters,
    parse_comma_list,
    parse_pooling,
    set_parameters,
)
from spikegate.support.errors import UserError

if TYPE_CHECKING:
    from model.training.experiment_data import Experiment

_GROUPS_HELP = "Comma-separated groups, or 'none'."
_MAX_INTEGER = 2**31 - 1
_MAX_COPY_COUNT = 10_000
_MAX_LOSS_WEIGHT = 1e6


def require_finite(value: float | None) -> float | None:
    """Reject NaN and infinity, as an option callback: NaN passes typer's `min` and `max`."""
    if value is not None and not math.isfinite(value):
        raise typer.BadParameter(f"{value} is not a finite number.")
    return value


def _require_positive(value: float | None) -> float | None:
    if require_finite(value) == 0:
        raise typer.BadParameter("the value must be greater than 0.")
    return value


def _declare_integer(minimum: int, help: str | None = None, maximum: int = _MAX_INTEGER) -> Any:
    return typer.Option(min=minimum, max=maximum, help=help)


def _declare_float(
    maximum: float | None, help: str | None = None, *, allow_zero: bool = True
) -> Any:
    callback = require_finite if allow_zero else _require_positive
    return typer.Option(min=0, max=maximum, help=help, callback=callback)


@add_selection_options
def parse_experiment(
    data: Annotated[Path, typer.Argument(help="A DISC directory or a CSV clip list.")],
    validate: Annotated[str | None, typer.Option(help=_GROUPS_HELP)] = None,
    test: Annotated[str | None, typer.Option(help=f"{_GROUPS_HELP} Never trained on.")] = None,
    split_by_time: Annotated[
        bool,
        typer.Option("--split-by-time", help="Split each recording 60/20/20 into groups 1 to 3."),
    ] = False,
    selection: Selection = DEFAULT_SELECTION,
    hidden: Annotated[str | None, typer.Option(help="Layer sizes, as in 128,64.")] = None,
    encoder_steps: Annotated[int | None, _declare_integer(1)] = None,
    encoder_channels: Annotated[int | None, _declare_integer(1, "Of its first layer.")] = None,
    encoder_outputs: Annotated[int | None, _declare_integer(1, "Channels of its output.")] = None,
    kernel: Annotated[int | None, _declare_integer(1, "Of the first convolution.")] = None,
    output_kernel: Annotated[int | None, _declare_integer(1, "Of the second convolution.")] = None,
    pool_kernel: Annotated[str | None, typer.Option(help="As in 1,1,64: a whole row.")] = None,
    pool_stride: Annotated[str | None, typer.Option(help="As in 1,1,64: a whole row.")] = None,
    joint_channels: Annotated[
        bool | None,
        typer.Option("--joint-channels/--separate-channels", help="In the first dense layer."),
    ] = None,
    neuron_betas: Annotated[
        bool | None, typer.Option("--neuron-betas/--layer-betas", help="In the hidden layers.")
    ] = None,
    warmup_steps: Annotated[int | None, _declare_integer(0, "Steps that are not counted.")] = None,
    packets: Annotated[int | None, _declare_integer(2, "Packets per window.")] = None,
    window_hop: Annotated[int | None, _declare_integer(1, "In packets.")] = None,
    rows: Annotated[int | None, _declare_integer(1, "Range bins per window.")] = None,
    windows: Annotated[int | None, _declare_integer(1, "Windows per sample.")] = None,
    sample_hop: Annotated[int | None, _declare_integer(1, "In windows.")] = None,
    first_bin: Annotated[int | None, _declare_integer(0)] = None,
    stop_bin: Annotated[int | None, _declare_integer(1)] = None,
    clamp: Annotated[float | None, _declare_float(None, "0 disables clamping.")] = None,
    epochs: Annotated[int | None, _declare_integer(1)] = None,
    patience: Annotated[int | None, _declare_integer(1)] = None,
    batch: Annotated[int | None, _declare_integer(1)] = None,
    learning_rate: Annotated[float | None, _declare_float(1, allow_zero=False)] = None,
    one_cycle: Annotated[bool | None, typer.Option("--one-cycle/--constant-rate")] = None,
    doppler_start: Annotated[bool | None, typer.Option("--doppler-start/--random-start")] = None,
    augment: Annotated[bool | None, typer.Option("--augment/--no-augment")] = None,
    copies: Annotated[
        int | None, _declare_integer(0, "Augmented copies per clip.", _MAX_COPY_COUNT)
    ] = None,
    reconstruct: Annotated[float | None, _declare_float(1, "Fraction of rows decoded.")] = None,
    count_scale: Annotated[
        float | None,
        _declare_float(_MAX_LOSS_WEIGHT, "Spike count scale before the softmax.", allow_zero=False),
    ] = None,
    spike_penalty: Annotated[float | None, _declare_float(_MAX_LOSS_WEIGHT)] = None,
    reset_gradient: Annotated[
        bool | None, typer.Option(help="Backpropagate through the membrane's reset.")
    ] = None,
    even_weights: Annotated[bool | None, typer.Option("--even-weights")] = None,
) -> Experiment:
    """Return the `Experiment` that the options describe. Each option maps to a stored key."""
    from model.training.experiment_data import Experiment

    if copies and augment is False:
        raise UserError("--copies and --no-augment are mutually exclusive")
    layer_sizes = parse_comma_list(hidden, int, "--hidden")
    if hidden is not None and min(layer_sizes, default=0) < 1:
        raise UserError(f"--hidden requires positive layer sizes; got {hidden!r}")
    architecture = {
        "hidden": layer_sizes or None,
        "encoder_steps": encoder_steps,
        "encoder_channels": encoder_channels,
        "encoder_outputs": encoder_outputs,
        "kernel": kernel,
        "output_kernel": output_kernel,
        "pool_kernel": parse_pooling("--pool-kernel", pool_kernel),
        "pool_stride": parse_pooling("--pool-stride", pool_stride),
        "joint_channels": joint_channels,
        "neuron_betas": neuron_betas,
        "warmup_steps": warmup_steps,
    }
    preprocessing = _drop_unset_values(
        {
            "packets": packets,
            "window_hop": window_hop,
            "rows": rows,
            "windows": windows,
            "sample_hop": sample_hop,
            "first_bin": first_bin,
            "stop_bin": stop_bin,
        }
    )
    if clamp is not None:
        preprocessing["clamp"] = clamp or None
    training_config = {
        "epochs": epochs,
        "patience": patience,
        "batch": batch,
        "learning_rate": learning_rate,
        "one_cycle": one_cycle,
        "doppler_start": doppler_start,
        "augment": augment,
        "copies": copies,
        "reconstruct": reconstruct,
        "count_scale": count_scale,
        "spike_penalty": spike_penalty,
        "even_weights": even_weights,
        "reset_gradient": reset_gradient,
    }
    return Experiment(
        data,
        architecture=_drop_unset_values(architecture),
        preprocessing=preprocessing,
        recipe=_drop_unset_values(training_config),
        validation_groups=_parse_groups(validate, "--validate"),
        test_groups=_parse_groups(test, "--test"),
        selection=selection,
        split_by_time=split_by_time,
    )


def _drop_unset_values(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if value is not None}


def _parse_groups(text: str | None, option: str) -> tuple[str, ...] | None:
    if text is None:
        return None
    return () if text == "none" else parse_comma_list(text, str, option)


def add_experiment_options(command: Callable[..., None]) -> Callable[..., None]:
    """Add the options of `parse_experiment` to `command`, which receives the result first."""
    shared_parameters = get_parameters(parse_experiment)
    _, *command_parameters = get_parameters(command).values()

    @wraps(command)
    def wrapper(**options: Any) -> None:
        experiment = parse_experiment(**{name: options.pop(name) for name in shared_parameters})
        command(experiment, **options)

    data_parameter, *shared_options = shared_parameters.values()
    set_parameters(wrapper, [data_parameter, *command_parameters, *shared_options])
    return wrapper
