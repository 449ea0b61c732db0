"""Extracts weights and neuron parameters from the traced calls of a snnTorch module."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import snntorch
import torch
from torch import Tensor

from quant.importers.tracing import NEURONS, Call
from quant.ir.graph import select_reset
from quant.ir.layers import Dense
from quant.ir.limits import check_layer_size
from spikegate.support.arrays import NumpyArray
from spikegate.support.errors import UserError


def extract_affine_map(calls: Sequence[Call], input_size: int) -> tuple[NumpyArray, NumpyArray]:
    """Return the matrix and the offset of the linear modules in `calls`, applied in order.

    Both follow from the modules' responses to the zero vector and to the unit vectors.
    """
    check_layer_size(calls[-1].name, input_size, input_size)
    x = torch.cat([torch.zeros(1, input_size), torch.eye(input_size)]).double()
    for call in calls:
        trailing_shapes = (call.input.shape[start:] for start in range(1, call.input.ndim))
        shape = next((shape for shape in trailing_shapes if math.prod(shape) == x.shape[1]), None)
        if shape is None:
            raise UserError(
                f"{call.name}: its input in forward does not come from a module; "
                "use modules such as nn.AvgPool1d instead of functions"
            )
        if not isinstance(call.module, NEURONS):
            output_size = math.prod(shape) * call.output.numel() // call.input.numel()
            check_layer_size(call.name, input_size, output_size)
            try:
                with torch.no_grad():
                    x = call.module.forward(x.reshape(-1, *shape)).flatten(1)
            except (RuntimeError, ValueError, IndexError) as error:
                raise UserError(f"{call.name}: axis 0 of its input must be the batch") from error
    return (x[1:] - x[0]).T.numpy(), x[0].numpy()


def get_spike_value(call: Call) -> float:
    factor: Any = call.module.graded_spikes_factor
    if factor.numel() > 1:
        raise UserError(f"{call.name}: a graded_spikes_factor for each neuron is not supported")
    return factor.item()


def add_neurons(layer: Dense, call: Call) -> Dense:
    """Return `layer` with the parameters of the neuron module of `call`."""
    neuron: Any = call.module
    for option in ("inhibition", "state_quant", "conv2d_channels"):
        if getattr(neuron, option, None):
            raise UserError(f"{call.name}: {option} is not supported")

    def expand_per_neuron(value: Tensor) -> NumpyArray:
        values = value.detach().expand(call.output.shape).reshape(-1, layer.neuron_count)
        return values[0].numpy().copy()

    threshold = expand_per_neuron(neuron.threshold)
    if threshold.min() < 0:
        raise UserError(f"{call.name}: a negative threshold is not supported")
    if isinstance(neuron, snntorch.Synaptic):
        layer = replace(layer, synaptic_leak=expand_per_neuron(neuron.alpha).clip(0, 1))
    if isinstance(neuron, snntorch.RLeaky):
        feedback = replace(call, module=neuron.recurrent, output=call.input)
        recurrent, bias = extract_affine_map([feedback], layer.neuron_count)
        layer = replace(layer, recurrent=recurrent, bias=layer.bias + bias)
    layer = replace(
        layer,
        threshold=threshold,
        leak=expand_per_neuron(neuron.beta).clip(0, 1),
        reset_delay=bool(neuron.reset_delay),
    )
    return replace(layer, reset=select_reset(layer, neuron.reset_mechanism))
