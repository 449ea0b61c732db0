"""A conventional reference model: a small CNN on Doppler spectrograms."""

import math
from itertools import pairwise

import torch
from torch import Tensor, nn

from model.networks.architecture import Architecture

_DROPOUT = 0.2


class DopplerSpectrogram(nn.Module):
    """Converts (batch, 2, windows, rows, packets) to log magnitudes, with the rows as channels."""

    def forward(self, x: Tensor) -> Tensor:
        signal = torch.complex(*(x - x.mean(dim=-1, keepdim=True)).unbind(dim=1))
        window = torch.hann_window(x.shape[-1], device=x.device)
        spectrum = torch.fft.fftshift(torch.fft.fft(signal * window), dim=-1)
        return spectrum.abs().log1p().transpose(1, 2)


def build_doppler_cnn(architecture: Architecture) -> nn.Sequential:
    """Return strided convolutions over windows and Doppler frequencies, and a linear classifier."""
    _, window_count, row_count, packet_count = architecture.shape
    feature_shape = [window_count, packet_count]
    layers: list[nn.Module] = [DopplerSpectrogram()]
    for in_channels, out_channels in pairwise((row_count, *architecture.hidden_sizes)):
        layers += [
            nn.Conv2d(in_channels, out_channels, 3, stride=2, padding=1, bias=False),
            nn.BatchNorm2d(out_channels),
            nn.ReLU(),
        ]
        feature_shape = [math.ceil(size / 2) for size in feature_shape]
    feature_count = architecture.hidden_sizes[-1] * math.prod(feature_shape)
    return nn.Sequential(
        *layers,
        nn.Flatten(),
        nn.Dropout(_DROPOUT),
        nn.Linear(feature_count, architecture.class_count),
    )
