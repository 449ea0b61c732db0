"""Autoencoders that convert channel impulse responses to spikes.

Submodule attribute names are checkpoint keys.
"""

from typing import Any, NamedTuple

import snntorch.surrogate
import torch
from torch import Tensor, nn

from model.networks.architecture import Architecture
from model.networks.neuron import make_leaky_neuron


class ConvBlock(NamedTuple):
    """The layer sequence that every encoder and decoder has."""

    input_conv: Any
    hidden_norm: Any
    activation: Any
    output_conv: Any
    output_norm: Any


class SpikingAutoencoder(nn.Module):
    """The SCAE. Inputs are (batch, channels, windows, rows, packets).

    The windows are divided equally among `step_count` time steps.
    """

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.step_count = architecture.encoder_step_count
        hidden_channels = architecture.encoder_channel_count
        enc_conv1, enc_conv2 = _make_encoder_convs(architecture)
        dec_conv1, dec_conv2 = _make_decoder_convs(architecture)
        self.enc_conv1 = enc_conv1
        self.enc_bn1 = nn.BatchNorm3d(hidden_channels)
        self.enc_lif1 = make_leaky_neuron()
        self.enc_conv2 = enc_conv2
        self.enc_bn2 = nn.BatchNorm3d(enc_conv2.out_channels)
        self.enc_lif2 = make_leaky_neuron(is_output=True)
        self.dec_conv1 = dec_conv1
        self.dec_bn1 = nn.BatchNorm3d(hidden_channels)
        self.dec_lif1 = make_leaky_neuron()
        self.dec_conv2 = dec_conv2
        self.dec_bn2 = nn.BatchNorm3d(dec_conv2.out_channels)

    def encode(self, x: Tensor) -> Tensor:
        hidden_membrane = self.enc_lif1.reset_mem()
        output_membrane = self.enc_lif2.reset_mem()
        step_outputs = []
        for step_input in x.chunk(self.step_count, dim=2):
            currents = self.enc_bn1(self.enc_conv1(step_input))
            spikes, hidden_membrane = self.enc_lif1(currents, hidden_membrane)
            currents = self.enc_bn2(self.enc_conv2(spikes))
            spikes, output_membrane = self.enc_lif2(currents, output_membrane)
            step_outputs.append(spikes)
        return torch.cat(step_outputs, dim=2)

    def decode(self, encoding: Tensor) -> Tensor:
        membrane = self.dec_lif1.reset_mem()
        step_outputs = []
        for step_input in encoding.chunk(self.step_count, dim=2):
            spikes, membrane = self.dec_lif1(self.dec_bn1(self.dec_conv1(step_input)), membrane)
            step_outputs.append(self.dec_bn2(self.dec_conv2(spikes)).sigmoid())
        return torch.cat(step_outputs, dim=2)

    def get_blocks(self) -> tuple[ConvBlock, ConvBlock]:
        """Return the layers of the encoder and of the decoder."""
        return (
            ConvBlock(self.enc_conv1, self.enc_bn1, self.enc_lif1, self.enc_conv2, self.enc_bn2),
            ConvBlock(self.dec_conv1, self.dec_bn1, self.dec_lif1, self.dec_conv2, self.dec_bn2),
        )

    def generate_spikes(self, currents: Tensor) -> Tensor:
        """Threshold `currents`, the encoder block's output. Valid only if `step_count` is 1."""
        return self.enc_lif2.spike_grad(currents - self.enc_lif2.threshold)


class ReluAutoencoder(nn.Module):
    """The CAE: ReLU activations, and a signed spike where the output's magnitude exceeds `tau`."""

    step_count = 1

    def __init__(self, architecture: Architecture) -> None:
        super().__init__()
        self.tau = architecture.tau
        self.encoder = _make_relu_block(*_make_encoder_convs(architecture))
        self.decoder = _make_relu_block(*_make_decoder_convs(architecture))

    def encode(self, x: Tensor) -> Tensor:
        return self.generate_spikes(self.encoder(x))

    def decode(self, encoding: Tensor) -> Tensor:
        return self.decoder(encoding).sigmoid()

    def get_blocks(self) -> tuple[ConvBlock, ConvBlock]:
        """Return the layers of the encoder and of the decoder."""
        return ConvBlock(*self.encoder), ConvBlock(*self.decoder)

    def generate_spikes(self, currents: Tensor) -> Tensor:
        """Threshold `currents`, the encoder block's output, to -1, 0 or 1."""
        heaviside = snntorch.surrogate.atan()
        return heaviside(currents - self.tau) - heaviside(-currents - self.tau)


def _make_relu_block(input_conv: Any, output_conv: Any) -> nn.Sequential:
    return nn.Sequential(
        input_conv,
        nn.BatchNorm3d(input_conv.out_channels),
        nn.ReLU(),
        output_conv,
        nn.BatchNorm3d(output_conv.out_channels),
    )


def _make_encoder_convs(architecture: Architecture) -> list[Any]:
    return [_make_conv(nn.Conv3d, *sizes) for sizes in _list_encoder_sizes(architecture)]


def _make_decoder_convs(architecture: Architecture) -> list[Any]:
    """Return the transposes of the encoder's convolutions, in reverse order."""
    return [
        _make_conv(nn.ConvTranspose3d, out_channels, in_channels, kernel_size)
        for in_channels, out_channels, kernel_size in reversed(_list_encoder_sizes(architecture))
    ]


def _list_encoder_sizes(architecture: Architecture) -> list[tuple[int, int, int]]:
    """Return each convolution's input channels, output channels and kernel size."""
    hidden_channels = architecture.encoder_channel_count
    return [
        (architecture.shape[0], hidden_channels, architecture.kernel_size),
        (hidden_channels, architecture.encoder_output_count, architecture.output_kernel_size),
    ]


def _make_conv(
    conv_type: type[nn.Module], in_channels: int, out_channels: int, kernel_size: int
) -> nn.Module:
    """Return a zero-padded convolution along the packet axis."""
    padding = (0, 0, kernel_size // 2)
    return conv_type(in_channels, out_channels, (1, 1, kernel_size), padding=padding)
