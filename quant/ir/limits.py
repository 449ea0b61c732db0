"""Limits on the size of a network. Beyond them, export would run out of memory."""

import math
from collections.abc import Sequence

from quant.ir.layers import Layer
from spikegate.support.errors import UserError

MAX_WEIGHTS = 1 << 24  # per layer: 30 times the capacity of the largest supported FPGA
MAX_COLUMNS = 1 << 14  # rounding inverts their covariance
MAX_SAMPLE_VALUES = 1 << 24  # 50 times the paper's sample
MAX_UPDATES = 1 << 29  # neuron updates per layer and sample: 100 times the paper's


def check_layer_size(name: str, input_count: int, neuron_count: int) -> None:
    _check_limit(
        f"{name}: {input_count:,} by {neuron_count:,}",
        input_count * neuron_count,
        MAX_WEIGHTS,
        "weights",
    )


def check_sample_size(shape: tuple[int, ...]) -> None:
    _check_limit(f"a sample of {shape}", math.prod(shape), MAX_SAMPLE_VALUES, "values")


def check_network_size(shape: tuple[int, ...], layers: Sequence[Layer]) -> None:
    check_sample_size(shape)
    for layer in layers:
        column_count = layer.all_weights.shape[1]
        update_count = math.prod(layer.output_shape)
        check_layer_size(layer.name, column_count, layer.neuron_count)
        _check_limit(
            f"{layer.name}: {column_count:,}", column_count, MAX_COLUMNS, "weights a neuron"
        )
        _check_limit(
            f"{layer.name}: {update_count:,}", update_count, MAX_UPDATES, "neuron updates a sample"
        )


def _check_limit(description: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        raise UserError(f"{description} is over the limit of {limit:,} {unit}")
