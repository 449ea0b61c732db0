"""A module of one linear layer and its input, for tests that export it."""

import numpy as np
import snntorch
import torch
from torch import nn

import spikegate

INPUT_SIZE = 48


def make_module(output_size, gain=4.0, **neuron_options):
    torch.manual_seed(0)
    linear = nn.Linear(INPUT_SIZE, output_size)
    linear.weight.data *= gain
    return nn.Sequential(linear, snntorch.Leaky(0.9, init_hidden=True, **neuron_options))


def generate_input(step_count, sample_count, seed=1):
    generator = torch.Generator().manual_seed(seed)
    return torch.rand(step_count, sample_count, INPUT_SIZE, generator=generator)


def run_network(network, x):
    return np.array(
        [prediction.result.counts for prediction in spikegate.run(network, x.transpose(0, 1))]
    )
