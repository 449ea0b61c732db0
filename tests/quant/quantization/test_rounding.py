"""Rounded weights use the whole range of their width."""

import numpy as np

import spikegate
from tests.quant.linear_module import generate_input, make_module


def test_unreachable_output_threshold_costs_no_weight_bits():
    module, example = make_module(4, threshold=1e9), generate_input(20, 64).round()
    network = spikegate.export_module(module, example, readout="membrane")
    assert np.abs(network.layers[0].weights).max() >= 120 and network.distance.count_error < 0.2


def test_multi_bit_input_uses_full_weight_range():
    widths = spikegate.Widths(dense=8)
    network = spikegate.export_module(make_module(8, 1.0), generate_input(20, 64), widths=widths)
    assert np.abs(network.layers[0].weights).max(axis=1).min() >= 120
