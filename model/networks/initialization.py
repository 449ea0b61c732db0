"""Weight initialization for radar data. It does not change the architecture."""

import math
from typing import Any

import torch
from torch import Tensor, nn

from model.networks.model import Model

_MAX_PHASE_COUNT = 8
_DOPPLER_FREQUENCY_RANGE = (0.4, 2.4)  # radians per packet
_SMALL_BANK_FREQUENCIES = {1: [0.9], 2: [0.4, 1.4]}  # by their count, which cannot cover the range
_MAX_POOLED_FREQUENCY = 1.3  # average pooling attenuates higher ones
_OUTPUT_STD = 0.3  # of the last layer's currents, after `standardize_layers`


@torch.no_grad()
def initialize_doppler_filters(model: Model) -> None:
    """Initialize the first layer as a Doppler filter bank, and the next to sum its spike rates.

    From random weights, a model trained on little data seldom learns the direction of motion,
    which only the phase rotation between the real and the imaginary channel encodes.
    """
    kind = model.architecture.kind
    if model.autoencoder:
        encoder, _ = model.autoencoder.get_blocks()
        frequencies = _set_complex_filters(encoder.input_conv)
        _initialize_encoder_output(encoder.output_conv, frequencies)
        _initialize_rate_classifier(model)
    elif kind == "direct-conv":
        _initialize_direct_convolutions(model)
    elif kind == "cnn":
        _set_complex_filters(model.cnn[0])
    elif kind in ("delta", "direct-lin"):
        _set_real_filters(model)


@torch.no_grad()
def standardize_layers(model: Model, x: Tensor) -> None:
    """Scale each layer in turn so that its outputs on the batch `x` have mean 0 and variance 1.

    A model without batch normalization otherwise starts with silent neurons, or with a signal
    that vanishes through its layers.
    """
    layers = [module for module in model.modules() if isinstance(module, nn.Linear | nn.Conv3d)]
    model.eval()
    for layer in layers:
        channel_axis = -1 if isinstance(layer, nn.Linear) else 1
        outputs = _record_outputs(model, layer, x).movedim(channel_axis, 0).flatten(1)
        gain = (_OUTPUT_STD if layer is layers[-1] else 1) / outputs.var(dim=1).mean().sqrt()
        if gain.isfinite():
            layer.weight.mul_(gain)
            if layer.bias is not None:
                layer.bias.sub_(outputs.mean(dim=1)).mul_(gain)


def _record_outputs(model: Model, layer: nn.Module, x: Tensor) -> Tensor:
    outputs = []
    with layer.register_forward_hook(lambda _layer, _inputs, output: outputs.append(output)):
        model(x)
    return torch.cat(outputs)


def _set_complex_filters(conv: Any) -> Tensor:
    """Make each filter of `conv` a complex tone at one phase, and return their frequencies."""
    channel_count, _, window_taps, row_taps, kernel_size = conv.weight.shape
    phase_count = _MAX_PHASE_COUNT if channel_count >= 4 * _MAX_PHASE_COUNT else 4
    frequency_count = math.ceil(channel_count / (2 * phase_count))
    frequencies = torch.tensor(_SMALL_BANK_FREQUENCIES.get(frequency_count, []))
    if not len(frequencies):
        frequencies = torch.linspace(*_DOPPLER_FREQUENCY_RANGE, frequency_count)
    frequencies = torch.cat([frequencies, -frequencies])
    frequencies = frequencies.repeat_interleave(phase_count)[:channel_count]
    phases = torch.arange(channel_count) * (2 * math.pi / phase_count)
    tap_offsets = torch.arange(kernel_size) - kernel_size // 2
    angles = phases[:, None] + frequencies[:, None] * tap_offsets
    filters = torch.stack([angles.cos(), angles.sin()], dim=1)
    if conv.bias is None:  # only the filter itself can cancel the mean of the input
        filters -= filters.mean(dim=-1, keepdim=True)
    conv.weight.zero_()
    conv.weight[:, :, window_taps // 2, row_taps // 2] = 0.3 * filters
    return frequencies


def _initialize_encoder_output(conv: Any, frequencies: Tensor) -> None:
    """Bias each output channel toward one band of the filters with the given `frequencies`."""
    output_count = len(conv.weight)
    values, filter_bands = frequencies.unique(return_inverse=True)
    band_count = min(output_count, len(values))
    output_bands = torch.arange(output_count) * band_count // output_count
    is_in_band = (filter_bands * band_count // len(values) == output_bands[:, None]).float()
    preferences = is_in_band - is_in_band.mean(dim=1, keepdim=True)
    conv.weight.mul_(0.3).add_(0.1 * preferences[:, :, None, None, None])


def _initialize_rate_classifier(model: Model) -> None:
    (input_linear, _), *hidden_layers, _ = model.snn.layers
    if not model.architecture.has_joint_channels:
        # A spike's position in its window carries little information, so a neuron's weights
        # share a random offset.
        input_linear.weight.mul_(0.3).add_(0.05 * torch.randn(len(input_linear.weight), 1))
    for linear, _ in hidden_layers:
        linear.weight.mul_(2)


def _initialize_direct_convolutions(model: Model) -> None:
    """Make the first layer a memoryless filter bank, and each later layer sum rates by band."""
    first_conv, *later_convs = model.snn.convs
    frequencies = _set_complex_filters(first_conv)
    model.snn.lifs[0].beta.zero_()
    _, bands = frequencies.unique(return_inverse=True)
    for conv in later_convs:
        band_weights = torch.randn(len(conv.weight), int(bands.max()) + 1)[:, bands]
        conv.weight.mul_(0.3).add_(0.1 * band_weights[:, :, None, None, None])
        bands = torch.arange(len(conv.weight))
    # A spike's position carries little information, so a channel's weights start equal.
    weights = model.snn.fc_out.weight.view(model.architecture.class_count, len(bands), -1)
    weights.copy_(weights[..., :1].clone())


def _set_real_filters(model: Model) -> None:
    """Make each neuron of the first dense layer a tone on the highest-scoring row.

    It sees one component only, so it responds to the speed and not to the direction.
    """
    architecture = model.architecture
    linear, neuron = model.snn.layers[0]
    neuron.beta.zero_()  # the phase is random in each window, so integration would cancel the tone
    packet_stride = architecture.pool_stride[1]
    position_count = (architecture.shape[3] - architecture.pool_kernel[1]) // packet_stride + 1
    frequencies = torch.linspace(0, _MAX_POOLED_FREQUENCY, len(linear.weight))[:, None]
    phases = 2 * math.pi * torch.rand_like(frequencies)
    filters = (phases + frequencies * packet_stride * torch.arange(position_count)).cos()
    linear.weight.mul_(0.1)
    linear.weight[:, :position_count] += 0.3 * filters
