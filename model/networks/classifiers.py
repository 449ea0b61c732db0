"""The classifiers. Submodule attribute names are checkpoint keys."""

import math
from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import Any

import snntorch
import torch
from torch import Tensor, nn

from model.networks.architecture import Architecture
from model.networks.neuron import make_leaky_neuron
from quant.importers.scae_builder import INPUT_NORM_EPSILON

_INITIAL_BETA_RANGE = (0.5, 0.98)  # so that a layer has short and long time constants
_CNN_DROPOUT = 0.2
_CNN_FEATURE_COUNT = 64


class DenseClassifier(nn.Module):
    """Average pooling followed by dense LIF layers.

    In the hidden layers, the channels and windows of a step share weights but have separate
    membrane potentials. The output layer reads the spikes of all of them. With
    `has_joint_channels`, the channels of a window form one input vector instead, which is
    standardized: spike rates have a large mean and a small variance, from which training often
    stalls.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.step_count = architecture.step_count
        self.pool = nn.AvgPool3d((1, *architecture.pool_kernel), (1, *architecture.pool_stride))
        hidden_sizes = architecture.hidden_sizes
        self._layer_names = _list_layer_names(len(hidden_sizes))
        self._channels_per_vector = architecture.channels_per_vector
        vectors_per_window = architecture.encoder_output_count // self._channels_per_vector
        state_set_count = vectors_per_window * architecture.windows_per_step
        input_count = architecture.pooled_size * self._channels_per_vector
        self.input_norm: nn.Module = nn.Identity()
        if architecture.has_joint_channels:
            self.input_norm = nn.BatchNorm1d(input_count, INPUT_NORM_EPSILON, affine=False)
        layer_sizes = [
            *pairwise((input_count, *hidden_sizes)),
            (state_set_count * hidden_sizes[-1], architecture.class_count),
        ]
        for (linear_name, neuron_name), sizes in zip(self._layer_names, layer_sizes, strict=True):
            self.add_module(linear_name, nn.Linear(*sizes))
            is_output = linear_name == "fc_out"
            neuron = make_leaky_neuron(is_output=is_output)
            if architecture.has_neuron_betas and not is_output:
                neuron.beta = nn.Parameter(torch.linspace(*_INITIAL_BETA_RANGE, sizes[1]))
            self.add_module(neuron_name, neuron)

    @property
    def layers(self) -> list[tuple[nn.Linear, snntorch.Leaky]]:
        return [
            (getattr(self, linear_name), getattr(self, neuron_name))
            for linear_name, neuron_name in self._layer_names
        ]

    def build_vectors(self, pooled: Tensor) -> Tensor:
        """Convert (batch, channels, windows, values) to (batch, vectors, windows, inputs).

        A vector's inputs are ordered by value, then channel, as in the encoder's output stream.
        """
        vectors = pooled.unflatten(1, (-1, self._channels_per_vector)).movedim(2, -1).flatten(3)
        return self.input_norm(vectors.flatten(0, 2)).view(vectors.shape)

    def forward(self, x: Tensor) -> list[Tensor]:
        vectors = self.build_vectors(self.pool(x).flatten(3))
        return _run_time_steps(self.layers, vectors.chunk(self.step_count, dim=2))


class ConvClassifier(nn.Module):
    """Direct-SNN-Conv: spiking convolutions along the packet axis, and a dense output layer.

    The paper does not specify how the output layer's input is reduced. Unpadded convolutions on
    the rows that its pooling reads give the 2.5 million parameters that it reports.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.step_count = architecture.step_count
        self.row_stride = architecture.pool_stride[0]
        input_channels, _, row_count, packet_count = architecture.shape
        channel_counts = (input_channels, *architecture.hidden_sizes)
        self.convs = nn.ModuleList(
            nn.Conv3d(in_channels, out_channels, (1, 1, architecture.kernel_size))
            for in_channels, out_channels in pairwise(channel_counts)
        )
        self.lifs = nn.ModuleList(make_leaky_neuron() for _ in self.convs)
        output_row_count = len(range(0, row_count, self.row_stride))
        output_length = packet_count - len(self.convs) * (architecture.kernel_size - 1)
        position_count = architecture.windows_per_step * output_row_count * output_length
        self.fc_out = nn.Linear(channel_counts[-1] * position_count, architecture.class_count)
        self.lif_out = make_leaky_neuron(is_output=True)

    def forward(self, x: Tensor) -> list[Tensor]:
        layers = [*zip(self.convs, self.lifs, strict=True), (self.fc_out, self.lif_out)]
        return _run_time_steps(layers, x[:, :, :, :: self.row_stride].chunk(self.step_count, dim=2))


def build_baseline_cnn(architecture: Architecture) -> nn.Sequential:
    """Return the CNN published with DISC, with 3D kernels for raw channel impulse responses."""
    input_channels, *feature_shape = architecture.shape
    layers: list[nn.Module] = []
    for in_channels, out_channels in pairwise((input_channels, *architecture.hidden_sizes)):
        layers.append(nn.Conv3d(in_channels, out_channels, 3, stride=2, padding=1, bias=False))
        layers.append(nn.LeakyReLU())
        feature_shape = [math.ceil(size / 2) for size in feature_shape]
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Dropout(_CNN_DROPOUT),
        nn.Linear(architecture.hidden_sizes[-1] * math.prod(feature_shape), _CNN_FEATURE_COUNT),
        nn.LeakyReLU(),
        nn.Dropout(_CNN_DROPOUT),
        nn.Linear(_CNN_FEATURE_COUNT, architecture.class_count),
    )


def _list_layer_names(hidden_layer_count: int) -> list[tuple[str, str]]:
    """Return each layer's linear and neuron attribute names, as in the authors' checkpoints."""
    if hidden_layer_count == 2:
        return [("fc_in", "lif_in"), ("fc_hidden", "lif_hidden"), ("fc_out", "li_out")]
    suffixes = ["in", *(f"hidden{index}" for index in range(1, hidden_layer_count)), "out"]
    return [(f"fc_{suffix}", f"lif_{suffix}") for suffix in suffixes]


def _run_time_steps(
    layers: Sequence[tuple[Any, Any]], step_inputs: Iterable[Tensor]
) -> list[Tensor]:
    """Return each layer's spikes as (batch, steps, ...). The last layer's input is flattened."""
    membranes = [neuron.reset_mem() for _, neuron in layers]
    spikes_by_layer: list[list[Tensor]] = [[] for _ in layers]
    for spikes in step_inputs:
        for index, (synapses, neuron) in enumerate(layers):
            currents = synapses(spikes.flatten(1) if index == len(layers) - 1 else spikes)
            spikes, membranes[index] = neuron(currents, membranes[index])
            spikes_by_layer[index].append(spikes)
    return [torch.stack(layer_spikes, dim=1) for layer_spikes in spikes_by_layer]
